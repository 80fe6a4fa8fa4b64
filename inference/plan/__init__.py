"""Decides everything before the first run: backends, kernels and memory."""
