"""Compiled code on disk, tried with whole processes."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.installs import copy_package, snapshot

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
