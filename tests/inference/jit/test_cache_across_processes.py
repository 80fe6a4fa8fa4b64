"""Compiled code on disk, tried with whole processes."""

import logging
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tercel
from tercel.inference.jit.library import keep_kernels
from tercel.inference.jit.store import read_object
from tercel.inference.kernels.simd import every_isa, supported_isas
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.run.plans import Plans, kernels_of, plan_network
from tercel.inference.run.self_check import check_kernels
from tests.support.installs import copy_package, snapshot
from tests.support.kernels import assert_matches_twins, plan_of

SCRIPT = """
import logging, sys, numpy as np, tercel
logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
for op in ("square", "neg"):
    g = tercel.GraphBuilder()
    network = tercel.load(g.build(y=getattr(g, op)(g.input("x", [3]))), "native")
    print(network.session().run(np.float32([1, 2, 3]))["y"].tolist(), end=" ")
print("numba" in sys.modules)
"""


def start(cache, *flags, env=None, **keywords):
    environment = os.environ | {"TERCEL_CACHE_DIR": str(cache)} | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *flags, "-c", SCRIPT]
    return subprocess.Popen(command, env=environment, **pipes, **keywords)


def finish(process):
    """Whether numba was imported, and the log."""
    out, log = process.communicate(timeout=300)
    assert out.startswith("[1.0, 4.0, 9.0] [-1.0, -2.0, -3.0] "), log
    return out.split()[-1] == "True", log


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("filled") / "cache"
    assert finish(start(cache, umask=0))[0]
    return cache


@pytest.fixture
def warm(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_only_the_first_start_compiles_even_when_several_race(tmp_path):
    cache = tmp_path / "not" / "there" / "yet"
    firsts = [finish(process) for process in [start(cache) for _ in range(3)]]
    assert any(compiled and "Compiling 2 kernels" in log for compiled, log in firsts)
    assert not any("WARNING" in log for _, log in firsts)
    assert finish(start(cache)) == (False, "")
    assert [path.suffix for path in cache.rglob("*") if path.is_file()] == [".o"] * 3


def test_a_key_is_the_same_for_another_install_hash_seed_and_bytecode(warm, tmp_path):
    copy_package(tmp_path / "elsewhere")
    moved = {"PYTHONPATH": str(tmp_path / "elsewhere"), "PYTHONHASHSEED": "7"}
    assert finish(start(warm, "-P", "-B", "-O", env=moved)) == (False, "")

    with (tmp_path / "elsewhere/tercel/inference/kernels/ir.py").open("a") as source:
        source.write("# another version\n")
    assert finish(start(warm, "-P", "-B", env=moved))[0]


def test_damaged_entries_are_rebuilt(warm):
    first, second, third = sorted(warm.rglob("*.o"))
    third.write_bytes(first.read_bytes())  # sound, but another kernel
    first.write_bytes(first.read_bytes()[:-9])
    content = bytearray(second.read_bytes())
    content[len(content) // 2] ^= 1
    second.write_bytes(content)
    _, log = finish(start(warm))
    assert ("Compiling 2 kernels" in log, "Compiling 1 kernel " in log) == (True, True)
    assert "WARNING" not in log
    assert finish(start(warm)) == (False, "")


def test_entries_that_are_open_to_others_are_rebuilt_with_one_warning(warm):
    for entry in warm.rglob("*.o"):
        entry.chmod(0o666)
    compiled, log = finish(start(warm))
    assert (compiled, log.count("WARNING"), "written by other users" in log) == (True, 1, True)
    assert finish(start(warm)) == (False, "")


def test_a_cache_under_an_open_folder_is_neither_read_nor_written(warm):
    warm.parent.chmod(0o777)
    before = snapshot(warm)
    _, log = finish(start(warm))
    assert "Compiling 2 kernels" in log
    assert log.count("WARNING") == 1
    assert f"{warm.parent} can be written by other users" in log
    assert snapshot(warm) == before


def test_with_nowhere_to_write_it_warns_once_and_runs(tmp_path):
    (tmp_path / "home").touch()
    homeless = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    _, log = finish(start("", "-B", env=homeless))
    assert (log.count("WARNING"), log.count("TERCEL_CACHE_DIR")) == (1, 1)


class Miscompiled(Portable):
    name = "miscompiled"

    def dot(self, sums, data, weights):
        return super().dot(sums, data, weights) + sums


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
    assert [row.backend for row in plan_of(network).all_jobs] == ["reference"]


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
