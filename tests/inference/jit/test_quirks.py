"""A change in numba or llvmlite is either harmless or reported."""

import re
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from llvmlite import binding

import tercel
from tercel.inference.jit import compiler, quirks
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.kernels.specs import Gather
from tests.support.kernels import assert_matches_twins, use_isa

SPEC, ISA = Gather("int32"), Portable()


def test_the_loops_are_inlined_into_the_entry():
    assert not re.search(r"^_+ZN", compiler.compile_assembly(SPEC, ISA), re.MULTILINE)


def test_a_kernel_still_works_if_its_loops_are_not_inlined(monkeypatch, tmp_path):
    monkeypatch.setattr(compiler, "_loops", compiler._loops.__wrapped__)
    monkeypatch.setattr(compiler, "ir_of", lambda function: function.inspect_llvm())
    assert re.search(r"^_+ZN", compiler.compile_assembly(SPEC, ISA), re.MULTILINE)

    monkeypatch.setenv("TERCEL_CACHE_DIR", str(tmp_path))
    use_isa(monkeypatch, ISA)
    g = tercel.GraphBuilder()
    graph = g.build(y=g.gather(np.arange(12.0).reshape(4, 3), g.input("i", [2], "int32")))
    assert_matches_twins(graph, np.int32([3, 1]))
    assert list(tmp_path.rglob("gather_int32-*.o"))


def test_scalable_vectors_are_refused_before_llvm_can_abort():
    function = SimpleNamespace(inspect_llvm=lambda: "%sum = add <vscale x 2 x i64> %a, %b")
    with pytest.raises(tercel.TercelError, match="scalable vectors"):
        quirks.ir_of(function)


@pytest.mark.parametrize(("host", "vectorised"), [("x86_64", True), ("aarch64", False)])
def test_numba_vectorises_only_on_x86(monkeypatch, host, vectorised):
    def count_up(values):
        for index in range(len(values)):
            values[index] += index

    def is_vectorised():
        function = numba.njit("void(int32[::1])")(count_up)
        return "vector.body" in function.inspect_llvm(function.signatures[0])

    with monkeypatch.context() as patch:
        patch.setattr(quirks, "binding", SimpleNamespace(get_process_triple=lambda: host))
        with quirks.fixed_width_loops():
            assert is_vectorised() == vectorised
    assert is_vectorised()


def test_a_pass_manager_is_freed_once(monkeypatch):
    freed, dispose = [], binding.NewPassManager._dispose
    monkeypatch.setattr(binding.NewPassManager, "_dispose", lambda m: freed.append(dispose(m)))
    compiler.compile_object(SPEC, ISA)
    assert len(freed) == 1


def test_compiling_needs_no_private_method_of_llvmlite(monkeypatch):
    expected = compiler.compile_object(SPEC, ISA)
    monkeypatch.delattr(binding.NewPassManager, "_dispose")
    assert compiler.compile_object(SPEC, ISA) == expected
