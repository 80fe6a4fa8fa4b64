"""Runs a float graph's convolutions in 8 bits, with a scale for each channel of each tensor."""
