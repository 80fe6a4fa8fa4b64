"""The kernels between products, against their twins, on every instruction set."""

import numpy as np
import pytest

import tercel
from tests.support.kernels import (
    AWKWARD,
    assert_matches_twins,
    build_inside,
    input_for,
    scale_for,
)
from tests.support.models import random_array, random_inputs

pytestmark = pytest.mark.usefixtures("guarded")
dtypes = pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])


def check(count, make, backend="native"):
    """`make(g, rng, shape)` gives the tensor to compare."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        g = tercel.GraphBuilder()
        shape = [*rng.integers(1, [3, 7, 9]).tolist(), int(rng.choice(AWKWARD))]
        graph = build_inside(g, rng, make(g, rng, shape))
        assert_matches_twins(graph, random_inputs(graph), backend)


def squashed(rng, shape):
    return [1 if rng.random() < 0.25 else extent for extent in shape]


@dtypes
@pytest.mark.parametrize("op", ["add", "sub", "mul"])
def test_arithmetic_with_broadcasting(isa, op, dtype):
    def make(g, rng, shape):
        a, b = (input_for(g, rng, squashed(rng, shape), dtype, name) for name in "ab")
        activation = rng.choice(["none", "relu", "relu6"])
        return getattr(g, op)(a, b, activation=activation, **scale_for(rng, dtype, 2))

    check(10, make)


@pytest.mark.parametrize("op", ["div", "maximum", "minimum", "prelu", "squared_difference"])
def test_other_float_arithmetic(isa, op):
    def make(g, rng, shape):
        return getattr(g, op)(
            input_for(g, rng, shape, "float32"), random_array(rng, shape[-1], "f4")
        )

    check(4, make)


@pytest.mark.parametrize(
    ("op", "options"),
    [(op, {}) for op in ("abs", "gelu", "hard_swish", "logistic", "neg", "relu6")]
    + [(op, {}) for op in ("rsqrt", "sqrt", "square", "tanh")]
    + [("gelu", {"approximate": True}), ("leaky_relu", {"alpha": 0.3})],
)
def test_float_functions_over_their_range(isa, op, options):
    g = tercel.GraphBuilder()
    graph = g.build(y=getattr(g, op)(g.input("x", [1001]), **options))
    for size in (1e-6, 0.2, 5, 200, 1e12):
        x = np.linspace(size / 100 if "sqrt" in op else -size, size, 1001, dtype=np.float32)
        assert_matches_twins(graph, x)


@pytest.mark.parametrize(
    ("old", "new"),
    [("float32", "int8"), ("float32", "uint8"), ("float32", "int16"), ("int16", "int8"),
     ("uint8", "int16"), ("int8", "uint8"), ("int16", "int16"), ("int8", "float32"),
     ("uint8", "float32"), ("int16", "float32")],
)  # fmt: skip
def test_conversions(isa, old, new):
    def make(g, rng, shape):
        x = input_for(g, rng, shape, old)
        return (
            g.dequantize(x) if new == "float32" else g.quantize(x, dtype=new, **scale_for(rng, new))
        )

    check(6, make)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_quantising_ties_and_values_far_out_of_range(isa, dtype):
    ties = np.arange(-9, 9) + 0.5
    x = np.array([*ties, 1e10, -1e10, 4e4, -4e4, 3e38, np.inf, -np.inf, np.nan], np.float32)
    g = tercel.GraphBuilder()
    y = g.quantize(g.input("x", x.shape), dtype=dtype, scale=1.0, zero_point=11)
    assert_matches_twins(g.build(y=y), x)


def test_a_table_has_all_256_entries(isa):
    g = tercel.GraphBuilder()
    y = g.sin(g.input("x", [256], "int8", scale=1.0), scale=1 / 127)
    assert_matches_twins(g.build(y=y), np.arange(256).astype(np.int8))


@dtypes
@pytest.mark.parametrize("op", ["max_pool_2d", "average_pool_2d"])
def test_pools(isa, op, dtype):
    def make(g, rng, shape):
        size = np.minimum(rng.integers(1, 6, 2), shape[1:3]).tolist()
        return getattr(g, op)(
            input_for(g, rng, shape, dtype),
            size=size,
            stride=rng.integers(1, 4, 2).tolist(),
            padding=rng.choice(["same", "valid"]),
            activation=rng.choice(["none", "relu6"]),
        )

    check(12, make)


@dtypes
def test_resizing(isa, dtype):
    def bilinear(g, rng, shape):
        mode = [{}, {"align_corners": True}, {"half_pixel_centers": True}][rng.integers(3)]
        return g.resize_bilinear(
            input_for(g, rng, shape, dtype), rng.integers(1, 14, 2).tolist(), **mode
        )

    def nearest(g, rng, shape):
        whole = dtype == "float32" or rng.random() < 0.5
        size = rng.integers(1, 4, 2) * shape[1:3] if whole else rng.integers(1, 14, 2)
        return g.resize_nearest_neighbor(input_for(g, rng, shape, dtype), size.tolist())

    check(8, bilinear)
    check(8, nearest)


@dtypes
@pytest.mark.parametrize("op", ["mean", "sum", "reduce_max"])
def test_reductions(isa, op, dtype):
    def make(g, rng, shape):
        axes = [[1, 2], [3], [2], [0, 1, 2, 3]][rng.integers(4)]
        scale = {} if op == "reduce_max" else scale_for(rng, dtype, 20 if op == "sum" else 1)
        x = input_for(g, rng, shape, dtype)
        x = g.abs(x) if dtype == "float32" else x  # a lone sum near 0 has no scale to compare by
        return getattr(g, op)(x, axes, keep_dims=bool(rng.integers(2)), **scale)

    check(10, make)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_softmax(isa, dtype):
    check(
        12,
        lambda g, rng, shape: g.softmax(input_for(g, rng, shape, dtype), beta=rng.uniform(0.2, 9)),
    )


def test_l2_normalization(isa):
    check(8, lambda g, rng, shape: g.l2_normalization(input_for(g, rng, shape, "float32")))


@pytest.mark.parametrize(("dtype", "index"), [("int8", "int32"), ("uint8", "int64")])
def test_arg_max_takes_the_first_of_equals(isa, dtype, index):
    def make(g, rng, shape):
        x = input_for(g, rng, shape, dtype)
        return g.arg_max(
            g.quantize(x, dtype=dtype, scale=x.scale * 30, zero_point=9), 3, dtype=index
        )

    check(12, make)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_moving_data(isa, dtype):
    def make(g, rng, shape):
        shape[2] = 2 * int(rng.choice([1, 9, 17]))
        x = g.input("x", shape, dtype)
        moves = [
            lambda: g.transpose(x, rng.permutation(4).tolist()),
            lambda: g.transpose(x, [0, 1, 3, 2]),
            lambda: g.pad(x, rng.integers(0, 3, (4, 2)).tolist()),
            lambda: g.padv2(x, rng.integers(0, 3, (4, 2)).tolist(), np.array(7, dtype)),
            lambda: g.strided_slice(x, [0] * 4, shape, rng.integers(1, 3, 4).tolist()),
            lambda: g.reverse_v2(x, [int(rng.integers(4))]),
            lambda: g.tile(x, rng.integers(1, 3, 4).tolist()),
            lambda: g.pack([x, x, x], axis=int(rng.integers(5))),
            lambda: g.unpack(x, axis=2)[1],
            lambda: g.concatenation(g.split(2, x, num_splits=2)[::-1], axis=int(rng.integers(4))),
            lambda: g.depth_to_space(g.tile(x, [1, 1, 1, 4]), block_size=2),
            lambda: g.space_to_depth(g.tile(x, [1, 2, 1, 1]), block_size=2),
            lambda: g.reshape(g.transpose(x, [0, 2, 1, 3]), [shape[0], -1]),
            lambda: g.gather(x, [1, 0, 1], axis=2),
        ]
        return moves[next(turn) % len(moves)]()

    turn = iter(range(1000))
    check(42, make)


def test_a_bad_index_is_an_error_and_the_session_goes_on(isa):
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    g = tercel.GraphBuilder()
    session = tercel.load(
        g.build(y=g.gather(table, g.input("i", [2], "int32"))), "native"
    ).session()
    for bad in (4, -1, 2**31 - 1):
        with pytest.raises(tercel.TercelError, match="out of range"):
            session.run(np.array([0, bad], np.int32))
    np.testing.assert_array_equal(session.run(np.array([3, 0], np.int32))["y"], table[[3, 0]])


@pytest.mark.usefixtures("isa")
def test_extreme_values_give_what_the_twins_do():
    g = tercel.GraphBuilder()
    x, half = g.input("x", [9]), np.full(9, 0.5, np.float32)
    graph = g.build(
        silu=g.mul(x, g.logistic(x)),
        gelu=g.gelu(x, approximate=True),
        tanh=g.tanh(x),
        maximum=g.maximum(half, x),
        minimum=g.minimum(half, x),
    )
    values = np.float32([np.nan, np.inf, -np.inf, -3e38, -1e36, -88.5, 44.3, 100, 1])
    found, expected = (tercel.load(graph, b).session().run(values) for b in ("native", "reference"))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], 1e-5, 1e-6, err_msg=name)


def test_a_denormal_scale_still_quantises():
    g = tercel.GraphBuilder()
    y = g.quantize(g.input("x", [3]), dtype="int8", scale=1e-40)
    found = tercel.load(g.build(y=y)).session().run(np.float32([0, 3e-40, 1]))["y"]
    assert found.tolist() == [0, 3, 127]


def test_denormals_are_flushed_inside_kernels_and_nowhere_else(isa):
    g = tercel.GraphBuilder()
    x = np.float32([1e-30, 1])
    found = tercel.load(g.build(y=g.mul(g.input("x", [2]), 1e-10))).session().run(x)["y"]
    assert (found[0] == 0) == bool(isa.triple)
    assert (x * np.float32(1e-10))[0] > 0
