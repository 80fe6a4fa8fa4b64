"""Resize and GridSample."""

import numpy as np

from tercel.inference.formats.onnx.emitter import TO_NHWC, Emitter, axes_in, constant
from tercel.inference.formats.onnx.nodes import Ints
from tercel.inference.formats.onnx.operators.elementwise import floats
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor

_HALF_PIXEL = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")


@translates("Resize")
def resize(
    g: Emitter,
    x: Tensor,
    _region: Tensor | None = None,  # only for tf_crop_and_resize, like `extrapolation_value`
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    rank, coordinates = len(x.shape), coordinate_transformation_mode
    along = axes_in(rank, axes or range(rank))
    given = [tensor for tensor in (scales, sizes) if tensor and tensor.size]
    require([t.shape for t in given] == [(len(along),)], "it needs a scale or a size for each axis")
    extents = g.cast(g.extent(x, along), np.float32)
    by_scale = given[0] is scales
    if by_scale:
        factors = given[0]
        sizes = g.cast(g.each("FLOOR", g.each("MUL", extents, factors)), np.int64)
    else:
        sizes = g.cast(given[0], np.int64)
        factors = g.each("DIV", g.cast(sizes, np.float32), extents)
        if keep_aspect_ratio_policy != "stretch":
            pick = {"not_larger": "REDUCE_MIN", "not_smaller": "REDUCE_MAX"}
            require(keep_aspect_ratio_policy in pick, "its aspect ratio policy is unknown")
            factors = g.emit(pick[keep_aspect_ratio_policy], factors, [0])
            factors, by_scale = g.emit("BROADCAST_TO", factors, extents.shape), True
            rounded = g.each("FLOOR", g.each("ADD", g.each("MUL", extents, factors), 0.5))
            sizes = g.cast(rounded, np.int64)

    known = g.examples.get(factors, factors.data)
    require(known is not None, "its shape depends on the values of an input")
    by_axis = dict(zip(along, np.asarray(known).tolist(), strict=True))
    planar = rank == 4 and {2, 3} <= by_axis.keys() and by_axis.get(0, 1) == by_axis.get(1, 1) == 1
    is_whole = factors.data is not None and bool((np.floor(factors.data) == factors.data).all())
    if planar and (is_whole or not (by_scale or antialias)):
        op = _image_operator(mode, coordinates, nearest_mode, is_whole, x)
        places = [along.index(2), along.index(3)]
        size = g.emit("GATHER", sizes, places, axis=0, batch_dims=0)
        # With one output pixel, PyTorch's half pixels take the first input and not the middle.
        if op and np.min(g.examples.get(size, size.data)) > 1:  # type: ignore[arg-type]
            corners, halves = coordinates == "align_corners", coordinates in _HALF_PIXEL
            image = g.emit(op, g.nhwc(x), size, align_corners=corners, half_pixel_centers=halves)
            return g.nchw(image)
    return g.emit(
        "RESAMPLE",
        x,
        sizes,
        factors if by_scale else constant(np.zeros(len(along)), np.float32),
        axes=tuple(along),
        filter=mode,
        coordinates=coordinates,
        rounding=nearest_mode,
        cubic=cubic_coeff_a,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
    )


def _image_operator(
    mode: str, coordinates: str, rounding: str, is_whole: bool, x: Tensor
) -> str | None:
    """The operator with a kernel that resizes an image in this way, if there is one."""
    if mode == "linear" and x.dtype.kind == "f":
        known = coordinates in (*_HALF_PIXEL, "align_corners", "asymmetric")
        return "RESIZE_BILINEAR" if known else None
    repeats = is_whole and coordinates in _HALF_PIXEL and rounding.startswith("round_prefer_")
    if mode == "nearest" and (repeats or (coordinates, rounding) == ("asymmetric", "floor")):
        return "RESIZE_NEAREST_NEIGHBOR"
    return None


@translates("GridSample")
def grid_sample(
    g: Emitter,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    floats(x, grid)
    require(len(x.shape) == 4, f"its input, {list(x.shape)}, is not images")
    image, kind, aligned = g.transpose(x, TO_NHWC), mode.removeprefix("bi"), bool(align_corners)
    return g.nchw(
        g.emit("GRID_SAMPLE", image, grid, filter=kind, outside=padding_mode, align_corners=aligned)
    )
