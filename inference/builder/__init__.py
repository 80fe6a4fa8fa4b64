"""Writing a network in code."""

from tercel.inference.builder.builder import GraphBuilder

__all__ = ["GraphBuilder"]
