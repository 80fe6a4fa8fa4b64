"""Lowers each node to kernel calls. Importing the package registers every operator's lowering."""

from importlib import import_module
from pkgutil import iter_modules

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")
