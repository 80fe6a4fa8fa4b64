"""Changing a detector's graph: cutting off its decoding, and running it at another size."""
