"""Readers of model files. Each gives the same kind of `Graph`, and trusts nothing in the file."""

from tercel.inference.formats.model import Model
from tercel.inference.formats.reading import SUFFIXES, read_model, suffix_of

__all__ = ["SUFFIXES", "Model", "read_model", "suffix_of"]
