"""A photo's label file in the YOLO format: a line for each object, in fractions of its sides."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

from tercel.app.tools.evaluation.annotations import AnnotationError
from tercel.common.text import read_text

Box = tuple[float, float, float, float]  # left, top, width, height

_SLACK = 0.01  # how far rounding may take a fraction outside 0 to 1; Ultralytics allows as much


def label_files(photo: Path) -> Iterator[Path]:
    """Where it may be: with `labels` for the last `images` in the path, or beside the photo."""
    name = f"{photo.stem}.txt"
    for folder in (Path, Path.resolve):  # the folder of photos may be a link into a data set
        parts = list(folder(photo.parent).parts)
        if "images" in parts:
            parts[-1 - parts[::-1].index("images")] = "labels"
            yield Path(*parts, name)
    yield photo.with_name(name)


def read_labels(
    path: Path, classes: Collection[int], keypoint_values: int
) -> list[tuple[int, Box]]:
    """Each object's class id and box. A line that is repeated counts once, as in training."""
    objects = {}
    for number, line in enumerate(read_text(path, "label file").splitlines(), 1):
        if words := line.split():
            try:
                values = tuple(map(_number, words))
                if values[0] not in classes:
                    raise ValueError(f"the class {words[0]}, which names lacks; correct one")
                objects[values] = int(values[0]), _box(values[1:], keypoint_values)
            except ValueError as error:
                raise AnnotationError(f"Line {number} of {path} has {error}.") from None
    return list(objects.values())


def _number(word: str) -> float:
    try:
        if math.isfinite(number := float(word)):
            return number
    except ValueError:
        pass
    raise ValueError(
        f"{word[:40]!r}; write only numbers, with spaces between them and a point for decimals"
    )


def _box(values: tuple[float, ...], keypoint_values: int) -> Box:
    """From a centre and a size, or around a polygon. An oriented box is written as a polygon."""
    if len(values) == 4 + keypoint_values:
        values = values[:4]
    if len(values) < 4 or len(values) % 2 or (keypoint_values and len(values) > 4):
        others = f"{keypoint_values} for the key points" if keypoint_values else "no score"
        raise ValueError(
            f"{len(values)} numbers after the class; write the centre's x and y, the width and the"
            f" height, and {others}"
        )
    for value in values:
        if not -_SLACK <= value <= 1 + _SLACK:
            raise ValueError(f"{value:g}; write fractions of the photo's sides, from 0 to 1")
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    x, y, width, height = values
    if min(width, height) < 0:
        raise ValueError("a negative width or height; correct it")
    return x - width / 2, y - height / 2, width, height
