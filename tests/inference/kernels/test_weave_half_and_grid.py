"""Interleaving, float16 casts and grid samples, on every instruction set."""

import numpy as np
import pytest

import tercel
from tercel.inference.graph import Graph, Node, Tensor
from tests.support.agreement import assert_close
from tests.support.kernels import assert_matches_twins, kernels_of
from tests.support.models import random_inputs

pytestmark = pytest.mark.usefixtures("guarded")


@pytest.mark.parametrize(
    ("dtype", "planes"), [("float32", 2), ("float32", 3), ("int8", 3), ("int16", 4)]
)
def test_planes_are_interleaved(isa, dtype, planes):
    for rows, columns, threads in ((1, 5, 1), (3, 64, 1), (7, 67, 1), (3, 50_001, 2)):
        g = tercel.GraphBuilder()
        graph = g.build(y=g.transpose(g.input("x", [rows, planes, columns], dtype), [0, 2, 1]))
        network = assert_matches_twins(graph, random_inputs(graph), threads=threads)
        assert kernels_of(network)[0].startswith(f"weave_{planes}")


def cast(values, dtype):
    g = tercel.GraphBuilder()
    graph = g.build(y=g.cast(g.input("x", values.shape, values.dtype), dtype=dtype))
    found = tercel.load(graph, "native", threads=1).session().run(values)["y"]
    with np.errstate(all="ignore"):
        expected = values.astype(dtype)
    np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_every_float16_widens_exactly(isa):
    cast(np.arange(1, 1 << 16, dtype=np.uint16).view(np.float16), "float32")


def test_float32_rounds_to_the_nearest_even_float16(isa):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    values = np.concatenate([halves, ties, *near, np.array([1e-40, 3e38, np.inf, np.nan], "f4")])
    cast(np.concatenate([values, -values[1:]]), "float16")


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("channels", [1, 8, 35])
def test_grid_sample(isa, channels, aligned):
    shapes = {"x": (2, 5, 7, channels), "grid": (2, 9, 6, 2), "y": ()}
    x, grid, y = (Tensor(name, shape, np.dtype("float32")) for name, shape in shapes.items())
    options = {"filter": "linear", "outside": "zeros", "align_corners": aligned}
    graph = Graph([Node("GRID_SAMPLE", [x, grid], [y], options)], {"x": x, "grid": grid}, {"y": y})
    rng = np.random.default_rng(0)
    inputs = {name: rng.normal(size=shapes[name]) for name in graph.inputs}
    inputs["grid"][0, 0, :, 0] = [-1, 1, np.nan, np.inf, -np.inf, 1e30]
    inputs = {name: values.astype(np.float32) for name, values in inputs.items()}
    found, expected = (
        tercel.load(graph, backend).session().run(inputs)["y"]
        for backend in ("native", "reference")
    )
    assert_close(found, expected, relative=1e-5)
    assert not found[0, 0, 2:].any()
