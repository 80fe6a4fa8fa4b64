"""Choosing an instruction set, and leaving one whose kernels differ from their twins."""

import logging

import numpy as np
import pytest

import tercel
from tercel.inference.jit.library import keep_kernels
from tercel.inference.jit.store import read_object
from tercel.inference.kernels.simd import every_isa, supported_isas
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.run.plans import Plans, kernels_of, plan_network
from tercel.inference.run.self_check import check_kernels
from tests.support.kernels import Miscompiled, assert_matches_twins, plan_of


def product():
    g = tercel.GraphBuilder()
    weights = np.arange(12, dtype=np.float32).reshape(3, 4)
    return g.build(y=g.fully_connected(g.input("x", [1, 4]), weights)), np.ones((1, 4), np.float32)


def test_a_kernel_that_differs_from_its_twin_is_not_used_or_kept(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("TERCEL_CACHE_DIR", str(tmp_path))
    isas = [Miscompiled(), every_isa()[-1]]
    monkeypatch.setattr("tercel.inference.run.plans.usable_isas", lambda: isas)
    with caplog.at_level(logging.WARNING):
        assert assert_matches_twins(*product()).isa == "portable"
    assert "wrong results with miscompiled" in caplog.text
    assert not list(tmp_path.rglob("miscompiled"))

    isas.pop()
    network = assert_matches_twins(*product(), backend="native,reference")
    assert [row.backend for row in plan_of(network).all_nodes] == ["reference"]


def test_a_kernel_compiled_for_another_cpu_is_checked_where_it_runs(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("TERCEL_CACHE_DIR", str(tmp_path))
    wrong, right = Miscompiled(), Portable()  # equal to none of this CPU's
    for isa in (wrong, right):
        plans = Plans(product()[0], ("native",), 1, (), isa)
        specs = kernels_of(plans.default)
        assert keep_kernels(specs, isa, check=None) == len(specs)
        assert not any(read_object(spec, isa).checked for spec in specs)

    monkeypatch.setattr("tercel.inference.run.plans.usable_isas", lambda: [wrong, right])
    with caplog.at_level(logging.INFO):
        assert assert_matches_twins(*product()).isa == "portable"
    assert "wrong results with miscompiled" in caplog.text
    assert "Compiling" not in caplog.text
    assert all(read_object(spec, right).checked for spec in specs)
    assert not any(read_object(spec, wrong).checked for spec in specs)


def assert_passes_self_check(graph):
    plans = plan_network(graph)
    plan, kernels = plans.compiled(plans.default_shapes)
    check_kernels(plan, kernels, list(kernels))  # even if they came from the cache
    assert (plan.isa, plan.nodes[0].backend) == (supported_isas()[0], "native")


@pytest.mark.parametrize("activation", ["tanh", "relu6"])
def test_large_sums_behind_an_activation_do_not_fail_a_sound_kernel(activation):
    g = tercel.GraphBuilder()
    weights = np.random.default_rng(0).normal(0, 50, (64, 3, 3, 128))
    y = getattr(g, activation)(g.conv_2d(g.input("x", [1, 32, 32, 128]), weights))
    assert_passes_self_check(g.build(y=y))


@pytest.mark.parametrize("scale", [None, 1.0])
def test_the_self_check_gathers_only_rows_that_exist(scale):
    g = tercel.GraphBuilder()
    table, indices = g.input("table", [5, 4], "int64"), g.input("i", [3], "int32", scale=scale)
    assert_passes_self_check(g.build(y=g.gather(table, indices)))


def test_the_best_instruction_set_is_the_default_and_any_other_can_be_forced(monkeypatch):
    assert tercel.load(product()[0]).isa == supported_isas()[0].name
    supported = {isa.name for isa in supported_isas()}
    for name in {isa.name for isa in every_isa()} | {"mmx"}:
        monkeypatch.setenv("TERCEL_ISA", name)
        if name in supported:
            assert tercel.load(product()[0]).isa == name
        else:
            with pytest.raises(tercel.TercelError, match=rf"'{name}'.*choose from.*portable"):
                tercel.load(product()[0])
