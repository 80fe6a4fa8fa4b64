"""Makes frames and input tensors."""
