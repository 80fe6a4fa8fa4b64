"""The quantised arithmetic that twins and kernels share, so that both give the same bits.

Rescaling is one float32 multiplication, a clamp, and rounding half to even.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tercel.common.types import Array
from tercel.inference.graph import Tensor

ACTIVATION_BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU6": (0.0, 6.0),
}

# SiLU(x) = max(x, 0) - t * sigmoid(-t), with t = |x|. Up to the end given here, the fourth power of
# this polynomial (highest power first) stands for the sigmoid, with an error in SiLU under 4e-4.
QUICK_SILU_END = 10.0
QUICK_SILU = (2.719472e-5, -7.535459e-4, 7.328707e-3, -2.2101714e-2, -0.1066545, 0.8420531)


def round_half_away(values: ArrayLike) -> Array:
    wide = np.asarray(values, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


def stored_bounds(tensor: Tensor, activation: str = "NONE") -> tuple[int, int]:
    """The lowest and highest stored value that a fused activation leaves."""
    limits = np.iinfo(tensor.dtype)
    with np.errstate(over="ignore"):
        steps = np.array(ACTIVATION_BOUNDS[activation], np.float32) / np.float32(tensor.scale)
    low, high = np.clip(round_half_away(steps) + tensor.zero_point, limits.min, limits.max)
    return int(low), int(high)


def multiplier(ratio: ArrayLike) -> Array:
    """A ratio of scales, formed in float64, as the finite float32 that rescaling multiplies by."""
    return np.asarray(np.minimum(ratio, 2.0**64), np.float32)


def store(steps: Array, tensor: Tensor, activation: str = "NONE") -> Array:
    """Round values that are in units of the tensor's scale. NaN becomes the lowest value."""
    low, high = stored_bounds(tensor, activation)
    zero = tensor.zero_point
    clamped = np.fmin(np.fmax(steps, low - zero), high - zero)
    return np.asarray(np.rint(clamped) + zero).astype(tensor.dtype)


def requantize(sums: Array, ratio: ArrayLike, tensor: Tensor, activation: str = "NONE") -> Array:
    """Exact integer `sums`, held in any type, rescaled by `ratio` into `tensor`."""
    return store(sums.astype(np.float32) * multiplier(ratio), tensor, activation)


def quantize(real: Array, tensor: Tensor) -> Array:
    return store(real.astype(np.float32, copy=False) / np.float32(tensor.scale), tensor)


def as_stored(values: Array, tensor: Tensor) -> Array:
    """As `quantize`, for a tensor that may have no scale."""
    if tensor.scale:
        return quantize(values, tensor)
    if tensor.dtype.kind in "iu":
        limits = np.iinfo(tensor.dtype)
        if values.dtype.kind in "fb":  # the highest int64 is not a float
            highest = np.nextafter(float(limits.max + 1), 0)
            values = np.clip(np.rint(values, dtype=np.float64), limits.min, highest)
        else:
            values = np.clip(values, limits.min, limits.max)
    return np.array(values, tensor.dtype)


def dequantize(stored: Array, tensor: Tensor) -> Array:
    """Real values as float32. A tensor that is not quantised is only converted."""
    quantization = tensor.quantization
    if quantization is None:
        return stored.astype(np.float32, copy=False)
    shape = [1] * stored.ndim
    if quantization.scales.size > 1:
        shape[quantization.axis] = -1
    centred = stored.astype(np.float32) - quantization.zero_points.astype(np.float32).reshape(shape)
    return np.asarray(centred * quantization.scales.reshape(shape))


def dequantize_exactly(stored: Array, tensor: Tensor) -> Array:
    """Real values as float64, which is exact for one scale and up to 16 bits."""
    return (stored.astype(np.float64) - tensor.zero_point) * tensor.scale


def activate(real: Array, activation: str) -> Array:
    """Apply a fused activation to values that are not quantised."""
    if activation == "NONE":
        return real
    low, high = ACTIVATION_BOUNDS[activation]
    raised = np.maximum(real, real.dtype.type(low))
    return np.asarray(raised if high == math.inf else np.minimum(raised, real.dtype.type(high)))


def quantize_rows(real: Array) -> tuple[Array, Array, Array]:
    """Dynamic-range quantisation of each row of a matrix over its own range, zero included.

    Returns the uint8 rows, and each row's float32 scale and zero point as columns.
    """
    low = real.min(axis=1, keepdims=True, initial=0)
    high = real.max(axis=1, keepdims=True, initial=0)
    scale = np.maximum((high - low) / np.float32(255), np.float32(1e-30))
    inverse = np.float32(1) / scale
    zero_point = np.rint(-low * inverse)
    stored = np.fmin(np.fmax(np.rint(real * inverse) + zero_point, 0), 255)
    return stored.astype(np.uint8), scale, zero_point
