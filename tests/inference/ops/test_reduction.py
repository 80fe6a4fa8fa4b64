"""Reductions, ranking and normalisation."""

import numpy as np
import pytest

from tests.support.agreement import EIGHT_BIT, QUANTIZED, agrees, fed, scaled, variable

AXES = [[1, 2], [-1], 0, [0, 1, 2, 3], [3, 1, 1]]


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", *QUANTIZED])
@pytest.mark.parametrize("op", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_reduction(op, dtype, keep_dims):
    rescales = op in ("MEAN", "SUM") and dtype in QUANTIZED
    output = scaled(dtype, 5.1 if op == "MEAN" else 41.0, -7) if rescales else {}
    for axes in AXES:
        values = variable([2, 5, 3, 17], dtype)
        agrees(op, values, axes, keep_dims=keep_dims, steps=int(rescales), **output)


def test_reduction_over_no_axis_or_axes_given_at_run_time():
    agrees("SUM", variable([2, 3]), [])
    agrees("MEAN", variable([2, 3, 4]), fed([0, 2], "int32"))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_product(dtype):
    agrees("REDUCE_PROD", variable([5, 3], dtype), [1])


def test_quantised_product():
    agrees("REDUCE_PROD", variable([9, 2], "int8", 4), [1], steps=1, **scaled("int8", 8))


@pytest.mark.parametrize("op", ["REDUCE_ANY", "REDUCE_ALL"])
def test_logical_reduction(op):
    agrees(op, variable([9, 2, 5], "bool"), [1])


@pytest.mark.parametrize("dtype", ["float32", "int32", *EIGHT_BIT, "bool"])
@pytest.mark.parametrize("op", ["ARG_MAX", "ARG_MIN"])
def test_position_of_extreme(op, dtype):
    agrees(op, variable([3, 40, 70], dtype), -1)
    agrees(op, variable([3, 40, 70], dtype), [1], dtype="int32")


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_cumsum(dtype, reverse, exclusive):
    for axis in (0, 1, -1):
        agrees("CUMSUM", variable([3, 4, 5], dtype), axis, reverse=reverse, exclusive=exclusive)


@pytest.mark.parametrize(("shape", "k"), [([3, 2, 300], 17), ([1, 2000], 30), ([5], 5)])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", *QUANTIZED])
def test_top_k_breaks_ties_by_index(dtype, shape, k):
    agrees("TOPK_V2", variable(shape, dtype), k)


def test_top_k_of_equal_floats():
    agrees("TOPK_V2", fed(np.arange(900)[None] % 7, "float32"), 200)


@pytest.mark.parametrize("beta", [1.0, 0.3])
@pytest.mark.parametrize("shape", [[3, 1001], [2, 5, 3, 2], [1]])
@pytest.mark.parametrize("dtype", ["float32", *EIGHT_BIT])
def test_softmax(dtype, shape, beta):
    agrees("SOFTMAX", variable(shape, dtype, 30), beta=beta, steps=1)


def test_16_bit_softmax_is_the_rounded_function():
    """LiteRT interpolates two short tables here, so it is the less accurate of the two."""
    stored = np.random.default_rng(0).integers(-32768, 32768, (50, 16))
    (ours,) = agrees("SOFTMAX", fed(stored, "int16", **scaled("int16")), steps=8)
    powers = np.exp(stored * (8 / 65536))
    assert np.abs(ours - 32768 * powers / powers.sum(1, keepdims=True)).max() <= 0.5


@pytest.mark.parametrize("dtype", ["float32", *EIGHT_BIT])
@pytest.mark.parametrize("op", ["LOG_SOFTMAX", "L2_NORMALIZATION"])
def test_normalisation(op, dtype):
    agrees(op, variable([2, 3, 19], dtype), steps=1)


def test_l2_normalisation_of_zeros():
    agrees("L2_NORMALIZATION", fed([[0, 0], [3, 4]], "float32"))


@pytest.mark.parametrize("radius", [0, 2, 50])
def test_local_response_normalisation(radius):
    """LiteRT's reference kernel leaves out the last channel of the window; its default does not."""
    options = {"radius": radius, "bias": 2, "alpha": 0.3, "beta": 0.75}
    agrees("LOCAL_RESPONSE_NORMALIZATION", variable([1, 3, 4, 11]), kernels="default", **options)
