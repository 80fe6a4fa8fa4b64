"""The kernels: numba loops around vector tiles. The `specs` modules and `simd` need no numba."""
