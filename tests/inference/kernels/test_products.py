"""Convolutions and matrix products against their twins, on every instruction set."""

import numpy as np
import pytest

import tercel
from tercel.inference.kernels.simd import every_isa
from tercel.inference.kernels.simd.portable import BYTE_PAIRS, Operands, Portable, Tile
from tests.support.kernels import (
    AWKWARD,
    assert_matches_twins,
    build_inside,
    emulated,
    input_for,
    kernels_of,
    plan_of,
    random_weights,
    scale_for,
    use_isa,
)
from tests.support.models import random_array, random_inputs

pytestmark = pytest.mark.usefixtures("guarded")
schemes = pytest.mark.parametrize("scheme", ["float32", "int8", "uint8", "int16", "dynamic"])


def type_of(scheme):
    return "float32" if scheme == "dynamic" else scheme


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def result_for(rng, scheme, terms):
    activation = pick(rng, ["none", "none", "relu", "relu6"])
    return {"activation": activation, **scale_for(rng, type_of(scheme), 2 * terms**0.5)}


def random_convolution(rng, scheme, depthwise):
    g = tercel.GraphBuilder()
    size, stride = rng.choice([1, 1, 2, 3, 3, 3, 5], 2), rng.choice([1, 1, 1, 2, 3], 2)
    dilation = rng.choice([1, 1, 1, 2], 2)
    if rng.random() < 0.2:
        size, stride = np.ones((2, 2), int)
    extents = (size - 1) * dilation + 1 + rng.integers(0, [7, 20])
    groups, depth, channels = pick(rng, [1, 1, 1, 2]), pick(rng, AWKWARD), pick(rng, AWKWARD)
    if depthwise:
        shape, axis, inputs = (1, *size, depth * groups), 3, depth
    else:
        shape, axis, inputs = (channels * groups, *size, depth), 0, depth * groups
    x = input_for(g, rng, [pick(rng, [1, 1, 2]), *extents, inputs], type_of(scheme))
    y = (g.depthwise_conv_2d if depthwise else g.conv_2d)(
        x,
        random_weights(g, rng, shape, scheme, axis),
        random_array(rng, shape[axis], np.float32),
        padding=pick(rng, ["same", "valid"]),
        stride=stride.tolist(),
        dilation=dilation.tolist(),
        **result_for(rng, scheme, size.prod() * (1 if depthwise else depth)),
    )
    return build_inside(g, rng, y)


def check_convolutions(scheme, depthwise, count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        graph = random_convolution(rng, scheme, depthwise)
        assert_matches_twins(graph, random_inputs(graph))


@schemes
@pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])
def test_convolutions(isa, scheme, depthwise):
    check_convolutions(scheme, depthwise, 30)


@schemes
@pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])
def test_bands_that_are_part_of_a_row(isa, scheme, depthwise, monkeypatch):
    monkeypatch.setattr(isa, "most_band_bytes", lambda _: 1)
    check_convolutions(scheme, depthwise, 10)


class ByLane(Portable):
    """Signed operands and several steps to a load, as Arm's dot product has."""

    name = "by-lane"
    for_bytes = Operands(4, "int8", "int8")
    for_words = Operands(1, "int16", "int16")

    def tiles(self, operands):
        return Tile(4, 2, 4), Tile(4, 2)


@pytest.mark.parametrize("scheme", ["float32", "int8", "uint8", "int16", "dynamic"])
def test_a_new_instruction_set_needs_only_its_own_class(scheme, monkeypatch):
    use_isa(monkeypatch, ByLane())
    check_convolutions(scheme, False, 20)
    check_convolutions(scheme, True, 10)


@pytest.mark.parametrize(
    "name", sorted({isa.name for isa in every_isa()} - {"portable"}), ids="{}-emulated".format
)
def test_every_layout_through_the_portable_operations(name, monkeypatch):
    use_isa(monkeypatch, emulated(next(isa for isa in every_isa() if isa.name == name)))
    check_convolutions("uint8", False, 3)
    check_convolutions("int8", True, 2)


@schemes
def test_transposed_convolutions(isa, scheme):
    rng = np.random.default_rng(1)
    for _ in range(8):
        g = tercel.GraphBuilder()
        size, stride, extents = (rng.integers(1, top, 2) for top in (5, 4, 7))
        padding, depth, channels = pick(rng, ["same", "valid"]), *rng.choice(AWKWARD[:10], 2)
        grown = extents * stride if padding == "same" else (extents - 1) * stride + size
        y = g.transpose_conv(
            [2, *grown.tolist(), int(channels)],
            random_weights(g, rng, (channels, *size, depth), scheme),
            input_for(g, rng, [2, *extents, depth], type_of(scheme)),
            random_array(rng, channels, np.float32),
            padding=padding,
            stride=stride.tolist(),
            **result_for(rng, scheme, depth),
        )
        graph = build_inside(g, rng, y)
        assert_matches_twins(graph, random_inputs(graph))


@schemes
def test_fully_connected(isa, scheme):
    rng = np.random.default_rng(2)
    for _ in range(12):
        g = tercel.GraphBuilder()
        depth, channels = rng.choice(AWKWARD, 2)
        x = input_for(g, rng, [pick(rng, [1, 1, 5, 13]), 2, depth], type_of(scheme))
        keep = bool(rng.integers(2))
        weights = random_weights(g, rng, (channels, depth * (1 if keep else 2)), scheme)
        bias = random_array(rng, channels, np.float32) if rng.random() < 0.7 else None
        y = g.fully_connected(
            x, weights, bias, keep_num_dims=keep, **result_for(rng, scheme, depth)
        )
        graph = build_inside(g, rng, y)
        assert_matches_twins(graph, random_inputs(graph))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
def test_both_operands_vary(isa, dtype):
    rng = np.random.default_rng(3)
    for _ in range(10):
        g = tercel.GraphBuilder()
        rows, depth, columns = rng.choice(AWKWARD[:12], 3)
        adj_x, adj_y = rng.integers(2, size=2).astype(bool).tolist()
        batches = pick(rng, [([], []), ([3], [3]), ([2, 3], [1]), ([2, 1], [1, 3]), ([], [2])])
        left = input_for(g, rng, batches[0] + [rows, depth][:: -1 if adj_x else 1], dtype, "a")
        right = input_for(g, rng, batches[1] + [depth, columns][:: -1 if adj_y else 1], dtype, "b")
        y = g.batch_matmul(
            left, right, adj_x=adj_x, adj_y=adj_y, **scale_for(rng, dtype, 9 * depth**0.5)
        )
        graph = build_inside(g, rng, y)
        assert_matches_twins(graph, random_inputs(graph))


@pytest.mark.parametrize(
    ("dtype", "weight", "zero_point"),
    [("int8", -128, 0), ("int8", 127, 0), ("uint8", 255, 0), ("uint8", 0, 255), ("int16", -128, 0)],
)
@pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])
def test_extreme_sums_neither_saturate_nor_overflow(isa, dtype, weight, zero_point, depthwise):
    limits, depth = np.iinfo(dtype), 16 if depthwise else 1040
    g = tercel.GraphBuilder()
    x = g.input("x", [2, 3, 3, depth], dtype, scale=1.0, zero_point=0)
    stored = np.full(
        (1 if depthwise else 16, 3, 3, depth), weight, "uint8" if dtype == "uint8" else "int8"
    )
    weights = g.constant(stored, scale=1.0, zero_point=zero_point)
    scale = 9 * 300 * (1 if depthwise else depth) * (2 if dtype == "uint8" else 1)
    convolve = g.depthwise_conv_2d if depthwise else g.conv_2d
    y = convolve(x, weights, scale=scale, zero_point=128 * (dtype == "uint8"), padding="valid")
    image = np.broadcast_to(np.array([limits.min, limits.max], dtype)[:, None, None, None], x.shape)
    assert_matches_twins(g.build(y=y), image)


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("uint8", 100), ("uint8", 140)])
@pytest.mark.parametrize("apart", [1, 2, 3])
def test_lowest_weights_side_by_side_meet_the_lowest_input(isa, dtype, zero_point, apart):
    # As packed, both are -128, and two such products overflow 16 bits.
    lowest, g = max(np.iinfo(dtype).min, zero_point - 128), tercel.GraphBuilder()
    stored = np.full((16, 1, 1, 8), lowest + 1, dtype)
    stored[..., [0, apart]], stored[..., 7] = lowest, lowest + 255 - 20 * (zero_point == 140)
    x = g.input("x", [1, 5, 5, 8], dtype, scale=1.0, zero_point=0)
    weights = g.constant(stored, scale=1.0, zero_point=zero_point)
    graph = g.build(y=g.conv_2d(x, weights, scale=1500.0, zero_point=20))
    network = assert_matches_twins(graph, np.full(x.shape, np.iinfo(dtype).min, dtype))
    if isa.for_bytes == BYTE_PAIRS:
        (call,) = plan_of(network).nodes[0].calls
        assert (call.spec.operands == BYTE_PAIRS) == (apart != 2)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_fused_table_equals_the_unfused_chain(isa, dtype):
    rng = np.random.default_rng(4)
    for channels in (3, 16, 17, 48, 64, 80):
        g = tercel.GraphBuilder()
        x = input_for(g, rng, [1, 5, 7, 9], dtype)
        weights = random_weights(g, rng, (channels, 3, 3, 9), dtype)
        sums = g.conv_2d(x, weights, **scale_for(rng, dtype, 20))
        silu = g.mul(sums, g.logistic(sums), **scale_for(rng, dtype, 10))
        graph = build_inside(g, rng, g.quantize(silu, dtype="int8", **scale_for(rng, "int8", 10)))
        network = assert_matches_twins(graph, random_inputs(graph))
        assert [name for name in kernels_of(network) if "table" in name] == []


def test_attention_scores_are_scaled_and_masked_before_they_are_stored(isa):
    g = tercel.GraphBuilder()
    queries, keys = (g.input(name, [1, 19, 3, 8]) for name in "qk")
    scores = g.batch_matmul(g.transpose(queries, [0, 2, 1, 3]), g.transpose(keys, [0, 2, 3, 1]))
    graph = g.build(y=g.add(g.input("mask", [1, 1, 1, 19]), g.mul(scores, 0.35)))
    network = assert_matches_twins(graph, random_inputs(graph))
    assert [row.op for row in plan_of(network).all_nodes if row.kernel] == ["BATCH_MATMUL+MUL+ADD"]


@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("scheme", ["float32", "int8", "uint8"])
def test_winograd(isa, scheme, side, monkeypatch):
    monkeypatch.setattr("tercel.inference.lowering.products.winograd_side", lambda *_: side)
    rng = np.random.default_rng(6)
    for _ in range(8):
        g = tercel.GraphBuilder()
        depth, channels = pick(rng, AWKWARD), pick(rng, [7, 16, 17])
        x = input_for(g, rng, [pick(rng, [1, 2]), *rng.integers(3, [12, 30]), depth], scheme)
        stored = random_array(rng, (channels, 3, 3, depth), scheme)
        if scheme == "float32":  # sums of about the size that a clamp lets through
            stored /= np.float32(depth**0.5)
        scale = {
            "float32": {},
            "int8": {"scale": 0.02},
            "uint8": {"scale": 0.02, "zero_point": 120},
        }
        weights, bias = g.constant(stored, **scale[scheme]), random_array(rng, channels, "f4")
        padding = pick(rng, ["same", "valid"])
        y = g.conv_2d(x, weights, bias, padding=padding, **result_for(rng, scheme, 9 * depth))
        graph = build_inside(g, rng, y)
        network = assert_matches_twins(graph, random_inputs(graph))
        assert any(kernel.startswith(f"winograd{side}") for kernel in kernels_of(network))


@pytest.mark.parametrize(("weight", "largest"), [(114, 4), (115, 2)])
def test_winograd_stops_where_it_would_no_longer_be_exact(isa, weight, largest):
    # 255 * 9 * 128 * weight passes 2^25 between these two.
    g = tercel.GraphBuilder()
    x = g.input("x", [1, 24, 24, 128], "int8", scale=1.0, zero_point=-128)
    weights = g.constant(np.full((64, 3, 3, 128), weight, np.int8), scale=1.0)
    graph = g.build(y=g.conv_2d(x, weights, padding="same", scale=3e5))
    (kernel,) = kernels_of(assert_matches_twins(graph, np.full(x.shape, 127, np.int8)))
    pays = isa.for_bytes.group < 4 * isa.for_words.group  # not against Arm's `sdot`
    assert kernel.startswith("winograd4") == (largest == 4 and pays)


@pytest.mark.parametrize("scheme", ["float32", "int8", "uint8"])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_common_depthwise_windows(isa, scheme, size, stride):
    rng = np.random.default_rng(7)
    for _ in range(6):
        g = tercel.GraphBuilder()
        channels, dilation = pick(rng, AWKWARD[1:]), pick(rng, [1, 1, 2, 3]) if stride == 1 else 1
        y = g.depthwise_conv_2d(
            input_for(g, rng, [pick(rng, [1, 2]), *rng.integers(1, 23, 2), channels], scheme),
            random_weights(g, rng, (1, size, size, channels), scheme, 3),
            random_array(rng, channels, np.float32),
            padding="same",
            stride=stride,
            dilation=dilation,
            **result_for(rng, scheme, size * size),
        )
        graph = build_inside(g, rng, y)
        network = assert_matches_twins(graph, random_inputs(graph))
        assert any(kernel.startswith(f"depthwise{size}s{stride}") for kernel in kernels_of(network))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_depthwise_layers_on_dot_products_of_bytes(isa, dtype, stride):
    rng, step, used = np.random.default_rng(8), 4 * isa.lanes, []
    for zero_point in (0, 1, 127, 128, 129, 200, 255, 128):
        g = tercel.GraphBuilder()
        channels = pick(rng, [step, 2 * step - 1, 2 * step, 3 * step + 1])
        stored = random_array(rng, (1, 3, 3, channels), dtype)
        stored.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
        y = g.depthwise_conv_2d(
            input_for(g, rng, [pick(rng, [1, 2]), *rng.integers(1, 17, 2), channels], dtype),
            g.constant(stored, scale=0.02, zero_point=zero_point * (dtype == "uint8")),
            random_array(rng, channels, np.float32),
            padding="same",
            stride=stride,
            dilation=pick(rng, [1, 1, 2, 3]) if stride == 1 else 1,
            **result_for(rng, dtype, 9),
        )
        graph = build_inside(g, rng, g.logistic(y) if rng.random() < 0.5 else y)
        used += kernels_of(assert_matches_twins(graph, random_inputs(graph)))
    assert any(name.endswith("_dot") for name in used) == bool(isa.byte_depthwise_widths)


def test_a_depthwise_bias_too_large_for_float32_stays_exact(isa):
    g = tercel.GraphBuilder()
    x = g.input("x", [1, 16, 16, 8], "int8", scale=1.0)
    weights = g.constant(np.ones((1, 3, 3, 8), np.int8), scale=1.0)
    y = g.depthwise_conv_2d(x, weights, np.full(8, 2**25 + 2**19, np.int32), scale=2.0**20)
    graph = g.build(y=y)
    assert_matches_twins(graph, np.random.default_rng(0).integers(-2, 3, x.shape, np.int8))


@pytest.mark.parametrize("activation", ["silu", "leaky_relu", "hard_swish", "gelu", "relu6"])
def test_fused_float_epilogues(isa, activation):
    rng = np.random.default_rng(5)
    for channels in (9, 16):
        g = tercel.GraphBuilder()
        x = input_for(g, rng, [1, 5, 7, channels], "float32")
        y = g.conv_2d(x, random_weights(g, rng, (channels, 1, 3, channels), "float32"))
        y = g.mul(g.logistic(y), y) if activation == "silu" else getattr(g, activation)(y)
        graph = build_inside(g, rng, g.relu(g.add(x, y)))
        network = assert_matches_twins(graph, random_inputs(graph))
        assert sum(row.op.endswith("+ADD+RELU") for row in plan_of(network).all_nodes) == 1
