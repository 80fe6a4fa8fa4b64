"""Loads object files into this process. Needs LLVM's linker, but not numba."""

from functools import cache
from itertools import count
from typing import Any

from llvmlite import binding

from tercel.common.forks import ForkSafeLock
from tercel.inference.kernels.simd import Isa

ENTRY = "tercel_kernel"
LLVM_LOCK = ForkSafeLock()

_libraries: list[Any] = []  # code is unloaded when its library is collected
_numbers = count()


def target_machine(isa: Isa) -> Any:
    """LLVM's description of `isa`, which need not be one that this CPU has."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    host = binding.get_process_triple()
    foreign = isa.triple.partition("-")[0] not in ("", host.partition("-")[0])
    return binding.Target.from_triple(isa.triple if foreign else host).create_target_machine(
        cpu=isa.cpu,
        features=",".join(f"+{feature}" for feature in (*isa.features, *isa.tuning)),
        opt=3,
        reloc="pic",
        codemodel="small",
    )


@cache
def _linker() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler(suppress_errors=True)


@cache
def load_object(object_file: bytes) -> int:
    """The address of the kernel in `object_file`. It stays valid for the life of the process."""
    with LLVM_LOCK:
        builder = binding.JITLibraryBuilder().add_object_img(object_file).add_current_process()
        library = builder.export_symbol(ENTRY).link(_linker(), f"kernel{next(_numbers)}")
        _libraries.append(library)
        return int(library[ENTRY])
