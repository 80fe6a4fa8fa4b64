"""Compiles a kernel to an object file that needs neither Python nor numba to run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numba
from llvmlite import binding, ir

from tercel.inference.jit.loader import ENTRY, LLVM_LOCK, target_machine
from tercel.inference.jit.quirks import fixed_width_loops, free_pass_manager, ir_of
from tercel.inference.kernels.codegen.tile import TILES, define_tile
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Spec


def compile_object(spec: Spec, isa: Isa) -> bytes:
    with _optimized(spec, isa) as (machine, module):
        return bytes(machine.emit_object(module))


def compile_assembly(spec: Spec, isa: Isa) -> str:
    with _optimized(spec, isa) as (machine, module):
        return str(machine.emit_assembly(module))


@cache
def _loops(module_name: str) -> tuple[str, str]:
    """The IR of a kernel's loops, and the name of its C entry."""
    loops = import_module(module_name).loops
    with warnings.catch_warnings(), fixed_width_loops():
        warnings.simplefilter("ignore", numba.NumbaWarning)
        function = numba.cfunc("int32(int64, int64, int64, int64)", error_model="numpy")(loops)
    return ir_of(function), function.native_name


@contextmanager
def _optimized(spec: Spec, isa: Isa) -> Iterator[tuple[Any, Any]]:
    # A module must be closed before its context, which the garbage collector does not know.
    with LLVM_LOCK, binding.create_context() as context:
        machine = target_machine(isa)
        text, entry = _loops(f"{spec.package}.{spec.module}")
        with binding.parse_assembly(text, context) as module:
            tiles = ir.Module()
            for function in module.functions:
                if function.name in TILES:
                    define_tile(tiles, function.name, isa, spec)
            module.triple = tiles.triple = machine.triple
            module.data_layout = tiles.data_layout = str(machine.target_data)
            module.link_in(binding.parse_assembly(str(tiles), context))

            module.get_function(entry).name = ENTRY
            for symbol in (*module.functions, *module.global_variables):
                if not symbol.is_declaration and symbol.name != ENTRY:
                    symbol.linkage = "internal"
            module.verify()

            tuning = binding.create_pipeline_tuning_options(speed_level=2)
            tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
            passes = binding.create_pass_builder(machine, tuning)
            manager = passes.getModulePassManager()
            manager.run(module, passes)
            free_pass_manager(manager)
            yield machine, module
