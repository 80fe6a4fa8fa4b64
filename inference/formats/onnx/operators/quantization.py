"""Quantising and dequantising, and products of plain integers.

These keep ONNX's meaning node by node. `integer_layers` then moves whole layers onto integers.
"""

import numpy as np

from tercel.inference.formats.onnx.emitter import TO_NHWC, Emitter, axis_in, constant
from tercel.inference.formats.onnx.nodes import Ints
from tercel.inference.formats.onnx.operators.elementwise import floats
from tercel.inference.formats.onnx.operators.matrices import einsum
from tercel.inference.formats.onnx.operators.windows import (
    as_filters,
    as_image,
    convolution_options,
)
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.tensors import FLOAT32, DType, stored_type
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Quantization, Tensor


def _zero_point(given: Tensor | None, scale: Tensor, dtype: DType) -> Tensor:
    floats(scale)
    zero = given or constant(np.zeros(scale.shape), dtype)
    fits = zero.dtype.kind in "iu" and zero.size == scale.size
    require(fits and zero.dtype.itemsize <= 4, "its zero points do not fit its scales")
    return zero


def _as_int8(scale: Tensor, zero: Tensor, axis: int = 0) -> Quantization | None:
    """The same steps for int8, if they are constant and of 8 bits. Layers mix no types."""
    if scale.data is None or zero.data is None or zero.dtype.itemsize > 1 or not scale.size:
        return None
    if not ((scale.data > 0) & (scale.data < np.inf)).all():
        return None
    zero_points = zero.data.reshape(-1).astype(np.int64) - 128 * (zero.dtype == np.uint8)
    return Quantization(scale.data.reshape(-1), zero_points, axis)


def _spread(g: Emitter, x: Tensor, values: Tensor, axis: int, block_size: int) -> Tensor:
    """Scales or zero points as floats that broadcast against `x`."""
    values = g.cast(values, FLOAT32)
    if values.size == 1 and not block_size:
        return g.emit("RESHAPE", values, [])
    axis = axis_in(len(x.shape), axis)
    if block_size:
        blocks = g.each("FLOOR_DIV", g.emit("RANGE", 0, g.extent(x, axis), 1), block_size)
        return g.emit("GATHER", values, blocks, axis=axis, batch_dims=0)
    require(values.shape == (x.shape[axis],), f"it has {values.size} scales on axis {axis}")
    return g.emit("RESHAPE", values, [values.size] + [1] * (len(x.shape) - 1 - axis))


@translates("QuantizeLinear")
def quantize(
    g: Emitter,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    zero = _zero_point(zero_point, scale, stored_type(output_dtype or 2))
    x = g.cast(x, FLOAT32)
    if scale.size == 1 and x.data is None and (steps := _as_int8(scale, zero)):
        rounded = g.each("QUANTIZE", x, dtype=np.int8, quantization=steps)
        own = Quantization.per_tensor(rounded.scale, zero.value.item())
        plain = g.each("CAST", g.each("QUANTIZE", rounded, dtype=zero.dtype, quantization=own))
        g.rounded[plain] = rounded
        return plain
    scales, zeros = (_spread(g, x, values, axis, block_size) for values in (scale, zero))
    return g.cast(g.each("ADD", g.each("ROUND", g.each("DIV", x, scales)), zeros), zero.dtype)


@translates("DequantizeLinear")
def dequantize(
    g: Emitter,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    zero = _zero_point(zero_point, scale, x.dtype)
    require(zero.dtype == x.dtype, f"it mixes {x.type_name} with {zero.type_name}")
    along = axis_in(len(x.shape), axis) if scale.size > 1 else 0
    steps = None if block_size else _as_int8(scale, zero, along)
    if steps and scale.size == 1 and x.data is None:
        rounded = g.rounded.get(x)
        if not rounded or (rounded.scale, rounded.zero_point) != (
            *steps.scales,
            *steps.zero_points,
        ):
            own = Quantization.per_tensor(steps.scales[0], zero.value.item())
            scaled = g.each("CAST", x, quantization=own)
            rounded = g.each("QUANTIZE", scaled, dtype=np.int8, quantization=steps)
        return g.each("DEQUANTIZE", rounded, dtype=FLOAT32)
    scales, zeros = (_spread(g, x, values, axis, block_size) for values in (scale, zero))
    real = g.each("MUL", g.each("SUB", g.cast(x, FLOAT32), zeros), scales)
    if steps and x.data is not None:
        signed = np.asarray(x.data ^ 128).view(np.int8) if x.dtype == np.uint8 else x.data
        g.stored[real] = Tensor.constant(signed, steps)
    return real


@translates("DynamicQuantizeLinear")
def quantize_dynamically(g: Emitter, x: Tensor) -> list[Tensor]:
    """To uint8, over the tensor's own range, zero included."""
    floats(x)
    source = g.images.get(x, x)
    axes = range(len(x.shape))
    low = g.each("MINIMUM", g.emit("REDUCE_MIN", source, axes), 0)
    span = g.each("SUB", g.each("RELU", g.emit("REDUCE_MAX", source, axes)), low)
    is_empty = g.each("EQUAL", span, 0, dtype=bool)
    scale = g.each("SELECT_V2", is_empty, 1, g.each("DIV", span, 255), dtype=FLOAT32)
    zero = g.cast(g.each("ROUND", g.each("DIV", g.each("NEG", low), scale)), np.uint8)
    return [quantize(g, x, scale, zero), scale, zero]


def _centred(g: Emitter, x: Tensor, zero: Tensor | None, trailing_axes: int) -> Tensor:
    """`x` less its zero point, or less one for each index of the axis before the trailing ones."""
    require(x.dtype.kind in "iu" and x.dtype.itemsize == 1, f"it takes bytes, not {x.type_name}")
    if zero is None:
        return g.cast(x, np.int32)
    if len(zero.shape) == 1:
        zero = g.emit("RESHAPE", zero, [zero.size] + [1] * trailing_axes if zero.size > 1 else [])
    return g.each("SUB", g.cast(x, np.int32), g.cast(zero, np.int32))


@translates("MatMulInteger")
def integer_matmul(
    g: Emitter,
    left: Tensor,
    right: Tensor,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
) -> Tensor:
    operands = _centred(g, left, left_zero, 1), _centred(g, right, right_zero, 0)
    return einsum(g, *operands, equation="...ij,...jk->...ik")


@translates("ConvInteger")
def integer_convolution(
    g: Emitter,
    x: Tensor,
    weights: Tensor,
    input_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    image, restore = as_image(g, _centred(g, x, input_zero, 0))
    centred = _centred(g, weights, weight_zero, len(weights.shape) - 1)
    oihw = as_filters(g, x, centred, kernel_shape)
    require(x.shape[1] == group * oihw.shape[1], f"its input does not have {group} groups")
    options = convolution_options(g, x, weights.shape[2:], auto_pad, dilations, pads, strides)
    return restore(g.emit("INTEGER_CONV_2D", image, g.transpose(oihw, TO_NHWC), **options))
