"""Elementwise functions on float32 vectors. Errors are a few units in the last place."""

import math
from collections.abc import Callable

import numpy as np

from tercel.inference.kernels.code import Value
from tercel.inference.kernels.simd.portable import ROUNDER

# exp(r) on [-ln 2 / 2, ln 2 / 2] by interpolation at Chebyshev points, highest power first.
_EXP = (
    np.polynomial.Chebyshev.interpolate(np.exp, 5, [-math.log(2) / 2, math.log(2) / 2])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_LN2_HIGH = 0.693359375  # few bits, so that its multiples are exact
# Abramowitz and Stegun 7.1.26: erfc(x) = t * P(t) * exp(-x^2) with t = 1 / (1 + p * x).
_ERFC_P = 0.3275911
_ERFC = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592]


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    result = x.times_plus(coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        result = result.times_plus(x, coefficient)
    return result


def exp(x: Value) -> Value:
    """exp(x) = 2^n * exp(x - n ln 2). It is 0 below -87.7, and stops rising at 88."""
    x = x.at_least(-88.0).at_most(88.0)
    biased = x.times_plus(1 / math.log(2), ROUNDER + 127)  # n + 127 lands in the low bits
    n = biased - (ROUNDER + 127)
    rest = n.times_plus(_LN2_HIGH - math.log(2), n.times_plus(-_LN2_HIGH, x))
    return _polynomial(rest, _EXP) * (biased.view(np.int32) << 23).view(np.float32)


def _abs(x: Value) -> Value:
    return x.code.generic("fabs", x)


def _sqrt(x: Value) -> Value:
    return x.code.generic("sqrt", x)


def _tanh(x: Value) -> Value:
    near_zero = x * _polynomial(x * x, [2 / 15, -1 / 3, 1])  # where the other form cancels
    return (_abs(x) < 0.1).where(near_zero, 1 - 2 / (exp(x + x) + 1))


def _gelu(x: Value) -> Value:
    t = 1 / _abs(x).times_plus(_ERFC_P / math.sqrt(2), 1)
    tail = t * _polynomial(t, [c / 2 for c in _ERFC]) * exp(x * x * -0.5)
    return x * (x < 0).where(tail, 1 - tail)


def _gelu_by_tanh(x: Value) -> Value:
    factor = -2 * math.sqrt(2 / math.pi)  # (1 + tanh u) / 2 = 1 / (1 + exp(-2u))
    return x / (exp(x * (x * x).times_plus(0.044715 * factor, factor)) + 1)


# Each takes the value and the operator's alpha.
UNARY: dict[str, Callable[[Value, Value], Value]] = {
    "ABS": lambda x, _: _abs(x),
    "CLAMP": lambda x, _: x,
    "GELU": lambda x, _: _gelu(x),
    "GELU_TANH": lambda x, _: _gelu_by_tanh(x),
    "HARD_SWISH": lambda x, _: x * x.times_plus(1 / 6, 0.5).at_least(0).at_most(1),
    "LEAKY_RELU": lambda x, alpha: (x < 0).where(x * alpha, x),
    "LOGISTIC": lambda x, _: 1 / (exp(-x) + 1),
    "NEG": lambda x, _: -x,
    "RSQRT": lambda x, _: 1 / _sqrt(x),
    "SCALE": lambda x, alpha: x * alpha,
    "SILU": lambda x, _: x / (exp(-x) + 1),
    "SQRT": lambda x, _: _sqrt(x),
    "SQUARE": lambda x, _: x * x,
    "TANH": lambda x, _: _tanh(x),
}

BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "ADD": lambda a, b: a + b,
    "DIV": lambda a, b: a / b,
    "MAXIMUM": lambda a, b: a.at_least(b),
    "MINIMUM": lambda a, b: a.at_most(b),
    "MUL": lambda a, b: a * b,
    "PRELU": lambda a, b: (a < 0).where(a * b, a),
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) * (a - b),
    "SUB": lambda a, b: a - b,
}
