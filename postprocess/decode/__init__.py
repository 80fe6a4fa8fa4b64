"""From a network's outputs to one detection for each object."""
