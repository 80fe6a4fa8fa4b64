"""Constants, shapes, and the operators that only rearrange a tensor."""

import numpy as np

from tercel.inference.formats.onnx.emitter import (
    END,
    Emitter,
    axes_in,
    axis_in,
    constant,
    integers,
)
from tercel.inference.formats.onnx.nodes import Ints
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor


@translates("Constant")
def constant_node(
    g: Emitter,
    value_ints: Tensor | None = None,
    *,
    value: Tensor | None = None,
    value_floats: Tensor | None = None,
    value_float: float | None = None,
    value_int: int | None = None,
) -> Tensor:
    given = [tensor for tensor in (value, value_ints, value_floats) if tensor]
    given += [] if value_float is None else [constant(value_float, np.float32)]
    given += [] if value_int is None else [constant(value_int)]
    require(len(given) == 1, f"it has {len(given)} values")
    return given[0]


@translates("ConstantOfShape")
def constant_of_shape(g: Emitter, shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    filler = value or constant(0, np.float32)
    return g.emit("FILL", shape, filler, dtype=filler.dtype)


@translates("Range")
def range_(
    g: Emitter, start: Tensor, limit: Tensor, step: Tensor, *, stash_type: int = 1
) -> Tensor:
    """Steps that lead away from the limit give nothing."""
    rising = g.each("GREATER", step, 0, dtype=bool)
    ends = g.each("MAXIMUM", start, limit), g.each("MINIMUM", start, limit)
    return g.emit("RANGE", start, g.emit("SELECT_V2", rising, *ends, dtype=start.dtype), step)


@translates("Shape")
def shape_of(g: Emitter, x: Tensor, *, start: int = 0, end: int = END) -> Tensor:
    return g.shape(x) if (start, end) == (0, END) else g.slice(g.shape(x), [start], [end], [1])


@translates("Size")
def size(g: Emitter, x: Tensor) -> Tensor:
    return g.emit("REDUCE_PROD", g.shape(x), [0])


@translates("Reshape")
def reshape(g: Emitter, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    """A 0 stands for the input's own extent, unless `allowzero`."""
    require(len(shape.shape) == 1 and shape.dtype == np.int64, "its new shape is not a list")
    if not allowzero and (shape.data is None or not shape.data.all()):
        padded = g.join(g.shape(x), np.zeros(shape.size, np.int64))
        own = g.emit("SLICE", padded, [0], shape.shape)
        shape = g.emit("SELECT_V2", g.each("EQUAL", shape, 0, dtype=bool), own, shape, dtype="i8")
    return g.emit("RESHAPE", x, shape)


@translates("Flatten")
def flatten(g: Emitter, x: Tensor, *, axis: int = 1) -> Tensor:
    rank = len(x.shape)
    cut = rank if axis == rank else axis_in(rank, axis)
    extents = (g.extent(x, axes) for axes in (range(cut), range(cut, rank)))
    products = [g.emit("REDUCE_PROD", some, [0], keep_dims=True) for some in extents]
    return g.emit("RESHAPE", x, g.join(*products))


@translates("Squeeze")
def squeeze(g: Emitter, x: Tensor, axes: Tensor | None = None) -> Tensor:
    units = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    removed = integers(axes, "axes") if axes and axes.size else units
    return g.emit("SQUEEZE", x, squeeze_dims=tuple(removed)) if removed else x


@translates("Unsqueeze")
def unsqueeze(g: Emitter, x: Tensor, axes: Tensor) -> Tensor:
    added = integers(axes, "axes")
    for axis in sorted(axes_in(len(x.shape) + len(added), added)):
        x = g.emit("EXPAND_DIMS", x, axis)
    return x


@translates("Transpose")
def transpose(g: Emitter, x: Tensor, *, perm: Ints = ()) -> Tensor:
    rank = len(x.shape)
    return g.transpose(x, axes_in(rank, perm) or range(rank)[::-1])


@translates("Expand")
def expand(g: Emitter, x: Tensor, shape: Tensor) -> Tensor:
    return g.emit("BROADCAST_TO", x, g.emit("BROADCAST_ARGS", g.shape(x), shape))


@translates("Tile")
def tile(g: Emitter, x: Tensor, repeats: Tensor) -> Tensor:
    return g.emit("TILE", x, repeats)


@translates("DepthToSpace")
def depth_to_space(g: Emitter, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    image = _image(g, x, blocksize, mode)
    if mode == "CRD":
        image = _swap_channel_factors(g, image, [-1, blocksize**2])
    return g.nchw(g.emit("DEPTH_TO_SPACE", image, block_size=blocksize))


@translates("SpaceToDepth")
def space_to_depth(g: Emitter, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    image = g.emit("SPACE_TO_DEPTH", _image(g, x, blocksize, mode), block_size=blocksize)
    return g.nchw(_swap_channel_factors(g, image, [blocksize**2, -1]) if mode == "CRD" else image)


def _image(g: Emitter, x: Tensor, blocksize: int, mode: str) -> Tensor:
    require(mode in ("DCR", "CRD"), f"mode {mode!r} is unknown")
    require(len(x.shape) == 4 and 0 < blocksize < 1 << 16, "its blocks do not fit its input")
    return g.nhwc(x)


def _swap_channel_factors(g: Emitter, image: Tensor, factors: list[int]) -> Tensor:
    """DCR has a pixel's place in its block before its channel, and CRD after."""
    split = g.emit("RESHAPE", image, g.join(g.extent(image, range(3)), factors))
    return g.emit("RESHAPE", g.transpose(split, (0, 1, 2, 4, 3)), g.shape(image))
