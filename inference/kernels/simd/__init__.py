"""Instruction sets. Each file here lists its sets in `VARIANTS`, and is found automatically."""

import os
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from tercel.common.errors import UsageError
from tercel.inference.kernels.cpu import host_features
from tercel.inference.kernels.simd.portable import Portable as Isa

__all__ = ["Isa", "every_isa", "supported_isas", "usable_isas"]


@cache
def every_isa() -> list[Isa]:
    """Best first."""
    files = (import_module(f"{__name__}.{file.name}") for file in iter_modules(__path__))
    return sorted((isa for file in files for isa in file.VARIANTS), key=lambda isa: -isa.rank)


@cache
def supported_isas() -> list[Isa]:
    """The sets that this CPU can run, best first."""
    from llvmlite import binding

    triple = binding.get_process_triple()
    features = host_features(triple)
    return [isa for isa in every_isa() if isa.is_supported(triple, features)]


def usable_isas() -> list[Isa]:
    """The supported sets, or only the one that `TERCEL_ISA` names."""
    supported = supported_isas()
    wanted = os.environ.get("TERCEL_ISA")
    chosen = [isa for isa in supported if not wanted or isa.name == wanted]
    if not chosen:
        known = any(isa.name == wanted for isa in every_isa())
        raise UsageError(
            f"TERCEL_ISA is {wanted!r}, which {'this CPU lacks' if known else 'is unknown'};"
            f" unset it or choose from {', '.join(dict.fromkeys(isa.name for isa in supported))}."
        )
    return chosen
