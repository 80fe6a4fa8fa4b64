"""An output recipe fitted to a graph: where each quantity lies, and each row's anchor.

All that a recipe claims about shapes is checked here, so that decoding need check nothing.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from tercel.common.types import Array, Size
from tercel.inference.graph import Tensor
from tercel.models.recipe.settings import (
    ANCHORED_BOXES,
    DECODED_BOXES,
    Column,
    OutputRecipe,
    OutputTensor,
    RecipeError,
)


class Field(Struct, frozen=True):
    """Some columns of one output."""

    output: str
    tensor: Tensor
    width: int  # of a whole row
    columns: slice
    axes: tuple[int, ...] | None  # the transposition that puts columns last, if one is needed
    step: float  # the quantisation step, or 0 if the values were never quantised

    def view(self, outputs: Mapping[str, Array]) -> Array:
        """The stored values as [rows, columns]."""
        array = outputs[self.output]
        if self.axes is not None:
            array = array.transpose(self.axes)
        return array.reshape(-1, self.width)[:, self.columns]


class Part(Struct, frozen=True):
    """Rows that share their tensors: one level of the feature pyramid, or all levels.

    `priors` gives each row's centre (x, y), cell size and anchor size, in input pixels.
    """

    fields: dict[Column, Field]
    rows: int
    priors: Array | None


class OutputLayout(Struct, frozen=True):
    """How to read a detector's outputs when its input has this `size`."""

    spec: OutputRecipe
    size: Size
    classes: int | None
    parts: list[Part]


def fit_layout(
    spec: OutputRecipe,
    outputs: Mapping[str, Tensor],
    size: Size,
    anchors: Array | None = None,
    steps: Mapping[str, float] | None = None,
) -> OutputLayout:
    """`anchors`, if given, lists every row's centre y, centre x, height and width, in fractions.

    `steps` gives each output's quantisation step, which a dequantised tensor does not show.
    """
    steps = steps or {name: tensor.scale for name, tensor in outputs.items()}
    groups = _group(spec, len(outputs))
    tensors = list(outputs.values())
    priors: list[Array | None] = [None] * len(groups)
    if spec.box not in DECODED_BOXES:
        levels = _levels(spec, size) if anchors is None else [_listed(anchors, size)]
        if len(groups) not in (1, len(levels)):
            raise RecipeError(f"output has {len(levels)} levels but tensors for {len(groups)}")
        if len(groups) == 1 and len(levels) > 1:
            levels = [np.concatenate([level.reshape(-1, 6) for level in levels])]
        priors = [
            _in_row_order(level, tensors[group[0].index])
            for level, group in zip(levels, groups, strict=True)
        ]
    parts = [_fit_part(spec, outputs, steps, *pair) for pair in zip(groups, priors, strict=True)]

    found = [part.fields["scores"].columns for part in parts if "scores" in part.fields]
    counts = {columns.stop - columns.start for columns in found}
    if len(counts | {spec.classes} - {None}) > 1:
        wanted = f"output.classes is {spec.classes}" if spec.classes else "they should agree"
        raise RecipeError(f"the outputs hold scores for {sorted(counts)} classes, but {wanted}")
    return OutputLayout(spec, size, counts.pop() if counts else spec.classes, parts)


def _group(spec: OutputRecipe, outputs: int) -> list[list[OutputTensor]]:
    """Group tensors by level: the i-th with boxes goes with the i-th with scores, and so on."""
    groups: list[list[OutputTensor]] = []
    for tensor in spec.tensors:
        if tensor.index >= outputs:
            raise RecipeError(f"output.tensors names output {tensor.index}, of 0 to {outputs - 1}")
        roles = [column for column in tensor.columns if column != "skip"]
        if len(set(roles)) < len(roles):
            raise RecipeError(f"output {tensor.index} has a kind of column twice")
        free = (g for g in groups if not any(set(roles) & set(other.columns) for other in g))
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append(tensor)
    kinds = [{column for tensor in group for column in tensor.columns} for group in groups]
    first = kinds[0] if kinds else set()
    if any(other != first for other in kinds):
        raise RecipeError("output.tensors must give the same kinds of column for every level")
    if ("box" in first) == (spec.box == "cell"):
        raise RecipeError("output.tensors needs a box column, except where output.box is cell")
    if ("scores" in first) == ("score" in first) or first >= {"scores", "class"}:
        raise RecipeError("output.tensors needs either a scores column, or score and class")
    if ("keypoints" in first) != bool(spec.keypoints):
        raise RecipeError("output.keypoints and a keypoints column need each other")
    if spec.keypoints and spec.box not in (*DECODED_BOXES, "anchor-linear", "anchor-exp"):
        raise RecipeError(f"output.keypoints cannot go with the box form {spec.box}")
    if spec.bins > 1 and spec.box != "distances":
        raise RecipeError("output.bins applies only where output.box is distances")
    if spec.activation == "softmax" and not first.isdisjoint({"score", "objectness"}):
        raise RecipeError("output.activation softmax applies only to background and scores")
    return groups


def _levels(spec: OutputRecipe, size: Size) -> list[Array]:
    """[rows of cells, columns of cells, anchors, 6] priors for each level."""
    if bool(spec.strides) == bool(spec.grids):
        raise RecipeError(f"the box form {spec.box} needs one of output.strides and output.grids")
    width, height = size
    cells = [((-(-width // s), -(-height // s)), (float(s), float(s))) for s in spec.strides]
    cells += [((across, down), (width / across, height / down)) for across, down in spec.grids]
    if any(across > width or down > height for (across, down), _ in cells):
        raise RecipeError("output.grids has more cells than the input has pixels")
    if spec.anchors and len(spec.anchors) != len(cells):
        raise RecipeError(f"output.anchors is for {len(spec.anchors)} levels, not {len(cells)}")
    if not all(spec.anchors) or (not spec.anchors and spec.box in ANCHORED_BOXES):
        raise RecipeError(f"the box form {spec.box} needs output.anchors for every level")

    levels = []
    for level, ((across, down), step) in enumerate(cells):
        sizes = spec.anchors[level] if spec.anchors else [step]
        priors = np.empty((down, across, len(sizes), 6))
        priors[..., 0] = ((np.arange(across) + spec.cell_offset) * step[0])[:, None]
        priors[..., 1] = ((np.arange(down) + spec.cell_offset) * step[1])[:, None, None]
        priors[..., 2:4] = step
        priors[..., 4:] = sizes
        levels.append(priors)
    return levels


def _listed(anchors: Array, size: Size) -> Array:
    """Priors for anchors that come as a list. With no grid, each anchor is its own cell."""
    return np.asarray(anchors[:, [1, 0, 3, 2, 3, 2]] * np.tile(size, 3), np.float64)


def _in_row_order(priors: Array, tensor: Tensor) -> Array:
    """Rows go by y, x and then anchor, except in a tensor of [1, anchors, y, x, columns]."""
    if priors.ndim == 4 and len(tensor.shape) == 5 and tensor.shape[1:4] != priors.shape[:3]:
        priors = priors.transpose(2, 0, 1, 3)
    return priors.reshape(-1, 6)


def _fit_part(
    spec: OutputRecipe,
    outputs: Mapping[str, Tensor],
    steps: Mapping[str, float],
    group: list[OutputTensor],
    priors: Array | None,
) -> Part:
    widths: dict[Column, int] = {"box": 4 * spec.bins, "keypoints": 2 * spec.keypoints, "scores": 0}
    rows = None if priors is None else len(priors)
    fields = {}
    # Tensors of known width go first, since they tell the number of rows.
    for entry in sorted(group, key=lambda entry: "scores" in entry.columns):
        name, tensor = list(outputs.items())[entry.index]
        shape = tensor.shape or (1,)
        axis = int(len(shape) > 2) if entry.channels_first else len(shape) - 1
        width = fixed = sum(widths.get(column, 1) for column in entry.columns)
        if "scores" in entry.columns:
            width = max(tensor.size // rows if rows else shape[axis], fixed + 1)
        if "count" not in entry.columns:
            rows = tensor.size // width if rows is None else rows
            if not tensor.dynamic and (rows * width != tensor.size or shape[axis] % width):
                claim = f"{rows} rows" if priors is not None or len(group) > 1 else "rows"
                raise RecipeError(
                    f"output {entry.index} has shape {list(shape)}, which does not hold {claim} of"
                    f" {', '.join(entry.columns)}"
                )
        axes = (*(other for other in range(len(shape)) if other != axis), axis)
        start = 0
        for column in entry.columns:
            stop = start + (width - fixed if column == "scores" else widths.get(column, 1))
            moved = axes if entry.channels_first else None
            fields[column] = Field(name, tensor, width, slice(start, stop), moved, steps[name])
            start = stop
    return Part(fields, rows or 0, priors)
