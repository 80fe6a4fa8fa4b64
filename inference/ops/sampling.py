"""Reading a tensor between its elements: ONNX's general Resize, and GridSample."""

from collections.abc import Callable

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import (
    FLOAT,
    integers,
    require_kind,
    require_rank,
    require_same_type,
    require_workspace,
)
from tercel.inference.ops.registry import operator

_REACH = {"linear": 1, "cubic": 2}  # how far from a position a filter gives weight
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}
_COORDINATES = (
    *("align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric"),
    *("pytorch_half_pixel", "tf_half_pixel_for_nn"),
)


def _weights(distances: Array, kind: str, cubic: float = -0.75) -> Array:
    """The triangle, or the cubic of Keys, whose slope at a distance of 1 is `cubic`."""
    d = np.abs(distances)
    if kind == "linear":
        return np.asarray(np.maximum(1 - d, 0))
    near = ((cubic + 2) * d - (cubic + 3)) * d * d + 1
    far = cubic * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def _require_option(node: Node, name: str, allowed: tuple[str, ...]) -> None:
    node.require(node.options[name] in allowed, f"{name} {node.options[name]!r} is not supported")


def _resample_shape(node: Node) -> Shape:
    source, _, scales = node.inputs
    axes = node.options["axes"]
    require_same_type(node, source, node.output)
    require_kind(node, [FLOAT], scales, *([] if node.options["filter"] == "nearest" else [source]))
    _require_option(node, "filter", ("nearest", *_REACH))
    _require_option(node, "coordinates", _COORDINATES)
    _require_option(node, "rounding", tuple(_ROUNDINGS))
    shape, largest = list(source.shape), list(source.shape)
    for axis, size in zip(axes, integers(node, 1, len(axes)), strict=True):
        node.require(min(size, shape[axis]) > 0, f"it cannot resize {shape[axis]} to {size}")
        shape[axis], largest[axis] = size, max(size, shape[axis])
    require_workspace(node, int(np.prod(largest, dtype=float)) + 32 * max(largest, default=0))
    return tuple(shape)


def _positions(coordinates: str, extent: int, size: int, scale: float) -> Array:
    """Where in the input each of `size` outputs lies."""
    outputs, exact_size = np.arange(size), extent * scale
    if coordinates == "asymmetric":
        return np.asarray(outputs / scale)
    if coordinates == "align_corners":
        return np.asarray(outputs * (extent - 1) / max(size - 1, 1))
    if coordinates == "tf_half_pixel_for_nn":
        return np.asarray((outputs + 0.5) / scale)
    if coordinates == "pytorch_half_pixel" and size == 1:
        return np.zeros(1)
    shift = extent / 2 * (1 - size / exact_size) * (coordinates == "half_pixel_symmetric")
    return np.asarray((outputs + 0.5) / scale - 0.5 + shift)


@operator("RESAMPLE", _resample_shape, 3, onnx_only=True)
def resample(node: Node, values: Array, _sizes: Array, scales: Array) -> Array:
    """Resizes one axis after another. A scale of 0 stands for the ratio of the sizes."""
    options = node.options
    kind = options["filter"]
    for axis, given in zip(options["axes"], scales.tolist(), strict=True):
        extent, size = values.shape[axis], node.output.shape[axis]
        scale = given or size / extent
        if scale == 1:
            continue
        positions = _positions(options["coordinates"], extent, size, scale)
        if kind == "nearest":
            # float32 decides ties, as it does in ONNX Runtime.
            nearest = _ROUNDINGS[options["rounding"]](positions.astype(np.float32))
            values = values.take(nearest.astype(np.int64), axis, mode="clip")
            continue
        squeeze = min(scale, 1) if options["antialias"] else 1  # widens the filter
        reach = int(np.ceil(_REACH[kind] / squeeze))
        taps = np.floor(positions).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
        weights = _weights((taps - positions) * squeeze, kind, options["cubic"])
        if options["exclude_outside"]:
            weights = weights * ((taps >= 0) & (taps < extent))
        weights = (weights / weights.sum(0)).astype(np.float32)
        columns = weights.reshape(*weights.shape, *[1] * (values.ndim - 1 - axis))
        pairs = zip(taps, columns, strict=True)
        values = np.asarray(sum(values.take(tap, axis, mode="clip") * w for tap, w in pairs))
    return values


def _grid_sample_shape(node: Node) -> Shape:
    image, grid = node.inputs
    require_kind(node, [FLOAT], image, grid, node.output)
    for tensor in (image, grid):
        require_rank(node, tensor, 4, 4)
    fits = grid.shape[0] == image.shape[0] and grid.shape[3] == 2 and min(image.shape[1:3]) > 0
    node.require(fits, f"grid {list(grid.shape)} does not fit image {list(image.shape)}")
    _require_option(node, "filter", ("nearest", *_REACH))
    _require_option(node, "outside", ("zeros", "border", "reflection"))
    require_workspace(node, 8 * grid.size)
    return *grid.shape[:3], image.shape[3]


def _grid_taps(node: Node, fractions: Array, extent: int) -> list[tuple[Array, Array]]:
    """Along one axis, each tap's index and weight. `fractions` run from -1 to 1."""
    kind, outside, aligned = (node.options[key] for key in ("filter", "outside", "align_corners"))
    low, span = (0, extent - 1) if aligned else (-0.5, extent)

    def inside(positions: Array) -> Array:
        if outside == "reflection" and span:
            positions = low + span - np.abs((positions - low) % (2 * span) - span)
        return positions if outside == "zeros" else positions.clip(0, extent - 1)

    # A position that is not a number counts as far outside.
    positions = np.nan_to_num(low + (fractions + 1) * (span / 2), nan=-1e9).clip(-1e9, 1e9)
    positions = positions if kind == "cubic" else inside(positions)
    if kind == "nearest":
        taps = [(np.rint(positions), np.ones_like(positions))]
    else:
        steps = range(1 - _REACH[kind], _REACH[kind] + 1)
        places = (np.floor(positions) + step for step in steps)
        taps = [(inside(place), _weights(place - positions, kind)) for place in places]
    return [
        (place.clip(0, extent - 1).astype(np.int64), weight * ((place >= 0) & (place < extent)))
        for place, weight in taps
    ]


@operator("GRID_SAMPLE", _grid_sample_shape, 2, onnx_only=True)
def grid_sample(node: Node, image: Array, grid: Array) -> Array:
    """The NHWC image's pixel at each (x, y) of the grid."""
    images = np.arange(len(image))[:, None, None]
    columns = _grid_taps(node, grid[..., 0], image.shape[2])
    return np.asarray(
        sum(
            image[images, row, column] * (down * across)[..., None]
            for row, down in _grid_taps(node, grid[..., 1], image.shape[1])
            for column, across in columns
        )
    )
