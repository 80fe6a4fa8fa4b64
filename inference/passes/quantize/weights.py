"""Turns one float convolution into an 8-bit one, whose input has a scale for each channel.

An input channel c holds bytes q, with real values x = s[c] * (q - z[c]). So

    sum(w * x) + bias = sum((w * s[c]) * (q - z[c])) + bias

and it is w * s[c] that is rounded to int8, with a scale for each output channel. The kernel then
sees an input of scale 1. Rounding moves each weight by some e, and so moves the output by
sum(e * (q - z[c])). The mean of that is known from calibration, and is taken out of the bias.
"""

from typing import NamedTuple

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Quantization, Tensor
from tercel.inference.ops.product import bias_of

_LARGEST_BIAS = 1 << 22  # leaves a depthwise layer's sums exact in float32
_LEAST_SCALE = 1e-30


class Steps(NamedTuple):
    """For each channel, real = scale * (stored - zero)."""

    scales: Array
    zeros: Array  # whole, except in a picture whose mean is not
    means: Array  # of the real values


def quantized_layer(layer: Node, stored: Tensor, steps: Steps) -> Node | None:
    """`layer` on the bytes of its input, or None if its weights are not all finite."""
    depthwise, weights, given = layer.op != "CONV_2D", layer.inputs[1].value, bias_of(layer)
    ohwi = weights.swapaxes(0, 3) if depthwise else weights
    count, depth = len(ohwi), ohwi.shape[3]
    groups = len(steps.scales) // depth

    def by_group(values: Array) -> Array:
        return values.astype(np.float32).reshape(groups, 1, 1, depth)

    def weighted(filters: Array, values: Array) -> Array:
        return np.ravel(np.einsum("gotc,gc->go", filters, by_group(values)[:, 0, 0]))

    limits = np.iinfo(stored.dtype)
    zeros = np.rint(steps.zeros).clip(limits.min, limits.max)
    folded = ohwi.reshape(groups, count // groups, -1, depth) * by_group(steps.scales)
    bias = (0 if given is None else given.value.reshape(-1)) + weighted(folded, zeros - steps.zeros)

    peaks = _peaks(folded.reshape(count, -1), in_pairs=not depthwise)
    scales = np.maximum(np.maximum(peaks / 127, np.abs(bias) / _LARGEST_BIAS), _LEAST_SCALE)
    if not np.isfinite(scales).all():
        return None
    folded /= scales.reshape(groups, -1, 1, 1)
    rounded = _rounded(folded)
    folded -= rounded
    sums = bias / scales + weighted(folded, steps.means / steps.scales)

    result = rounded.astype(np.int8).reshape(ohwi.shape)
    quantization = Quantization(scales.astype(np.float32), np.zeros(count, np.int64), 3 * depthwise)
    inputs = [
        stored,
        Tensor.constant(result.swapaxes(0, 3) if depthwise else result, quantization),
        Tensor.constant(np.rint(sums).astype(np.int32)),
    ]
    options = layer.options | {"zero_points": zeros.astype(np.int64)}
    return Node(layer.op, inputs, layer.outputs, options, layer.index)


def _rounded(filters: Array) -> Array:
    """Rounds [group, output, tap, channel] so that a channel's errors nearly cancel over its taps.

    Neighbouring pixels are alike, so it is the sum of those errors that reaches the output. Where
    that is over half a step, the taps that were nearest to halfway are rounded the other way.
    """
    rounded = np.rint(filters)
    if filters.shape[2] == 1:
        return np.asarray(rounded)
    errors = filters - rounded
    owed = np.rint(errors.sum(axis=2))
    while (places := owed.nonzero())[0].size:
        group, output, channel = places
        signs = np.sign(owed[places])
        taps = (errors[group, output, :, channel] * signs[:, None]).argmax(axis=1)
        rounded[group, output, taps, channel] += signs
        errors[group, output, taps, channel] -= signs
        owed[places] -= signs
    return np.asarray(rounded.clip(-127, 127))


def _peaks(filters: Array, in_pairs: bool) -> Array:
    """The magnitude that becomes 127 in each filter.

    Without VNNI, x86's fastest product adds two neighbours in 16 bits. Counting their sum as a
    weight keeps that exact, and costs a fraction of a bit. All CPUs get the same weights.
    """
    peaks = np.abs(filters).max(axis=1)
    if in_pairs and filters.shape[1] > 1:
        apart = 1 if filters.shape[1] % 2 else 2
        pairs = filters[:, :-1:apart] + filters[:, 1::apart]
        peaks = np.maximum(peaks, np.abs(pairs).max(axis=1))
    return np.asarray(peaks)
