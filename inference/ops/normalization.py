"""Operators that normalise along the last axis."""

import math

import numpy as np

from tercel.common.types import Array
from tercel.inference import arithmetic
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    QUANTIZED,
    checked_activation,
    is_quantized,
    require_kind,
    require_rank,
)
from tercel.inference.ops.registry import operator


def _rows_shape(node: Node) -> Shape:
    source = node.inputs[0]
    require_kind(node, [FLOAT, QUANTIZED], source, node.output)
    require_rank(node, source, 1)
    node.require(source.shape[-1], "its last axis is empty")
    node.require(checked_activation(node) == "NONE", "it cannot have an activation")
    return source.shape


def _real(node: Node, values: Array) -> Array:
    source = node.inputs[0]
    return arithmetic.dequantize_exactly(values, source) if is_quantized(source) else values


def _stored(node: Node, real: Array) -> Array:
    output = node.output
    return arithmetic.store(real / output.scale, output) if is_quantized(output) else real


def _softmax_shape(node: Node) -> Shape:
    node.require(0 <= node.options["beta"] < math.inf, f"its beta is {node.options['beta']}")
    return _rows_shape(node)


def softmax_table(node: Node) -> Array:
    """2^30 times the exponential of an 8-bit value, by its distance below the row's largest."""
    exponents = -node.options["beta"] * node.inputs[0].scale * np.arange(256)
    return np.asarray(np.rint(2.0**30 * np.exp(exponents)), np.int32)


@operator("SOFTMAX", _softmax_shape)
def softmax(node: Node, values: Array) -> Array:
    if values.itemsize == 1:
        powers = softmax_table(node)[values.max(-1, keepdims=True).astype(np.int16) - values]
        sums = powers.sum(-1, np.int64, keepdims=True).astype(np.float32)
        factors = arithmetic.multiplier(1 / node.output.scale) / sums
        return arithmetic.store(powers.astype(np.float32) * factors, node.output)
    real = _real(node, values)
    powers = np.exp((real - real.max(-1, keepdims=True)) * node.options["beta"])
    return _stored(node, powers / powers.sum(-1, keepdims=True))


@operator("LOG_SOFTMAX", _rows_shape)
def log_softmax(node: Node, values: Array) -> Array:
    real = _real(node, values)
    shifted = real - real.max(-1, keepdims=True)
    # The largest gives exactly 1. It stays out of the sum, which would lose the others beside it.
    others = np.exp(shifted)
    np.put_along_axis(others, shifted.argmax(-1, keepdims=True), 0, -1)
    return _stored(node, shifted - np.log1p(others.sum(-1, keepdims=True)))


@operator("L2_NORMALIZATION", _rows_shape)
def l2_normalization(node: Node, values: Array) -> Array:
    real = _real(node, values)
    lengths = np.sqrt(np.square(real).sum(-1, keepdims=True))
    return _stored(node, real / np.maximum(lengths, 1e-6))


def _local_response_shape(node: Node) -> Shape:
    require_kind(node, [FLOAT], node.inputs[0])
    node.require(node.options["radius"] >= 0, "its radius is negative")
    return _rows_shape(node)


@operator("LOCAL_RESPONSE_NORMALIZATION", _local_response_shape)
def local_response_normalization(node: Node, real: Array) -> Array:
    options, channels = node.options, np.arange(real.shape[-1])
    totals = np.insert(np.square(real, dtype=np.float64).cumsum(-1), 0, 0, axis=-1)
    first = np.maximum(channels - options["radius"], 0)
    stop = np.minimum(channels + options["radius"] + 1, len(channels))
    energy = totals[..., stop] - totals[..., first]
    return np.asarray(real * (options["bias"] + options["alpha"] * energy) ** -options["beta"])
