"""Convolutions and matrix products, in every scheme of types."""

import numpy as np
import pytest

from tests.support.agreement import (
    agrees,
    assert_close,
    constant,
    one_operator,
    run,
    scaled,
    variable,
)
from tests.support.models import run_litert, to_tflite

# The types of the activations and of the weights, and whether each channel has its own scale.
SCHEMES = {
    "float": ("float32", "float32", False),
    "uint8": ("uint8", "uint8", False),
    "int8": ("int8", "int8", False),
    "int8 per channel": ("int8", "int8", True),
    "16x8": ("int16", "int8", True),
    "dynamic": ("float32", "int8", False),
    "dynamic per channel": ("float32", "int8", True),
}
WINDOWS = [
    {},
    {"stride": 2, "activation": "RELU6"},
    {"stride": (1, 3), "padding": "VALID", "activation": "RELU"},
    {"dilation": (2, 3)},
]
every_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def operands(scheme, data_shape, weights_shape, axis=0):
    """Data, weights and bias, and the keywords that scale the output and set the tolerance."""
    dtype, weights_type, per_channel = SCHEMES[scheme]
    channels = weights_shape[axis]
    quantization = scaled(weights_type, 1.0, 9 if weights_type == "uint8" else 0)
    if per_channel:
        quantization = {"scale": np.linspace(0.002, 0.005, channels), "axis": axis}
    given = variable(data_shape, dtype), constant(weights_shape, weights_type, **quantization)
    keywords = scaled(dtype, 25.0, -5) | {"steps": 1}
    if scheme.startswith("dynamic"):
        # Each side rounds the input to 8 bits in its own way, an error of up to 1/254 per value.
        keywords["relative"] = 0.02
    return (*given, np.linspace(-1, 1, channels)), keywords


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("size", [(1, 1), (3, 3), (2, 5)], ids=str)
@every_scheme
def test_convolution(scheme, size, window):
    given, keywords = operands(scheme, [2, 9, 11, 5], [19, *size, 5])
    agrees("CONV_2D", *given, **window, **keywords)


@pytest.mark.parametrize("scheme", [name for name in SCHEMES if name != "dynamic"])
def test_grouped_convolution(scheme):
    given, keywords = operands(scheme, [1, 7, 6, 12], [9, 3, 3, 4])
    agrees("CONV_2D", *given, **keywords)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(("channels", "multiplier"), [(17, 1), (3, 4)])
@pytest.mark.parametrize("scheme", [name for name in SCHEMES if name != "dynamic"])
def test_depthwise_convolution(scheme, channels, multiplier, window):
    given, keywords = operands(scheme, [2, 9, 11, channels], [1, 3, 3, channels * multiplier], 3)
    agrees("DEPTHWISE_CONV_2D", *given, **window, **keywords)


@pytest.mark.parametrize(
    ("size", "target", "options"),
    [
        (2, (8, 10), {"stride": 2, "padding": "VALID"}),
        (3, (8, 10), {"stride": 2, "activation": "RELU"}),
        (3, (7, 9), {"stride": 2}),
        (4, (4, 15), {"stride": (1, 3)}),
        (3, (9, 11), {"stride": 2, "padding": "VALID"}),
        (1, (8, 10), {"stride": 2}),
    ],
    ids=str,
)
@every_scheme
def test_transposed_convolution(scheme, size, target, options):
    (image, weights, bias), keywords = operands(scheme, [2, 4, 5, 6], [7, size, size, 6])
    agrees("TRANSPOSE_CONV", [2, *target, 7], weights, image, bias, **options, **keywords)


@pytest.mark.parametrize(
    ("shape", "size", "padding", "target"),
    [((4, 6), 2, "SAME", (8, 12)), ((5, 4), 4, "SAME", (9, 8)), ((3, 4), 3, "VALID", (7, 9))],
)
def test_mediapipe_transposed_convolution(shape, size, padding, target):
    """Only XNNPACK has this operator, and only for some sizes; the builtin covers the rest."""
    (image, weights, bias), _ = operands("float", [1, *shape, 3], [5, size, size, 3])
    weights = np.random.default_rng(0).standard_normal(weights.shape)
    options = {"stride": 2, "padding": padding}
    custom, inputs = one_operator("Convolution2DTransposeBias", image, weights, bias, **options)
    builtin, _ = one_operator("TRANSPOSE_CONV", [1, *target, 5], weights, image, bias, **options)
    assert_close(*run(to_tflite(custom), inputs), *run_litert(to_tflite(builtin), inputs))
    if size == 2:
        agrees("Convolution2DTransposeBias", image, weights, bias, kernels="default", **options)


@pytest.mark.parametrize(
    ("shape", "options"),
    [([1, 40], {}), ([3, 5, 8], {"activation": "RELU"}), ([2, 7, 40], {"keep_num_dims": True})],
    ids=str,
)
@pytest.mark.parametrize("has_bias", [True, False])
@every_scheme
def test_fully_connected(scheme, has_bias, shape, options):
    given, keywords = operands(scheme, shape, [21, 40])
    agrees("FULLY_CONNECTED", *given[: 2 + has_bias], **options, **keywords)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_fully_connected_with_variable_weights(dtype):
    given = variable([5, 24], dtype), variable([9, 24], dtype, 1.0, 0)
    agrees("FULLY_CONNECTED", *given, steps=1, **scaled(dtype, 25.0))


@pytest.mark.parametrize("adj_y", [False, True])
@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("batches", [([], []), ([2, 3], [2, 3]), ([2, 1], [3])], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_batch_matmul(dtype, batches, adj_x, adj_y):
    left = variable(batches[0] + [5, 19][:: -1 if adj_x else 1], dtype)
    right = variable(batches[1] + [19, 7][:: -1 if adj_y else 1], dtype, 1.0, -6)
    agrees("BATCH_MATMUL", left, right, adj_x=adj_x, adj_y=adj_y, steps=1, **scaled(dtype, 25.0))


def test_dynamic_range_batch_matmul():
    weights = constant([19, 7], "int8", scale=0.01)
    agrees("BATCH_MATMUL", variable([2, 5, 19]), weights, relative=0.02)


@pytest.mark.parametrize(
    "window",
    [{}, {"stride": (1, 2, 3), "activation": "RELU"}, {"dilation": 2, "padding": "VALID"}],
    ids=str,
)
def test_convolution_over_three_axes(window):
    given = variable([2, 5, 7, 6, 3]), constant([2, 3, 3, 3, 4]), constant([4])
    agrees("CONV_3D", *given, **window)
