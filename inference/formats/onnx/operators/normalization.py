"""Normalisation layers, spelled out in reductions and arithmetic."""

from collections.abc import Sequence

from tercel.inference.formats.onnx.emitter import Emitter, axis_in
from tercel.inference.formats.onnx.operators.elementwise import floats
from tercel.inference.formats.onnx.operators.reductions import reduced
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor


def _by_channel(g: Emitter, x: Tensor, values: Tensor) -> Tensor:
    """A value for each channel, shaped to broadcast against `x`."""
    fits = len(x.shape) >= 2 and values.shape == x.shape[1:2]
    require(fits, f"{list(values.shape)} is not a value for each channel of {list(x.shape)}")
    return g.emit("RESHAPE", values, [values.size] + [1] * (len(x.shape) - 2))


def _scaled_and_shifted(g: Emitter, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return g.each("ADD", g.each("MUL", x, _by_channel(g, x, scale)), _by_channel(g, x, bias))


def _inverse_root_mean_square(g: Emitter, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    floats(x)
    return g.each("RSQRT", g.each("ADD", reduced(g, "MEAN", g.each("SQUARE", x), axes), epsilon))


def _standardized(g: Emitter, x: Tensor, axes: Sequence[int], epsilon: float) -> list[Tensor]:
    """The result, the mean, and the inverse of the deviation."""
    mean = reduced(g, "MEAN", x, axes)
    centred = g.each("SUB", x, mean)
    inverse = _inverse_root_mean_square(g, centred, axes, epsilon)
    return [g.each("MUL", centred, inverse), mean, inverse]


@translates("BatchNormalization")
def batch_normalization(
    g: Emitter,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    require(not training_mode, "it is in training mode")
    floats(variance)
    factor = g.each("DIV", scale, g.each("SQRT", g.each("ADD", variance, epsilon)))
    return _scaled_and_shifted(g, x, factor, g.each("SUB", bias, g.each("MUL", mean, factor)))


@translates("InstanceNormalization")
def instance_normalization(
    g: Emitter, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    standard, *_ = _standardized(g, x, range(2, len(x.shape)), epsilon)
    return _scaled_and_shifted(g, standard, scale, bias)


@translates("GroupNormalization")
def group_normalization(
    g: Emitter,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    fits = len(x.shape) >= 2 and num_groups > 0 and x.shape[1] % num_groups == 0
    require(fits, f"{list(x.shape)} does not divide into {num_groups} groups")
    groups = g.emit("RESHAPE", x, g.join(g.extent(x, [0]), [num_groups, -1]))
    standard, *_ = _standardized(g, groups, [2], epsilon)
    if g.opset < 21:  # the scale and bias are by group
        return g.emit("RESHAPE", _scaled_and_shifted(g, standard, scale, bias), g.shape(x))
    return _scaled_and_shifted(g, g.emit("RESHAPE", standard, g.shape(x)), scale, bias)


def _from_axis(x: Tensor, axis: int) -> range:
    return range(axis_in(len(x.shape), axis), len(x.shape))


@translates("LayerNormalization")
def layer_normalization(
    g: Emitter,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    standard, *statistics = _standardized(g, x, _from_axis(x, axis), epsilon)
    scaled = g.each("MUL", standard, scale)
    return [g.each("ADD", scaled, bias) if bias else scaled, *statistics]


@translates("RMSNormalization")
def rms_normalization(
    g: Emitter,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    inverse = _inverse_root_mean_square(g, x, _from_axis(x, axis), epsilon)
    return g.each("MUL", g.each("MUL", x, inverse), scale)
