"""Compiles a kernel to an object file that needs neither Python nor numba to run.

A kernel's loops are optimised once for all of its variants. Tiles are never inlined, so each
variant's are optimised alone, and the two meet only for code generation.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from llvmlite import binding, ir

from tercel.inference.jit.loader import ENTRY, LLVM_LOCK, target_machine
from tercel.inference.jit.quirks import free_pass_manager
from tercel.inference.kernels.codegen.tile import TILES, define_tile
from tercel.inference.kernels.codegen.translate import translate
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Spec


def compile_object(spec: Spec, isa: Isa) -> bytes:
    with _linked(spec, isa) as (machine, module):
        return bytes(machine.emit_object(module))


def compile_assembly(spec: Spec, isa: Isa) -> str:
    with _linked(spec, isa) as (machine, module):
        return str(machine.emit_assembly(module))


@contextmanager
def _linked(spec: Spec, isa: Isa) -> Iterator[tuple[Any, Any]]:
    # A module must be closed before its context, which the garbage collector does not know.
    with LLVM_LOCK, binding.create_context() as context:
        machine = target_machine(isa)
        loops, symbols = _loops(f"{spec.package}.{spec.module}", isa)
        written = ir.Module()
        for symbol in symbols:
            define_tile(written, symbol, isa, spec)
        with (
            binding.parse_bitcode(loops, context) as module,
            _parsed(str(written), machine, context) as tiles,
        ):
            _optimize(tiles, machine, vectorize=False)
            module.link_in(tiles)
            _hide_all_but_entry(module)
            yield machine, module


@cache
def _translated(module_name: str) -> str:
    return translate(import_module(module_name).loops, ENTRY)


@cache
def _loops(module_name: str, isa: Isa) -> tuple[bytes, list[str]]:
    """The optimised bitcode of a kernel's loops, and the tiles that they call."""
    machine = target_machine(isa)
    with (
        binding.create_context() as context,
        _parsed(_translated(module_name), machine, context) as module,
    ):
        _hide_all_but_entry(module)
        _optimize(module, machine, vectorize=True)
        names = [function.name for function in module.functions]
        return module.as_bitcode(), [name for name in names if name in TILES]


def _parsed(text: str, machine: Any, context: Any) -> Any:
    module = binding.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


def _hide_all_but_entry(module: Any) -> None:
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage = "internal"


def _optimize(module: Any, machine: Any, *, vectorize: bool) -> None:
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = vectorize
    tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = binding.create_pass_builder(machine, tuning)
    manager = passes.getModulePassManager()
    manager.run(module, passes)
    free_pass_manager(manager)
