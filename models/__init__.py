"""Knows detector files: where to get them, and how to feed and read them."""
