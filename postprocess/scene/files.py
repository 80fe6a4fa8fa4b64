"""Reading a scene that someone typed. Each mistake is reported with its key and a remedy."""

import difflib
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tercel.common.errors import TercelError
from tercel.common.text import parse_yaml, printable, read_text
from tercel.postprocess.scene.shapes import Point, Scene, SceneError, Shape, area, edges

MOST_SHAPES = 100  # in each section
MOST_POINTS = 200
_LONGEST_NAME = 100
_SMALLEST = 1e-3  # of the frame: about a pixel

_KEYS = {
    "lines": ("points", "classes", "min_seconds"),
    "zones": ("points", "classes", "min_seconds"),
    "ignore": ("points", "classes"),
}
_LINE, _AREA = "[[0.5, 0], [0.5, 1]]", "[[0.1, 0.5], [0.4, 0.5], [0.4, 1]]"


class _MistakeError(Exception):
    """Its text goes on from the name of the file."""


def read_scene(path: str | os.PathLike[str]) -> Scene:
    try:
        data = parse_yaml(read_text(Path(path), "scene"), Path(path))
    except TercelError as error:
        raise SceneError(printable(str(error))) from None
    return parse_scene(data, printable(path))


def parse_scene(data: Any, where: str) -> Scene:
    """From a mapping whose scalars are text or numbers. `where` starts each message."""
    try:
        if data and not isinstance(data, dict):
            raise _MistakeError("this is not a scene; give a mapping with lines, zones or ignore.")
        _check_keys(data or {}, list(_KEYS), "")
        lines, zones, ignore = (_section(name, (data or {}).get(name)) for name in _KEYS)
        if not (lines or zones or ignore):
            raise _MistakeError(f"the scene is empty; add a line, as in lines: {{gate: {_LINE}}}.")
    except _MistakeError as mistake:
        raise SceneError(f"{where}: {mistake}") from None
    return Scene(lines, zones, ignore, where)


def _check_keys(mapping: dict[Any, Any], known: Sequence[str], prefix: str) -> None:
    for key in mapping:
        if key not in known:
            close = difflib.get_close_matches(str(key).lower(), known, n=1)
            advice = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}."
            raise _MistakeError(f"{prefix}{_shown(key)} is not a known key; {advice}")


def _section(section: str, data: Any) -> tuple[Shape, ...]:
    if _is_blank(data):
        return ()
    example = _LINE if section == "lines" else _AREA
    if not isinstance(data, dict) or data.keys() & {"points", "classes", "min_seconds"}:
        raise _MistakeError(
            f"{section} must give each shape a name; write {section}: {{NAME: {example}}}, and"
            " indent any points and classes under the name."
        )
    if len(data) > MOST_SHAPES:
        raise _MistakeError(f"{section} has {len(data)} shapes; give at most {MOST_SHAPES}.")
    return tuple(_shape(section, str(name), value) for name, value in data.items())


def _shape(section: str, name: str, data: Any) -> Shape:
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise _MistakeError(
            f"{section} has the name {_shown(name)!r}; give 1 to {_LONGEST_NAME} printable"
            " characters."
        )
    key = f"{section}.{name}"
    long_form = data if isinstance(data, dict) else {"points": data}
    _check_keys(long_form, _KEYS[section], f"{key}.")
    listed = long_form.get("points")
    if not (isinstance(listed, list | tuple) and listed):
        example = _LINE if section == "lines" else _AREA
        raise _MistakeError(f"{key} has no list of points; give one such as {example}.")
    if len(listed) > MOST_POINTS:
        raise _MistakeError(f"{key} has {len(listed)} points; give at most {MOST_POINTS}.")
    points = [_point(f"point {n} of {key}", point) for n, point in enumerate(listed, 1)]
    points = _line(key, points) if section == "lines" else _polygon(key, points)

    classes = _classes(f"{key}.classes", long_form["classes"]) if "classes" in long_form else ()
    seconds = _number(long_form.get("min_seconds", 0))
    if seconds is None or seconds < 0:
        raise _MistakeError(
            f"{key}.min_seconds is {_shown(long_form['min_seconds'])}; give a number of seconds,"
            " such as 2 or 0.5."
        )
    return Shape(name, tuple(points), classes, seconds)


def _point(key: str, data: Any) -> Point:
    x, y = map(_number, data) if isinstance(data, list | tuple) and len(data) == 2 else (None, None)
    if x is None or y is None:
        raise _MistakeError(
            f"{key} is {_shown(data)}; give two numbers in brackets, such as [0.5, 1]."
        )
    if not (0 <= x <= 1 and 0 <= y <= 1):
        advice = "keep both from 0 to 1"
        if max(x, y) >= 2:
            advice = "if these are pixels, divide x by the width and y by the height"
        raise _MistakeError(
            f"{key} is {_shown(data)}, but points are fractions of the frame; {advice}."
        )
    return x, y


def _line(key: str, points: list[Point]) -> list[Point]:
    if len(points) != 2:
        raise _MistakeError(
            f"{key} needs exactly 2 points and has {len(points)}; give its two ends, or make it"
            " a zone."
        )
    if math.dist(*points) < _SMALLEST:
        raise _MistakeError(f"{key} starts and ends at the same point; move its ends apart.")
    if _on_border(*points):
        raise _MistakeError(
            f"{key} lies on the border of the frame, where nothing can cross it; move it inwards."
        )
    return points


def _on_border(start: Point, end: Point) -> bool:
    return any(a == b and a in (0, 1) for a, b in zip(start, end, strict=True))


def _polygon(key: str, points: list[Point]) -> list[Point]:
    # Drawing tools close a shape by repeating its first point, and a double click repeats any.
    points = [start for start, end in edges(points) if math.dist(start, end) > 1e-9]
    if len(points) < 3:
        raise _MistakeError(
            f"{key} needs 3 or more different points; list every corner, all four for a rectangle."
        )
    if _crosses_itself(points):
        raise _MistakeError(f"{key} crosses itself; list its corners in order round the edge.")
    if area(points) < _SMALLEST**2:
        raise _MistakeError(f"{key} encloses no area; move its corners out of a straight line.")
    return points


def _crosses_itself(polygon: list[Point]) -> bool:
    """Two edges cross if each has its ends on opposite sides of the other."""
    x, y = np.array([*polygon, polygon[0]]).T
    dx, dy = np.diff(x)[:, None], np.diff(y)[:, None]
    # As `side`, for each edge (rows) and each corner (columns).
    sides = (x - x[:-1, None]) * dy - (y - y[:-1, None]) * dx
    margin = 1e-9 * np.hypot(dx, dy)
    left, right = sides < -margin, sides > margin
    straddles = (left[:, :-1] & right[:, 1:]) | (right[:, :-1] & left[:, 1:])
    return bool((straddles & straddles.T).any())


def _classes(key: str, data: Any) -> tuple[str, ...]:
    names = data.split(",") if isinstance(data, str) else data
    is_list = isinstance(names, list | tuple) and all(isinstance(n, str | int) for n in names)
    if is_list and (given := tuple(text for name in names if (text := str(name).strip()))):
        return given
    raise _MistakeError(
        f"{key} is {_shown(data)}; give names such as [person, car], or leave it out for all."
    )


def _number(data: Any) -> float | None:
    try:
        number = float(data)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _is_blank(data: Any) -> bool:
    return not data or data in ("~", "null")


def _shown(data: Any, depth: int = 0) -> str:
    """Briefly, as it was typed."""
    if isinstance(data, list | tuple):
        items = [_shown(item, depth + 1) for item in data[:4]] if depth < 2 else []
        return f"[{', '.join(items + ['...'] * (len(items) < len(data)))}]"
    if isinstance(data, dict):
        return "a mapping"
    text = "".join(c if c.isprintable() else " " for c in str(data)[:41])
    return text[:37] + "..." if len(text) > 40 else text or "empty"
