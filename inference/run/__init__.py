"""Runs plans: their arenas, kernels and threads, and the self-check of new kernels."""
