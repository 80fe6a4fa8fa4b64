"""Anchors as a recipe gives them: sizes in a list, or every anchor in a file."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tercel.common.text import read_text
from tercel.common.types import Array
from tercel.models.recipe.settings import MOST_FRACTION, RecipeError


def nest_anchors(given: list[Any], levels: int) -> list[Any]:
    """Anchors as [level][anchor][width, height], from the ways that training files list them.

    Darknet has one run of numbers or pairs, shared out evenly; YOLOv5 has a run for each level.
    """
    if all(isinstance(entry, list) and entry and isinstance(entry[0], list) for entry in given):
        return given
    if all(isinstance(entry, list) and len(entry) != 2 for entry in given):
        return [_pairs(run) for run in given]
    pairs = given if isinstance(given[0], list) else _pairs(given)
    each, left = divmod(len(pairs), max(levels, 1))
    if left:
        raise RecipeError(f"{len(pairs)} anchors do not divide among {levels} levels")
    return [pairs[start : start + each] for start in range(0, len(pairs), each)]


def _pairs(numbers: list[Any]) -> list[Any]:
    if len(numbers) % 2:
        raise RecipeError("output.anchors needs a width and a height for each anchor")
    return [numbers[start : start + 2] for start in range(0, len(numbers), 2)]


def read_anchor_file(path: Path) -> Array:
    """A row of centre y, centre x, height and width for each anchor, from `.npy` or text."""
    anchors = _read_npy(path) if path.suffix.lower() == ".npy" else _read_rows(path)
    if anchors.ndim != 2 or anchors.shape[1] != 4 or not np.isfinite(anchors).all():
        raise RecipeError(f"the anchor file {path} does not hold rows of four numbers")
    if anchors[:, :2].max(initial=0) > MOST_FRACTION or anchors[:, 2:].min(initial=1) <= 0:
        raise RecipeError(f"the anchors in {path} are not centres and sizes in fractions of 1")
    return anchors


def _read_npy(path: Path) -> Array:
    try:
        return np.array(np.lib.format.open_memmap(path, "r"), np.float64)
    except OSError as error:
        raise RecipeError(f"the anchor file {path} cannot be read ({error.strerror})") from None
    except (ValueError, TypeError):
        raise RecipeError(f"the anchor file {path} is not a whole .npy file of numbers") from None


def _read_rows(path: Path) -> Array:
    rows = []
    for number, line in enumerate(read_text(path, "anchor file").splitlines(), 1):
        if words := re.findall(r'[^\s,;"]+', line.partition("#")[0]):
            try:
                y, x, height, width = map(float, words)
            except ValueError:
                raise RecipeError(
                    f"line {number} of the anchor file {path}, {line[:60]!r}, is not four numbers"
                    " with a point for decimals"
                ) from None
            rows.append((y, x, height, width))
    return np.array(rows)
