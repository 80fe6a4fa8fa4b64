import numpy as np
import pytest

from tests.support.agreement import (
    EIGHT_BIT,
    QUANTIZED,
    agrees,
    assert_close,
    constant,
    fed,
    one_operator,
    run,
    scaled,
    variable,
)

SPREAD = np.concatenate([np.linspace(-9, 9, 145), [-0.0, 0.5, 1.5, -2.5, 1e-6]]).reshape(2, 5, 15)


def every_value(dtype, span=8.0, offset=3, lowest=None):
    limits = np.iinfo(dtype)
    quantization = scaled(dtype, span, offset)
    first = limits.min if lowest is None else quantization["zero_point"] + lowest
    return fed(np.arange(first, limits.max + 1)[None], dtype, **quantization)


@pytest.mark.parametrize(
    "op",
    [
        *("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LEAKY_RELU"),
        *("LOGISTIC", "NEG", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "SIGN"),
        *("SIN", "SQUARE", "TANH"),
    ],
)
def test_float_function(op):
    agrees(op, fed(SPREAD, "float32"))


@pytest.mark.parametrize("op", ["LOG", "RSQRT", "SQRT"])
def test_float_function_of_positives(op):
    agrees(op, fed(np.geomspace(1e-2, 1e3, 99), "float32"))


@pytest.mark.parametrize("op", ["GELU", "LOGISTIC", "TANH", "HARD_SWISH", "ELU"])
def test_activation_of_huge_values(op):
    agrees(op, fed([-1e4, -200, -90, 90, 200, 1e4], "float32"))


def test_options_of_activations():
    agrees("GELU", fed(SPREAD, "float32"), approximate=True)
    agrees("LEAKY_RELU", fed(SPREAD, "float32"), alpha=1.7)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("ABS", "int32"),
        ("NEG", "int32"),
        ("NEG", "int64"),
        ("SIGN", "int32"),
        ("LOGICAL_NOT", "bool"),
    ],
)
def test_plain_function(op, dtype):
    agrees(op, variable([3, 17], dtype))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, dtype) for op in ("RELU", "LEAKY_RELU") for dtype in QUANTIZED),
        *((op, dtype) for op in ("GELU", "HARD_SWISH") for dtype in EIGHT_BIT),
        *((op, dtype) for op in ("RELU_0_TO_1", "RELU_N1_TO_1") for dtype in EIGHT_BIT),
        ("ABS", "int8"),
        ("ABS", "int16"),
        ("ELU", "int8"),
        ("EXP", "int8"),
    ],
)
def test_quantised_function(op, dtype):
    agrees(op, every_value(dtype), steps=1, **scaled(dtype, 5.3, -40))


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_quantised_relu6(dtype):
    agrees("RELU6", every_value(dtype, 16), steps=1)


@pytest.mark.parametrize("op", ["LOG", "RSQRT", "SQRT"])
def test_quantised_function_of_positives(op):
    agrees(op, every_value("int8", 8, -128, lowest=1), steps=1, **scaled("int8", 9, -20))


@pytest.mark.parametrize("dtype", EIGHT_BIT)
@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
def test_8_bit_sigmoid_is_exact(op, dtype):
    agrees(op, every_value(dtype))


@pytest.mark.parametrize(
    ("op", "function"), [("LOGISTIC", lambda x: 1 / (1 + np.exp(-x))), ("TANH", np.tanh)]
)
def test_16_bit_sigmoid_is_the_rounded_function(op, function):
    """LiteRT interpolates a short table here, so it is the less accurate of the two."""
    given = every_value("int16", 16)
    (ours,) = agrees(op, given, steps=3)
    exact = function(given.values * (16 / 65536)) * 32768
    assert np.abs(ours - np.minimum(exact, 32767)).max() <= 0.5


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_quantize_and_dequantize(dtype):
    agrees("QUANTIZE", variable([4, 33]), dtype=dtype, steps=1, **scaled(dtype, 3.1, 9))
    agrees("DEQUANTIZE", every_value(dtype), relative=1e-7)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *((a, b) for a in EIGHT_BIT for b in EIGHT_BIT),
        *(("int16", "int8"), ("int16", "int16"), ("int8", "int16")),
    ],
)
def test_requantize(source, target):
    agrees("QUANTIZE", every_value(source), dtype=target, steps=1, **scaled(target, 6.7, -9))


def test_requantize_between_signs_is_exact():
    agrees("QUANTIZE", every_value("uint8"), dtype="int8", **scaled("int8", offset=3))


def test_dequantize_constants():
    agrees("DEQUANTIZE", constant([3, 5], "float16"), relative=0)
    weights = constant([2, 3, 4], "int8", scale=[0.1, 0.2, 0.3], zero_point=[1, 0, -5], axis=1)
    agrees("DEQUANTIZE", weights, relative=1e-7)


TYPES = ["float32", "int64", "int32", "int16", "uint8", "bool"]


@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_cast(source, target):
    agrees("CAST", fed([0, 1, 2.75, 99.5, 0.25], source), dtype=target)


def test_cast_saturates_floats_alike_on_every_cpu():
    given = fed([-1.9, 1e20, -np.inf, np.nan], "float32")
    (ours,) = run(*one_operator("CAST", given, dtype="int32"))
    assert_close(ours, np.array([-1, 2**31 - 1, -(2**31), 0], np.int32))


@pytest.mark.parametrize(("low", "high", "bits"), [(-3.1, 4.7, 8), (0.5, 6.0, 4), (-6.0, -1.0, 16)])
def test_fake_quant(low, high, bits):
    agrees("FAKE_QUANT", fed(SPREAD, "float32"), min=low, max=high, num_bits=bits)
