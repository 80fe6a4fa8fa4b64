"""Reads a `.tflite` file into graphs, trusting nothing in it."""

from tercel.inference.formats.tflite.model import Model, read_model

__all__ = ["Model", "read_model"]
