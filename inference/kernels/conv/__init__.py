"""The kernels of convolutions and matrix products."""
