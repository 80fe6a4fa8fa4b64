"""Recipes as YAML. Users keep these files, so format 1 must open in every later release."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tercel.inference.graph import Array
from tercel.models.draft import Choice
from tercel.models.head import RecipeError
from tercel.models.recipe import InputRecipe, NmsRecipe, OutputRecipe
from tercel.models.text_files import parse_yaml, read_text

FORMAT = 1
SUFFIXES = (".yaml", ".yml")

_SECTIONS: dict[str, Any] = {"input": InputRecipe, "output": OutputRecipe, "nms": NmsRecipe}
_TOP_LEVEL = ("format", "model", "family", *_SECTIONS, "labels")
_ONE_OR_MANY = ("input.mean", "input.std", "output.strides")
_NOTHING = ("", "~", "null")


@dataclass(frozen=True)
class RecipeFile:
    """What a user wrote. Settings have dotted keys, and their numbers are still text."""

    path: Path
    model: str
    settings: dict[str, Any]

    def beside(self, name: str) -> Path:
        return self.path.parent / Path(name).expanduser()

    def model_source(self) -> str | Path:
        """The model's path, or its name if it is not a file."""
        path = self.beside(self.model)
        if path.exists():
            return path
        moved = self.beside(Path(self.model.replace("\\", "/")).name)
        if moved.is_file():  # the two were copied to another folder together
            return moved
        return path if path.suffix == ".tflite" and "://" not in self.model else self.model


def read_recipe(path: Path) -> RecipeFile:
    document = parse_yaml(read_text(path, "recipe"), path)
    if not isinstance(document, dict):
        raise RecipeError(f"{path} is not a recipe; write one with `tercel inspect --recipe`.")
    version = document.get("format", str(FORMAT))
    if version != str(FORMAT):
        newer = isinstance(version, str) and version.isdecimal() and float(version) > FORMAT
        remedy = "upgrade Tercel" if newer else f"write `format: {FORMAT}`"
        raise RecipeError(f"{path} has format {version}, and this Tercel reads {FORMAT}; {remedy}.")
    _check_keys(path, "", document, _TOP_LEVEL)
    model = document.get("model")
    if not isinstance(model, str) or model in _NOTHING:
        raise RecipeError(f"{path} names no model; add a line such as `model: my.tflite`.")

    settings = {key: document[key] for key in ("family", "labels") if key in document}
    for section, struct in _SECTIONS.items():
        given = document.get(section) or {}
        if not isinstance(given, dict):
            raise RecipeError(
                f"{section} in {path} is not a section; indent its settings under it."
            )
        _check_keys(path, f"{section}.", given, struct.__struct_fields__)
        settings |= {f"{section}.{key}": value for key, value in given.items()}
    settings = {key: value for key, value in settings.items() if value not in (*_NOTHING, [])}
    if not isinstance(settings.get("family", ""), str):
        raise RecipeError(f"family in {path} is not a name; give one, such as `family: yolov8`.")
    for key in _ONE_OR_MANY:
        if isinstance(settings.get(key), str):
            settings[key] = [settings[key]]
    return RecipeFile(path, model, settings)


def _check_keys(path: Path, prefix: str, given: Collection[str], known: Sequence[str]) -> None:
    for key in given:
        if key in known:
            continue
        homes = [name for name, struct in _SECTIONS.items() if key in struct.__struct_fields__]
        if homes:
            advice = f"it belongs under `{homes[0]}:`."
        elif close := difflib.get_close_matches(key.lower(), known, n=1):
            advice = f"did you mean {close[0]}?"
        else:
            advice = f"the settings there are {', '.join(known)}."
        raise RecipeError(f"{path} has the unknown setting {prefix}{key}; {advice}")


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
    try:
        if path.suffix.lower() == ".npy":
            anchors = np.array(np.load(path, mmap_mode="r"), np.float64)
        else:
            lines = read_text(path, "anchor file").replace(",", " ").splitlines()
            anchors = np.array([line.split() for line in lines if line.strip()], np.float64)
    except OSError as error:
        raise RecipeError(f"the anchor file {path} cannot be read ({error.strerror})") from None
    except (ValueError, EOFError):
        anchors = np.empty(0)
    if anchors.ndim != 2 or anchors.shape[1] != 4 or not np.isfinite(anchors).all():
        raise RecipeError(f"the anchor file {path} does not hold rows of four numbers")
    if anchors[:, :2].max(initial=0) > 2 or anchors[:, 2:].min(initial=1) <= 0:
        raise RecipeError(f"the anchors in {path} are not centres and sizes in fractions of 1")
    return anchors


def write_recipe(model: str, choices: Sequence[Choice], settings: dict[str, Any]) -> str:
    """YAML for `settings`, with the reason of each choice in a comment."""
    notes = {
        key: ("GUESS: " if choice.guess else "") + " ".join(choice.reason.split())
        for choice in choices
        for key in choice.settings
    }
    lines = ["# A Tercel recipe. Use it in place of the model: tercel detect -m THIS_FILE"]
    lines += [f"format: {FORMAT}", f"model: {as_yaml(model)}"]
    section = ""
    for path, value in settings.items():
        if path.rpartition(".")[0] != section and (section := path.rpartition(".")[0]):
            lines.append(f"{section}:")
        indent = "  " if section else ""
        start = f"{indent}{path.rpartition('.')[2]}:"
        note = f"  # {notes[path]}" if path in notes else ""
        if value and path in ("output.tensors", "output.anchors") and not isinstance(value, str):
            lines += [start + note, *(f"{indent}  - {as_yaml(entry)}" for entry in value)]
        elif path == "labels" and value:
            lines += [start + note, *(f"  {i}: {as_yaml(name)}" for i, name in enumerate(value))]
        else:
            lines.append(f"{start} {as_yaml(value)}{note}")
    return "\n".join(lines) + "\n"


def as_yaml(value: Any) -> str:
    """In flow style, with whole numbers written as such."""
    import yaml

    def plain(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: plain(entry) for key, entry in part.items()}
        if isinstance(part, list | tuple):
            return [plain(entry) for entry in part]
        return int(part) if isinstance(part, float) and part.is_integer() else part

    data = plain(msgspec.to_builtins(value))
    options: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True}
    text: str = yaml.safe_dump(data, width=1 << 30, sort_keys=False, **options)
    return text.removesuffix("\n...\n").rstrip("\n")
