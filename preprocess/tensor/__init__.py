"""From a frame to a network's input."""
