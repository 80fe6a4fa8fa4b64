"""The kernels of depthwise convolutions: in floats, in bytes and in 16 bits."""
