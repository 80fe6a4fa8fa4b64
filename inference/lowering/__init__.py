"""The native backend: lowers each node to steps of kernels. Importing the package registers all."""

from importlib import import_module
from pkgutil import iter_modules

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")
