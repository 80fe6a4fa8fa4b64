"""Operators that read, write or list positions. A negative index counts from the end."""

import numpy as np

from tercel.inference.formats.onnx.emitter import Emitter, axis_in, constant
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor

# How many there are in an example of a list that depends on data. One would pass for a unit axis.
_EXAMPLE_COUNT = 2


def _from_the_front(g: Emitter, indices: Tensor, extents: Tensor) -> Tensor:
    require(indices.dtype.kind == "i", f"its indices are {indices.type_name}")
    if indices.data is not None and indices.data.min(initial=0) >= 0:
        return indices
    return g.emit("WRAP_INDICES", indices, extents)


@translates("Gather")
def gather(g: Emitter, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_in(len(x.shape), axis)
    indices = _from_the_front(g, indices, g.extent(x, axis))
    return g.emit("GATHER", x, indices, axis=axis, batch_dims=0)


@translates("GatherElements")
def gather_elements(g: Emitter, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return g.emit("GATHER_ELEMENTS", x, indices, axis=axis)


@translates("GatherND")
def gather_nd(g: Emitter, x: Tensor, coordinates: Tensor, *, batch_dims: int = 0) -> Tensor:
    fits = 0 <= batch_dims < len(coordinates.shape)
    fits = fits and batch_dims + coordinates.shape[-1] <= len(x.shape)
    require(fits, f"coordinates {list(coordinates.shape)} do not fit {list(x.shape)}")
    axes = range(batch_dims, batch_dims + coordinates.shape[-1])
    columns = [g.cast(_from_the_front(g, coordinates, g.extent(x, axes)), np.int64)]
    rank = len(coordinates.shape)
    for axis in reversed(range(batch_dims)):  # each row gains its own place along these axes
        places = g.emit("RANGE", 0, g.extent(x, axis), 1)
        column = g.emit("RESHAPE", places, [-1] + [1] * (rank - 1 - axis))
        rows = g.join(g.extent(coordinates, range(rank - 1)), [1])
        columns.insert(0, g.emit("BROADCAST_TO", column, rows))
    whole = g.emit("CONCATENATION", *columns, axis=-1) if batch_dims else columns[0]
    return g.emit("GATHER_ND", x, whole)


@translates("ScatterElements")
def scatter_elements(
    g: Emitter,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Tensor:
    return g.emit("SCATTER_ELEMENTS", x, indices, updates, axis=axis, reduction=reduction)


@translates("ScatterND")
def scatter_nd(
    g: Emitter, x: Tensor, coordinates: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    return g.emit("SCATTER_SLICES", x, coordinates, updates, reduction=reduction)


@translates("NonZero")
def non_zero(g: Emitter, x: Tensor) -> Tensor:
    return g.transpose(g.emit_data_shaped("WHERE", [x], (_EXAMPLE_COUNT, len(x.shape))), (1, 0))


@translates("NonMaxSuppression")
def non_max_suppression(
    g: Emitter,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou: Tensor | None = None,
    score: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    settings = [most or constant(0), iou or constant(0, "f4"), score or constant(-np.inf, "f4")]
    inputs, example = [boxes, scores, *settings], (_EXAMPLE_COUNT, 3)
    return g.emit_data_shaped("BATCHED_NMS", inputs, example, centres=bool(center_point_box))


@translates("OneHot")
def one_hot(
    g: Emitter, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1
) -> Tensor:
    require(values.shape == (2,) and depth.size == 1, "it needs one depth and two values")
    depth = g.emit("RESHAPE", g.cast(depth, np.int64), [])
    off, on = g.emit_several("UNPACK", [values], [values.dtype] * 2, axis=0)
    indices = _from_the_front(g, g.cast(indices, np.int64), depth)
    return g.emit("ONE_HOT", indices, depth, on, off, dtype=values.dtype, axis=axis)


@translates("Trilu")
def triangle(g: Emitter, x: Tensor, diagonal: Tensor | None = None, *, upper: int = 1) -> Tensor:
    rank = len(x.shape)
    rows, columns = (g.emit("RANGE", 0, g.extent(x, axis_in(rank, i)), 1) for i in (-2, -1))
    above = g.emit("SUB", columns, g.emit("EXPAND_DIMS", rows, 1))
    kept = g.each("GREATER_EQUAL" if upper else "LESS_EQUAL", above, diagonal or 0, dtype=bool)
    return g.each("SELECT_V2", kept, x, 0, dtype=x.dtype)
