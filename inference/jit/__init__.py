"""Turns kernels into machine code, keeps it on disk, and loads it."""
