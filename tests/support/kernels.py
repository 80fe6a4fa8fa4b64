"""Running kernels on any instruction set, and random layers to run."""

from functools import cache

import numpy as np
import pytest
from llvmlite.binding import get_process_triple

import tercel
from tercel.inference.kernels.simd import every_isa, supported_isas
from tercel.inference.kernels.simd.avxvnni import AvxVnni
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.run.plans import plan_network
from tests.support.models import random_array

AWKWARD = (1, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 63, 64, 65, 80, 97)
_LAYOUT = """lanes for_bytes for_unsigned_bytes for_small_bytes for_words tiles cost most_band_bytes
    depthwise_blocks depthwise_in_words byte_depthwise_widths"""


class AvxVnniByEvex(AvxVnni):
    """The same 256-bit instructions in their AVX-512 encoding, for CPUs that have only that."""

    name = "avxvnni-evex"
    features = (*AvxVnni.features[:-1], "avx512f", "avx512vl", "avx512vnni")


class Miscompiled(Portable):
    name = "miscompiled"

    def dot(self, sums, data, weights):
        return super().dot(sums, data, weights) + sums


@cache
def emulated(isa):
    """The lanes, operands and tiles of `isa`, through the portable vector operations."""
    twin = Portable()
    twin.name = f"{isa.name}-emulated"
    for name in _LAYOUT.split():
        setattr(twin, name, getattr(isa, name))
    return twin


@cache
def runnable(isa):
    """`isa` itself if this CPU has it, otherwise the nearest thing."""
    if isa in supported_isas():
        return isa
    if isa.name == "avxvnni" and any(other.name == "avx512vnni" for other in supported_isas()):
        return AvxVnniByEvex()
    return emulated(next(other for other in every_isa() if other.name == isa.name))


def id_as_run(isa):
    """For a test that runs `runnable(isa)`: a pass must not be taken for one on the real thing."""
    stand_in = runnable(isa).name.removeprefix(isa.name)
    return type(isa).__name__ + stand_in


def on_isas(*left_out):
    """Narrows the fixture `isa` to one variant of each of this architecture's sets."""
    triple = get_process_triple()
    sets = {i.name: i for i in every_isa() if i.is_supported(triple, set(i.features))}
    chosen = [isa for name, isa in sets.items() if name not in left_out]
    return pytest.mark.parametrize("isa", chosen, indirect=True, ids=id_as_run)


def use_isa(monkeypatch, isa):
    monkeypatch.setattr("tercel.inference.run.plans.usable_isas", lambda: [isa])


def scale_for(rng, dtype, size=1.0):
    """Keywords that quantise a tensor whose real values are about `size`."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return {}
    limits = np.iinfo(dtype)
    zero_point = 0 if dtype == np.int16 else int(rng.integers(limits.min, limits.max + 1))
    return {"scale": size * rng.uniform(2, 6) / limits.max, "zero_point": zero_point}


def random_weights(g, rng, shape, scheme, axis=0):
    """`scheme` is the activations' type, or "dynamic"."""
    if scheme == "float32":
        return g.constant(random_array(rng, shape, np.float32))
    if scheme == "uint8":
        return g.constant(random_array(rng, shape, np.uint8), **scale_for(rng, np.uint8))
    scales = rng.uniform(0.01, 0.03, shape[axis] if rng.random() < 0.7 else 1)
    return g.constant(random_array(rng, shape, np.int8), scale=scales, axis=axis)


def assert_same(found, expected, context=""):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), context
    if expected.dtype.kind == "f":
        # Sums are taken in another order, and exp is a polynomial.
        limit = 2e-5 * np.abs(expected).max(initial=1e-6)
        np.testing.assert_allclose(found, expected, rtol=0, atol=limit, err_msg=context)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=context)


def assert_matches_twins(graph, inputs, backend="native", threads=1):
    """Returns the network, for a look at its kernels."""
    network = tercel.load(graph, backend, threads)
    found = network.session().run(inputs)
    expected = tercel.load(graph, "reference").session().run(inputs)
    context = "; ".join(
        f"{node.op} {[t.shape for t in node.inputs]} {node.options}" for node in graph.nodes
    )
    for name in expected:
        assert_same(found[name], expected[name], context)
    return network


def plan_of(network):
    return network._plans.default


def kernels_of(network):
    return [row.kernel for row in plan_of(network).all_nodes if row.kernel]


def ops_of(graph):
    return [row.op for row in plan_network(graph).default.all_nodes]


def input_for(g, rng, shape, dtype, name="x"):
    """An input, half the time a slice of a wider one so that its pixels have gaps."""
    before, after = rng.integers(0, 5, 2) * (rng.random() < 0.5)
    wide = g.input(name, [*shape[:-1], before + shape[-1] + after], dtype, **scale_for(rng, dtype))
    if before + after == 0:
        return wide
    return g.slice(wide, [0] * (len(shape) - 1) + [int(before)], [int(n) for n in shape])


def build_inside(g, rng, tensor):
    """The graph, half the time with `tensor` written between neighbours that it must not harm."""
    if rng.random() < 0.5 or not tensor.shape:
        return g.build(y=tensor)
    scale = {"scale": tensor.scale, "zero_point": tensor.zero_point} if tensor.scale else {}
    left, right = (
        g.input(name, [*tensor.shape[:-1], 8], tensor.dtype, **scale) for name in ("left", "right")
    )
    return g.build(y=g.concatenation([left, tensor, right], axis=-1))


def unpadded_layer_of_any_size():
    """As a converter writes it: the free axes are 1, where the window does not fit."""
    g = tercel.GraphBuilder()
    x = g.input("x", [-1, -1, -1, 3], example_shape=[1, 3, 3, 3])
    y = g.conv_2d(x, np.ones((4, 3, 3, 3), "f4"), np.ones(4, "f4"), padding="valid")
    x.shape = (1, 1, 1, 3)
    return g.build(y=y)
