import numpy as np
import pytest

from tercel.common.errors import InputError
from tests.support.agreement import (
    EIGHT_BIT,
    QUANTIZED,
    agrees,
    constant,
    fed,
    one_operator,
    run,
    scaled,
    variable,
)

SHAPES = [
    ([2, 5, 3, 17], [2, 5, 3, 17]),
    ([2, 5, 3, 17], [17]),
    ([2, 1, 3, 1], [5, 1, 7]),
    ([], [4, 9]),
]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
SIGNED = [[-7], [7], [-6], [0], [13]], [2, -2, 3, -5, 1]


@pytest.mark.parametrize(("left", "right"), SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
def test_plain_arithmetic(op, dtype, left, right):
    agrees(op, variable(left, dtype), variable(right, dtype))


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"])
def test_int64_arithmetic(op):
    agrees(op, fed([2**40, -3, 5], "int64"), fed([[7], [-(2**20)]], "int64"))


@pytest.mark.parametrize(("left", "right"), SHAPES)
@pytest.mark.parametrize("dtype", QUANTIZED)
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_quantised_arithmetic(op, dtype, left, right):
    operands = variable(left, dtype, 7.1, -20), variable(right, dtype, 3.3, 11)
    agrees(op, *operands, steps=1, **scaled(dtype, 9.7, 5))


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("dtype", ["float32", "int32", *QUANTIZED])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_fused_activation(op, dtype, activation):
    operands = variable([9, 33], dtype, 7.1), variable([9, 33], dtype, 9.3)
    steps = int(dtype in QUANTIZED)
    agrees(op, *operands, activation=activation, steps=steps, **scaled(dtype, 19.7, 5))


@pytest.mark.parametrize("dtype", QUANTIZED)
@pytest.mark.parametrize("op", ["MAXIMUM", "MINIMUM"])
def test_quantised_extremes(op, dtype):
    agrees(op, variable([3, 1, 17], dtype), variable([4, 17], dtype))


def test_quantised_squared_difference():
    operands = variable([9, 33], "int8", 4.1), variable([9, 1], "int8", 3.0, -9)
    agrees("SQUARED_DIFFERENCE", *operands, steps=1, **scaled("int8", 11, -128))


@pytest.mark.parametrize("dtype", EIGHT_BIT)
def test_quantised_division(dtype):
    quantization = scaled(dtype, 4.0)
    divisors = fed(quantization["zero_point"] + np.array([40, 77, -90, 127]), dtype, **quantization)
    agrees("DIV", variable([50, 4], dtype), divisors, steps=1, **scaled(dtype, 12.3))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("op", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_division_rounds_as_litert_does(op, dtype):
    agrees(op, *(fed(values, dtype) for values in SIGNED))


@pytest.mark.parametrize(
    ("op", "right"), [("DIV", 0), ("FLOOR_DIV", 0), ("FLOOR_MOD", 0), ("POW", -1)]
)
def test_undefined_integer_result_is_an_error(op, right):
    with pytest.raises(InputError, match="check the values"):
        run(*one_operator(op, fed([4, 5], "int32"), fed([1, right], "int32")))


def test_power_and_angle():
    agrees("POW", fed([[0.5], [2], [3.7]], "float32"), variable([5]))
    agrees("POW", variable([4, 9]), 3)
    agrees("POW", fed([[-2], [3]], "int32"), fed([0, 1, 5], "int32"))
    agrees("ATAN2", variable([4, 9]), variable([4, 9]))


@pytest.mark.parametrize("slopes", [[1, 1, 7], [5, 3, 7], [1]])
@pytest.mark.parametrize("dtype", ["float32", *EIGHT_BIT])
def test_prelu(dtype, slopes):
    alpha = constant(slopes, dtype, **scaled(dtype, 2, 10))
    agrees("PRELU", variable([2, 5, 3, 7], dtype), alpha, steps=1, **scaled(dtype, 7.3, -11))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize("op", COMPARISONS)
def test_comparison(op, dtype):
    agrees(op, fed([[-1], [0], [2]], dtype), fed([-1, 0, 1, 2], dtype))


@pytest.mark.parametrize("dtype", EIGHT_BIT)
@pytest.mark.parametrize("op", COMPARISONS)
def test_quantised_comparison_is_of_real_values(op, dtype):
    agrees(op, variable([60, 1], dtype, 8, 3), variable([60], dtype, 16, -9))


@pytest.mark.parametrize("op", ["LOGICAL_AND", "LOGICAL_OR", "EQUAL", "NOT_EQUAL"])
def test_logic(op):
    agrees(op, fed([[False], [True]], "bool"), fed([False, True], "bool"))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32"])
def test_bits(dtype):
    values = variable([9, 4], dtype, plain=True)
    agrees("BITWISE_XOR", values, values)
    agrees("RIGHT_SHIFT", values, fed([0, 1, 7, 99], dtype))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_add_n(dtype):
    agrees("ADD_N", *[variable([3, 5], dtype)] * 4)


@pytest.mark.parametrize("dtype", ["float32", "int64", "int32", "bool", *QUANTIZED])
def test_select(dtype):
    square = variable([4, 4], dtype)
    for condition in ([4, 4], [4], []):
        agrees("SELECT", variable(condition, "bool"), square, square)
        agrees("SELECT_V2", variable(condition, "bool"), square, square)
    agrees("SELECT_V2", variable([3, 1, 4], "bool"), variable([], dtype), square)
