"""The file of ranges that `tercel quantize` writes beside a recipe.

Users keep these files, so format 1 must open in every later release.
"""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Struct

from tercel.common.text import read_text
from tercel.common.types import Array
from tercel.inference.graph import Calibration
from tercel.models.recipe.files import RecipeFile
from tercel.models.recipe.settings import Colour, InputRecipe, RecipeError

FORMAT = 1
SUFFIX = ".ranges.json"
LARGEST = 1e12

_AGAIN = "run `tercel quantize` again"
_DIGITS = 4  # a byte has under three
_Values = list[Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]]


class _Version(Struct):
    format: int


class _Channels(Struct):
    low: _Values
    high: _Values
    mean: _Values

    def __post_init__(self) -> None:
        if not len(self.low) == len(self.high) == len(self.mean):
            raise ValueError("low, high and mean differ in length")
        if not all(a <= b <= c for a, b, c in zip(self.low, self.mean, self.high, strict=True)):
            raise ValueError("a mean is not between its low and its high")


class _Feed(Struct):
    """The settings of a recipe's input that the ranges depend on."""

    colour: Colour
    mean: list[float]
    std: list[float]


class _File(_Version):
    model: str
    input: _Feed
    float_layers: list[int]
    tensors: dict[str, _Channels]


def _digest(model: bytes) -> str:
    return f"sha256:{hashlib.sha256(model).hexdigest()}"


def rounded(rows: Array) -> Array:
    """With few digits, so that the file is small."""
    return np.array([[float(f"{value:.{_DIGITS}g}") for value in row] for row in rows.tolist()])


def ranges_text(calibration: Calibration, model: bytes, feed: InputRecipe) -> bytes:
    written = _File(
        FORMAT,
        _digest(model),
        _Feed(feed.colour, list(feed.mean), list(feed.std)),
        sorted(calibration.float_layers),
        {key: _Channels(*rows.tolist()) for key, rows in calibration.ranges.items()},
    )
    return msgspec.json.encode(written) + b"\n"


def read_ranges(recipe: RecipeFile, model: bytes) -> Calibration | None:
    """The ranges that a recipe names, if any. They must have been measured on this very model."""
    if recipe.ranges is None:
        return None
    path = recipe.beside(recipe.ranges)
    again = f"{_AGAIN}, with {recipe.path} as its model and as its -o"
    if not os.path.exists(path):  # noqa: PTH110
        raise RecipeError(f"{path} does not exist; copy it along with the recipe, or {again}.")
    found = _decoded(path)
    if found.model != _digest(model):
        raise RecipeError(
            f"{path} was made for another model than {recipe.model} is now, so it would give wrong"
            f" results; {again}, or put back the two files that belong together."
        )
    for name, measured in msgspec.structs.asdict(found.input).items():
        given: Any = recipe.settings.get(f"input.{name}", measured)
        if (given.lower() if isinstance(given, str) else list(map(float, given))) != measured:
            raise RecipeError(
                f"{recipe.path} has another input.{name} than its ranges were measured with;"
                f" {again}."
            )
    ranges = {key: np.array([c.low, c.high, c.mean]) for key, c in found.tensors.items()}
    return Calibration(ranges, frozenset(found.float_layers))


def _decoded(path: Path) -> _File:
    text = read_text(path, "file of ranges")
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version != FORMAT:
            remedy = "upgrade Tercel" if version > FORMAT else _AGAIN
            raise RecipeError(
                f"{path} has format {version}, and this Tercel reads {FORMAT}; {remedy}."
            )
        return msgspec.json.decode(text, type=_File)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise RecipeError(f"{path} is not a whole file of ranges ({error}); {_AGAIN}.") from None
