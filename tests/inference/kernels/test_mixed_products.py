"""Products whose input, weights and output differ in type, against plain float arithmetic."""

import numpy as np
import pytest

import tercel
from tercel.inference.graph import Graph, Node, Quantization, Tensor
from tercel.inference.passes.specialize import specialize
from tests.support.kernels import assert_matches_twins, on_isas
from tests.support.models import random_array

# The sets that are left out multiply as one of the others does.
pytestmark = [pytest.mark.usefixtures("guarded"), on_isas("avx512", "avxvnni", "portable")]

WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
LAYERS = {  # the operator, and the shapes of its input and weights
    "pointwise": ("CONV_2D", (1, 5, 7, 19), (33, 1, 1, 19)),
    "dense": ("CONV_2D", (1, 9, 10, 32), (33, 3, 3, 32)),
    "depthwise": ("DEPTHWISE_CONV_2D", (1, 6, 7, 64), (1, 3, 3, 64)),
    "matrix": ("FULLY_CONNECTED", (7, 19), (33, 19)),
}


def product(op, x, weights, bias):
    y = Tensor("y", (), np.dtype("float32"))
    inputs = [x, weights, Tensor.constant(bias)]
    return specialize(Graph([Node(op, inputs, [y], WINDOW)], {"x": x}, {"y": y}))


def in_float(op, real, weights, bias):
    x = Tensor("x", real.shape, real.dtype)
    graph = product(op, x, Tensor.constant(weights.astype("f4")), bias.astype("f4"))
    return tercel.load(graph, "reference").session().run(real)["y"]


@pytest.mark.parametrize("layer", ["dense", "matrix"])
@pytest.mark.parametrize("zero_point", [-128, 9])
def test_dynamic_range_with_weights_off_centre(isa, layer, zero_point):
    (op, shape, weights_shape), rng = LAYERS[layer], np.random.default_rng(0)
    stored, bias = random_array(rng, weights_shape, "int8"), random_array(rng, 33, "f4")
    weights = Tensor.constant(stored, Quantization.per_tensor(0.01, zero_point))
    # Each row spans -64 to 191 in whole numbers, so quantising it loses nothing.
    real = rng.integers(-64, 192, shape).astype("f4")
    real[..., :2] = -64, 191
    graph = product(op, Tensor("x", shape, real.dtype), weights, bias)
    assert_matches_twins(graph, real)
    found = tercel.load(graph).session().run(real)["y"]
    expected = in_float(op, real, (stored.astype(int) - zero_point) * 0.01, bias)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("layer", "dtype"),
    [("pointwise", "uint8"), ("pointwise", "int8"), ("dense", "int8"), ("depthwise", "uint8")],
)
def test_bytes_to_floats(isa, layer, dtype):
    (op, shape, weights_shape), rng = LAYERS[layer], np.random.default_rng(0)
    axis = 3 * (layer == "depthwise")
    stored, count = random_array(rng, weights_shape, "int8"), weights_shape[axis]
    scales, bias = rng.uniform(0.01, 0.03, count).astype("f4"), rng.integers(-9999, 9999, count)
    weights = Tensor.constant(stored, Quantization(scales, np.zeros(count, np.int64), axis))
    image = random_array(rng, shape, dtype)
    x = Tensor("x", shape, image.dtype, Quantization.per_tensor(0.5, 20))
    graph = product(op, x, weights, bias.astype("i4"))
    assert_matches_twins(graph, image)
    found = tercel.load(graph).session().run(image)["y"]
    real_weights = (stored.swapaxes(axis, -1) * scales).swapaxes(axis, -1)
    expected = in_float(op, (image.astype("f4") - 20) / 2, real_weights, bias * scales / 2)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
