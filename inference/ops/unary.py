"""Operators that map each element of one tensor alone: activations, functions and conversions.

On quantised values a function is evaluated in float64, so every CPU rounds it to the same table.
"""

import math
from collections.abc import Callable, Collection

import numpy as np

from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.graph import Node, Shape, Tensor
from tercel.inference.ops.checks import (
    BOOL,
    FLOAT,
    NUMBERS,
    QUANTIZED,
    is_quantized,
    require_kind,
    require_one_scale,
)
from tercel.inference.ops.registry import operator

ELEMENTWISE_UNARY = {"CAST", "DEQUANTIZE", "QUANTIZE"}

Function = Callable[[Array, Node], Array]


def every_value(tensor: Tensor) -> Array:
    """All that an 8-bit or 16-bit tensor can store, in order of bit pattern."""
    size = tensor.dtype.itemsize
    return np.arange(1 << 8 * size, dtype=f"u{size}").view(tensor.dtype)


def _unary(
    name: str,
    function: Function,
    kinds: Collection[str] = (FLOAT, QUANTIZED),
    onnx_only: bool = False,
) -> None:
    def shape_rule(node: Node) -> Shape:
        require_kind(node, kinds, node.inputs[0], node.output)
        return node.inputs[0].shape

    def twin(node: Node, values: Array) -> Array:
        source, output = node.inputs[0], node.output
        if not is_quantized(source):
            return function(values, node)
        tabulate = values.size > 1 << 8 * values.itemsize
        stored = every_value(source) if tabulate else values
        real = arithmetic.dequantize_exactly(stored, source)
        results = arithmetic.store(function(real, node) / output.scale, output)
        return results[values.view(f"u{values.itemsize}")] if tabulate else results

    operator(name, shape_rule, onnx_only=onnx_only)(twin)
    ELEMENTWISE_UNARY.add(name)


def _normal_cdf(x: Array) -> Array:
    """Within 1e-7, by formula 7.1.26 of Abramowitz and Stegun. NumPy has no `erf`."""
    z = np.abs(x) / math.sqrt(2)
    t = 1 / (1 + 0.3275911 * z)
    series = 0.254829592 + t * (
        -0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))
    )
    tail = 0.5 * t * series * np.exp(-z * z)
    return np.where(x < 0, tail, 1 - tail)


def _gelu(x: Array, node: Node) -> Array:
    if node.options.get("approximate"):
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        return np.asarray(0.5 * x * (1 + np.tanh(inner)))
    return np.asarray(x * _normal_cdf(x))


_unary("ABS", lambda x, _: np.abs(x), NUMBERS)
_unary("CEIL", lambda x, _: np.ceil(x))
_unary("COS", lambda x, _: np.cos(x))
_unary("ELU", lambda x, _: np.where(x < 0, np.expm1(x), x))
_unary("ERF", lambda x, _: 2 * _normal_cdf(x * np.sqrt(2)) - 1, onnx_only=True)
_unary("EXP", lambda x, _: np.exp(x))
_unary("FLOOR", lambda x, _: np.floor(x))
_unary("GELU", _gelu)
_unary("HARD_SWISH", lambda x, _: x * np.clip(x + 3, 0, 6) / 6)
_unary("LEAKY_RELU", lambda x, node: np.where(x > 0, x, x * node.options["alpha"]))
_unary("LOG", lambda x, _: np.log(x))
_unary("LOGICAL_NOT", lambda x, _: np.logical_not(x), [BOOL])
_unary("LOGISTIC", lambda x, _: 1 / (1 + np.exp(-x)))
_unary("NEG", lambda x, _: -x, NUMBERS)
_unary("RELU", lambda x, _: np.maximum(x, 0), NUMBERS)
_unary("RELU6", lambda x, _: np.clip(x, 0, 6))
_unary("RELU_0_TO_1", lambda x, _: np.clip(x, 0, 1))
_unary("RELU_N1_TO_1", lambda x, _: np.clip(x, -1, 1))
_unary("ROUND", lambda x, _: np.rint(x))
_unary("RSQRT", lambda x, _: 1 / np.sqrt(x))
_unary("SIGN", lambda x, _: np.sign(x), NUMBERS)
_unary("SIN", lambda x, _: np.sin(x))
_unary("SOFTPLUS", lambda x, _: np.logaddexp(x, 0), onnx_only=True)
_unary("SQRT", lambda x, _: np.sqrt(x))
_unary("SQUARE", lambda x, _: x * x, NUMBERS)
_unary("TANH", lambda x, _: np.tanh(x))


def _quantize_shape(node: Node) -> Shape:
    source, output = node.inputs[0], node.output
    node.require(source.quantization or source.dtype == np.float32, "its input has no scale")
    node.require(output.quantization, "its output has no scale")
    if source.dtype.itemsize > 4 or output.dtype.itemsize > 4:
        raise node.error(f"it cannot turn {source.dtype} into {output.dtype}")
    require_one_scale(node, source)
    return source.shape


@operator("QUANTIZE", _quantize_shape)
def quantize(node: Node, values: Array) -> Array:
    source, output = node.inputs[0], node.output
    if source.quantization is None:
        return arithmetic.quantize(values, output)
    centred = values.astype(np.int64) - source.zero_point
    return arithmetic.requantize(centred, source.scale / output.scale, output)


def _dequantize_shape(node: Node) -> Shape:
    source = node.inputs[0]
    node.require(source.quantization or source.dtype == np.float16, "its input has no scale")
    require_kind(node, [FLOAT], node.output)
    return source.shape


@operator("DEQUANTIZE", _dequantize_shape)
def dequantize(node: Node, stored: Array) -> Array:
    return arithmetic.dequantize(stored, node.inputs[0])


@operator("CAST", lambda node: node.inputs[0].shape)
def cast(node: Node, values: Array) -> Array:
    """Scales are ignored. Floats saturate, since CPUs differ on those that are out of range."""
    dtype = node.output.dtype
    if values.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        highest = np.nextafter(float(limits.max + 1), 0)
        values = np.clip(np.nan_to_num(values.astype(np.float64)), float(limits.min), highest)
    return values.astype(dtype, copy=False)


def _fake_quant_shape(node: Node) -> Shape:
    options = node.options
    require_kind(node, [FLOAT], node.inputs[0], node.output)
    node.require(2 <= options["num_bits"] <= 16, f"it has {options['num_bits']} bits")
    node.require(0 < options["max"] - options["min"] < math.inf, "its range is empty")
    return node.inputs[0].shape


@operator("FAKE_QUANT", _fake_quant_shape)
def fake_quant(node: Node, real: Array) -> Array:
    """Round to a grid over the range, shifted so that 0 lies on it."""
    options = node.options
    steps = np.float32((1 << options["num_bits"]) - 1 - options["narrow_range"])
    scale = (np.float32(options["max"]) - np.float32(options["min"])) / steps
    zero = np.float32(np.clip(arithmetic.round_half_away(-options["min"] / scale), 0, steps))
    low, high = -zero * scale, (steps - zero) * scale
    levels = arithmetic.round_half_away((np.clip(real, low, high) - low) * (1 / scale))
    return np.asarray(levels * scale + low)
