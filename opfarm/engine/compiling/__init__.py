"""Compile-only stacks: Jittor's import, device headers and kernels, with a device compiler and no card."""
