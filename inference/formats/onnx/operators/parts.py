"""Joining, splitting, slicing and padding. An image stays NHWC through each of them."""

import numpy as np

from tercel.inference.formats.onnx.emitter import (
    END,
    TO_NCHW,
    Emitter,
    axes_in,
    axis_in,
    constant,
    integers,
    scalar,
)
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor
from tercel.inference.limits import check_memory


@translates("Concat")
def concat(g: Emitter, *parts: Tensor, axis: int) -> Tensor:
    require(parts, "it has no input")
    axis = axis_in(len(parts[0].shape), axis)
    if any(part in g.images for part in parts) and all(len(part.shape) == 4 for part in parts):
        return g.nchw(g.emit("CONCATENATION", *map(g.nhwc, parts), axis=TO_NCHW[axis]))
    return g.emit("CONCATENATION", *parts, axis=axis)


@translates("Split")
def split_node(
    g: Emitter, x: Tensor, split: Tensor | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Tensor]:
    """Without sizes the parts are equal, but for a last one that may be smaller."""
    axis, count = axis_in(len(x.shape), axis), g.output_count
    require(count and num_outputs in (0, count), f"it has {count} outputs")
    if split is None:
        size = g.each("FLOOR_DIV", g.each("ADD", g.extent(x, [axis]), count - 1), count)
        split = g.join(g.emit("TILE", size, [count - 1]), [-1])
    if x not in g.images:
        return g.emit_several("SPLIT_V", [x, split, axis], [x.dtype] * count)
    parts = g.emit_several("SPLIT_V", [g.nhwc(x), split, TO_NCHW[axis]], [x.dtype] * count)
    return [g.nchw(part) for part in parts]


def _stored_axes(g: Emitter, x: Tensor, axes: Tensor | None, count: int) -> list[int]:
    """Where the given axes, or else the first `count`, are in the tensor or the image behind it."""
    given = axes_in(len(x.shape), integers(axes, "axes") if axes else range(count))
    return [TO_NCHW[axis] for axis in given] if x in g.images else given


@translates("Slice")
def slice_node(
    g: Emitter,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    rank, along = len(x.shape), _stored_axes(g, x, axes, starts.size)
    limits = [
        g.spread(values, along, rank, default)
        for values, default in ((starts, 0), (ends, END), (steps or constant([1] * len(along)), 1))
    ]
    return g.nchw(g.slice(g.nhwc(x), *limits)) if x in g.images else g.slice(x, *limits)


@translates("Pad")
def pad(
    g: Emitter,
    x: Tensor,
    pads: Tensor,
    filler: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    """`pads` lists what comes before each axis, and then what comes after each."""
    rank, along = len(x.shape), _stored_axes(g, x, axes, len(x.shape))
    places = [2 * axis + side for side in (0, 1) for axis in along]
    margins = g.emit("RESHAPE", g.spread(pads, places, 2 * rank, 0), [rank, 2])
    result = g.images.get(x, x)
    cropped = np.zeros((rank, 2), np.int64)
    if margins.data is not None:  # a negative one crops
        cropped, margins = -margins.data.clip(-END, 0), constant(margins.data.clip(min=0))

    def crop(whole: Tensor) -> Tensor:
        ends = np.where(cropped[:, 1], -cropped[:, 1], END)
        return g.slice(whole, cropped[:, 0], ends, [1] * rank) if cropped.any() else whole

    if mode != "constant":
        result = _pad_from_itself(g, crop(result), margins, mode)
    elif filler is None or scalar(filler) == 0:
        result = crop(g.emit("PAD", result, margins))
    else:
        result = crop(g.emit("PADV2", result, margins, filler))
    return g.nchw(result) if x in g.images else result


def _pad_from_itself(g: Emitter, x: Tensor, margins: Tensor, mode: str) -> Tensor:
    if mode == "reflect":
        return g.emit("MIRROR_PAD", x, margins, mode="REFLECT")
    require(mode in ("edge", "wrap"), f"mode {mode!r} is unknown")
    flat = integers(margins, "padding")
    for axis, (before, after) in enumerate(zip(flat[::2], flat[1::2], strict=True)):
        check_memory(before + after, "its padding")
        if before or after:
            extent = g.extent(x, axis)
            places = g.emit("RANGE", -before, g.each("ADD", extent, after), 1)
            if mode == "wrap":
                places = g.each("FLOOR_MOD", places, extent)
            else:
                places = g.each("MINIMUM", g.each("RELU", places), g.each("SUB", extent, 1))
            x = g.emit("GATHER", x, places, axis=axis, batch_dims=0)
    return x
