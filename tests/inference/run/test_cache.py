"""Compiled code on disk, tried with whole processes."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest

import tercel
from tercel.inference.kernels.simd import every_isa, supported_isas
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.run.self_check import check_kernels
from tests.support.kernels import assert_matches_twins

SCRIPT = """
import logging, sys, numpy as np, tercel
logging.basicConfig(level=logging.INFO, format="%(message)s")
g = tercel.GraphBuilder()
network = tercel.load(g.build(y=g.square(g.input("x", [3]))), "native")
print(network.session().run(np.float32([1, 2, 3]))["y"].tolist(), "numba" in sys.modules)
"""


def start(cache):
    environment = os.environ | {"TERCEL_CACHE_DIR": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, **pipes)


def finish(process):
    """Whether numba was imported, and the log."""
    out, log = process.communicate(timeout=120)
    assert out.startswith("[1.0, 4.0, 9.0] "), log
    return out.split()[-1] == "True", log


def test_only_the_first_start_compiles_even_when_several_race(tmp_path):
    firsts = [finish(process) for process in [start(tmp_path) for _ in range(2)]]
    assert any(compiled and "Compiling 2 kernels" in log for compiled, log in firsts)
    assert finish(start(tmp_path)) == (False, "")


def test_entries_that_are_damaged_or_open_to_others_are_rebuilt(tmp_path):
    finish(start(tmp_path))
    first, second = sorted(tmp_path.rglob("*.o"))
    first.write_bytes(first.read_bytes()[:-9])
    second.chmod(0o666)
    assert "Compiling 2 kernels" in finish(start(tmp_path))[1]
    assert finish(start(tmp_path)) == (False, "")


def test_with_nowhere_to_write_it_warns_once_and_runs(tmp_path):
    (tmp_path / "file").touch()
    _, log = finish(start(tmp_path / "file" / "cache"))
    assert log.count("TERCEL_CACHE_DIR") == 1


class Miscompiled(Portable):
    name = "miscompiled"

    def dot(self, sums, data, weights):
        return sums + data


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
    assert not (tmp_path / "kernels" / "miscompiled").exists()

    isas.pop()
    network = assert_matches_twins(*product(), backend="native,reference")
    assert [row.backend for row in network._placements()] == ["reference"]


def assert_passes_self_check(graph):
    plans = tercel.load(graph)._plans
    plan, kernels = plans.compiled(plans.default_shapes)
    check_kernels(plan, kernels, list(kernels))  # even if they came from the cache
    assert (plan.isa, plan.jobs[0].backend) == (supported_isas()[0], "native")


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
