"""Each pass does its job, and no mix of passes and views changes a result."""

import numpy as np
import pytest

import tercel
from tests.support.kernels import (
    assert_matches_twins,
    kernels_of,
    ops_of,
    random_weights,
    scale_for,
)
from tests.support.models import random_array, random_inputs

TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


@pytest.fixture
def g():
    return tercel.GraphBuilder()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def checked(graph):
    return assert_matches_twins(graph, random_inputs(graph), "native,reference")


def conv(g, rng, x, channels=16, size=1, **options):
    weights = random_weights(g, rng, (channels, size, size, x.shape[3]), x.dtype.name)
    return g.conv_2d(x, weights, np.ones(channels, "f4"), **scale_for(rng, x.dtype, 20) | options)


def test_transposes_cancel_across_operators_that_do_not_care(g, rng):
    y = g.transpose(conv(g, rng, g.input("x", [1, 5, 6, 8])), TO_NCHW)
    first, second = g.split(1, g.mul(y, random_array(rng, (16, 1, 1), "f4")), num_splits=2)
    y = g.pad(g.concatenation([g.relu(second), first], axis=1), [[0, 0], [0, 0], [1, 1], [1, 0]])
    graph = g.build(y=conv(g, rng, g.transpose(y, TO_NHWC), size=3, padding="valid"))
    checked(graph)
    assert not {"TRANSPOSE", "PAD"} & set(ops_of(graph))


def test_padding_with_another_value_is_not_fused(g, rng):
    padded = g.padv2(g.input("x", [1, 4, 4, 8]), [[0, 0], [1, 1], [1, 1], [0, 0]], 1.5)
    graph = g.build(y=conv(g, rng, padded, size=3))
    checked(graph)
    assert ops_of(graph) == ["PADV2", "CONV_2D"]


def test_slices_and_concatenations_of_channels_copy_nothing(g, rng):
    scale = {"scale": 0.5, "zero_point": 3}
    first, second = g.split(
        3, conv(g, rng, g.input("x", [1, 5, 6, 8], "int8", **scale), 32, **scale), num_splits=2
    )
    joined = g.concatenation([first, second, conv(g, rng, second, **scale)], axis=3)
    network = checked(g.build(y=g.reshape(conv(g, rng, joined), [1, -1])))
    assert [kernel.partition("_")[0] for kernel in kernels_of(network)] == ["conv"] * 3


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_convolution_per_channel_becomes_depthwise(g, rng, dtype):
    x = g.input("x", [1, 5, 6, 9], dtype, **scale_for(rng, dtype))
    scale = scale_for(rng, dtype, 9)
    layers = [conv(g, rng, part, 1, 3, **scale) for part in g.split(3, x, num_splits=9)]
    graph = g.build(y=g.concatenation(layers, axis=3))
    checked(graph)
    assert ops_of(graph) == ["DEPTHWISE_CONV_2D"]


def test_a_tensor_that_others_need_is_not_fused_away(g, rng):
    sums = conv(g, rng, g.input("x", [1, 5, 6, 8], "int8", scale=0.02))
    graph = g.build(silu=g.mul(sums, g.logistic(sums), scale=0.1), sums=sums)
    checked(graph)
    assert ops_of(graph) == ["CONV_2D", "TABLE"]


def grow(g, rng, tensors):
    """One more operator, on tensors that are there already."""
    x = tensors[-1 - min(int(rng.exponential(2)), len(tensors) - 1)]
    rank, axis = len(x.shape), int(rng.integers(len(x.shape)))
    scale = {"scale": x.scale, "zero_point": x.zero_point} if x.scale else {}
    peers = [t for t in tensors if t.shape == x.shape]
    peer = peers[rng.integers(len(peers))]
    extents = [int(n) for n in rng.permutation([n for n in x.shape if n > 1] + [1])]
    factors = [
        f for n in x.shape for f in ([2, n // 2] if n % 2 == 0 and rng.random() < 0.4 else [n])
    ]
    starts = rng.integers(0, x.shape) * (rng.random(rank) < 0.3)
    moves = [
        lambda: [g.transpose(x, rng.permutation(rank).tolist())],
        lambda: [g.transpose(x, rng.permutation(rank).tolist())],
        lambda: [g.reshape(x, extents[:5] if len(extents) <= 5 else [-1])],
        lambda: [g.reshape(x, factors if len(factors) <= 6 else [-1])],
        lambda: [g.reshape(x, [*x.shape[:axis], -1, *x.shape[axis + 2 :]])],
        lambda: [g.slice(x, starts.tolist(), [-1] * rank)],
        lambda: (
            g.split_v(x, [x.shape[axis] // 2, -1], axis, num_splits=2) if x.shape[axis] > 1 else []
        ),
        lambda: [g.concatenation([x, peer], axis=axis, **scale)],
        lambda: [g.concatenation([peer, x, x], axis=-1, **scale)],
        lambda: [g.pad(x, (rng.random((rank, 2)) < 0.3).astype(int).tolist())],
        lambda: [g.add(x, peer, **scale_for(rng, x.dtype, 3))],
        lambda: [g.mul(x, g.logistic(x), **scale)],
        lambda: [g.mul(x, 0.7), g.add(x, np.ones(x.shape[-1], "f4"))] if not scale else [],
        lambda: [g.batch_matmul(x, peer, adj_y=True, **scale)] if rank > 1 else [],
        lambda: [g.relu6(x, **scale)],
        lambda: (
            [conv(g, rng, x, x.shape[3], int(rng.choice([1, 3])), padding="same")]
            if rank == 4
            else []
        ),
    ]
    return [t for t in moves[rng.integers(len(moves))]() if t.size < 20_000 and t.shape[-1] < 200]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_random_graphs_equal_their_unfused_twins(dtype):
    for seed in range(150):
        rng, g = np.random.default_rng(seed), tercel.GraphBuilder()
        tensors = [g.input("x", [1, 3, 8, 16], dtype, **scale_for(rng, dtype))]
        for _ in range(14):
            tensors += grow(g, rng, tensors)
        chosen = [*rng.integers(len(tensors), size=2), -1]
        checked(g.build(**{f"y{n}": tensors[index] for n, index in enumerate(chosen)}))


def test_slices_of_a_scalar_are_joined(g):
    no_axes = np.zeros(0, np.int32)
    part = g.slice(g.input("x", []), no_axes, no_axes)
    session = tercel.load(g.build(y=g.concatenation([part, part], axis=0))).session()
    assert session.run(np.float32(3))["y"].tolist() == [3, 3]
