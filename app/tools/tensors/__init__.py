"""Inputs and outputs of `tercel run` and `tercel bench`, as files."""
