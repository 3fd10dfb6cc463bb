"""Jittor in a worker."""
