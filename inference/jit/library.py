"""The kernels that this process has loaded."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tercel.common.cache_dir import cache_dir
from tercel.common.text import counted
from tercel.inference.jit.heap import trim_heap
from tercel.inference.jit.loader import LLVM_LOCK, load_object
from tercel.inference.jit.store import CacheError, Stored, read_object, share_object, write_object
from tercel.inference.kernels.simd import Isa, supported_isas
from tercel.inference.kernels.specs import Spec

_log = logging.getLogger(__name__)

Addresses = dict[Spec, int]
# Is given every kernel's address, and the kernels to check. If it raises, those are not kept.
Check = Callable[[Addresses, list[Spec]], None]

_loaded: dict[tuple[Spec, Isa], int] = {}
_warned_of: set[Path] = set()


def load_kernels(
    specs: Iterable[Spec], isa: Isa, check: Check, level: int = logging.INFO
) -> Addresses:
    """Load kernels from the cache, and compile those that it lacks, which is logged at `level`."""
    with LLVM_LOCK:
        addresses: Addresses = {}
        unchecked: dict[Spec, bytes] = {}
        missing = []
        for spec in dict.fromkeys(specs):
            if (spec, isa) in _loaded:
                addresses[spec] = _loaded[spec, isa]
            elif (stored := read_object(spec, isa)) is None:
                missing.append(spec)
            elif stored.checked:
                addresses[spec] = _loaded[spec, isa] = load_object(stored.object_file)
            else:
                unchecked[spec] = stored.object_file
        if missing:
            kernels = counted(len(missing), "kernel")
            _log.log(level, "Compiling %s for %s, to keep for later runs.", kernels, isa.name)
        on_trial = unchecked | _compiled(missing, isa)
        if not on_trial:
            return addresses

        addresses |= {spec: load_object(object_file) for spec, object_file in on_trial.items()}
        check(addresses, list(on_trial))
        trim_heap()
        _loaded.update({(spec, isa): addresses[spec] for spec in on_trial})
        with suppress(CacheError):  # at worst they are checked again next time
            _write(unchecked, isa, checked=True)
        try:
            _write({spec: on_trial[spec] for spec in missing}, isa, checked=True)
        except CacheError as error:
            if cache_dir() not in _warned_of:
                _warned_of.add(cache_dir())
                _log.warning("%s Until then, every start compiles.", error)
        return addresses


def load_kernel(spec: Spec, isa: Isa, check: Check) -> int:
    """One that is no part of a network. Compiling it is too brief to tell of."""
    return load_kernels([spec], isa, check, logging.DEBUG)[spec]


def keep_kernels(specs: Iterable[Spec], isa: Isa, check: Check) -> int:
    """Put kernels in the cache for every user, or raise `CacheError`. Returns how many are new.

    If this CPU lacks `isa`, the check is left to the machine that loads the kernels.
    """
    runs = isa in supported_isas()
    with LLVM_LOCK:
        found = {spec: read_object(spec, isa) for spec in specs}
        new = _compiled([spec for spec, stored in found.items() if stored is None], isa)
        objects = {spec: stored.object_file for spec, stored in found.items() if stored} | new
        on_trial = [spec for spec, stored in found.items() if not (stored and stored.checked)]
        if runs and on_trial:
            check({spec: load_object(code) for spec, code in objects.items()}, on_trial)
        _write({spec: objects[spec] for spec in (on_trial if runs else new)}, isa, checked=runs)
        for spec in found:
            share_object(spec, isa)
        return len(new)


def _compiled(specs: list[Spec], isa: Isa) -> dict[Spec, bytes]:
    if not specs:
        return {}
    trim_heap()
    objects = {}
    with _collecting_by_hand():
        from tercel.inference.jit.compiler import compile_object  # this imports numba

        for spec in specs:
            objects[spec] = compile_object(spec, isa)
            gc.collect(0)
    trim_heap()
    return objects


@contextmanager
def _collecting_by_hand() -> Iterator[None]:
    """IR is a great many objects that all die together, so collecting any sooner is in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _write(objects: dict[Spec, bytes], isa: Isa, *, checked: bool) -> None:
    for spec, object_file in objects.items():
        write_object(spec, isa, Stored(object_file, checked))
