"""The kernels that this process has loaded."""

import logging
from collections.abc import Callable, Iterable

from tercel.inference.jit.loader import LLVM_LOCK, load_object
from tercel.inference.jit.store import read_object, write_object
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Spec

_log = logging.getLogger(__name__)

Addresses = dict[Spec, int]

_loaded: dict[tuple[Spec, Isa], int] = {}


def load_kernels(
    specs: Iterable[Spec], isa: Isa, check: Callable[[Addresses, list[Spec]], None]
) -> Addresses:
    """Load kernels from the cache, and compile those that it lacks.

    `check` gets all the addresses and the new kernels. If it raises, those are not kept.
    """
    with LLVM_LOCK:
        addresses, missing = {}, []
        for spec in dict.fromkeys(specs):
            if (spec, isa) not in _loaded and (cached := read_object(spec, isa)):
                _loaded[spec, isa] = load_object(cached)
            if (spec, isa) in _loaded:
                addresses[spec] = _loaded[spec, isa]
            else:
                missing.append(spec)
        if not missing:
            return addresses

        kernels = "1 kernel" if len(missing) == 1 else f"{len(missing)} kernels"
        _log.info("Compiling %s for %s. Later runs will skip this.", kernels, isa.name)
        from tercel.inference.jit.compiler import compile_object

        objects = {spec: compile_object(spec, isa) for spec in missing}
        addresses |= {spec: load_object(object_file) for spec, object_file in objects.items()}
        check(addresses, missing)
        for spec, object_file in objects.items():
            write_object(spec, isa, object_file)
            _loaded[spec, isa] = addresses[spec]
        return addresses
