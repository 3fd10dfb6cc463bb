"""Standalone scripts that show one case with only NumPy and the framework."""
