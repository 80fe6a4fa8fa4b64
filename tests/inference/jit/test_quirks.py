"""A change in numba or llvmlite is either harmless or reported."""

import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding

from tercel.inference.jit import compiler
from tercel.inference.jit.loader import load_object
from tercel.inference.kernels.codegen.tile import helper, words
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.kernels.specs import Gather
from tercel.inference.run.segment import Kernel

SPEC, ISA = Gather("int32"), Portable()


def test_the_loops_are_inlined_into_the_entry():
    assert not re.search(r"^_+ZN", compiler.compile_assembly(SPEC, ISA), re.MULTILINE)


@helper
def _split(value, divisor):
    whole, rest = divmod(value, divisor)
    return whole, rest + value % 3


def loops(memory, a, b, count):
    """Uses what kernels' loops may. It runs as Python too."""
    table, total = words(memory), 0
    for index in range(count - 1, -1, -2):
        whole, rest = _split(a * index - 7, b)
        if index == 4 or (rest and not -3 < whole <= 3):
            continue
        table[index] = min(whole, rest, 2) + max(a, index) * abs(whole) + (a // b ^ index << 2)
        total += table[index] > 0
    while True:
        total, a = total + (1 if a & 1 else 3), a >> 1
        if -1 <= a <= 0:
            return total


@pytest.mark.parametrize(("a", "b"), [(5, 3), (-5, 3), (90, -7), (0, 1)])
def test_loops_compute_what_python_does(monkeypatch, a, b):
    spec = SimpleNamespace(package=__package__, module=__name__.rpartition(".")[2])
    kernel = Kernel(load_object(compiler.compile_object(spec, ISA)))
    found, expected = np.zeros(9, np.int64), [0] * 9
    total = kernel(found.ctypes.data, a, b, 9)
    monkeypatch.setitem(globals(), "words", lambda memory: memory)
    assert total == loops(expected, a, b, 9)
    assert found.tolist() == expected


def test_a_program_can_use_numba_before_and_after_kernels_compile():
    script = """if True:
        import sys, numba, numpy
        from tercel.inference.jit.compiler import compile_object
        from tercel.inference.kernels.simd.portable import Portable
        from tercel.inference.kernels.specs import Gather, Walk

        compile_object(Gather("int32"), Portable())
        assert "numba.np.arraymath" not in sys.modules, "numba's whole set-up was paid for"
        assert numba.njit(lambda x: min(x[0], 0.5))(numpy.ones(1)) == 0.5
        compile_object(Walk(), Portable())
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_pass_manager_is_freed_once(monkeypatch):
    compiler.compile_object(SPEC, ISA)  # so that its loops are optimised already
    freed, dispose = [], binding.NewPassManager._dispose
    monkeypatch.setattr(binding.NewPassManager, "_dispose", lambda m: freed.append(dispose(m)))
    compiler.compile_object(SPEC, ISA)
    assert len(freed) == 1


def test_compiling_needs_no_private_method_of_llvmlite(monkeypatch):
    expected = compiler.compile_object(SPEC, ISA)
    monkeypatch.delattr(binding.NewPassManager, "_dispose")
    assert compiler.compile_object(SPEC, ISA) == expected
