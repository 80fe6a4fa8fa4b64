"""Machine code: numba loops around vector tiles. Only `specs` and `simd` import without numba."""
