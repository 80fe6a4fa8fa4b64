"""LiteRT's `Interpreter` and its companions, for scripts that were written for LiteRT."""
