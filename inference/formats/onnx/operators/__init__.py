"""ONNX's operators in terms of Tercel's, one family to a module. Importing registers them all."""

from importlib import import_module
from pkgutil import iter_modules

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")
