"""What kernels share: the seam to numba's loops, and operations built from `simd`'s."""
