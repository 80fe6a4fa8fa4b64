"""Class names: the files that hold them, and fitting them to a model."""
