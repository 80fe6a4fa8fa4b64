"""Where tensors lie: buffers without an address, views into them, and the arena that holds all."""
