"""Recipes as YAML. Users keep these files, so format 1 must open in every later release."""

# ruff: noqa: PTH110, PTH111, PTH113

import difflib
from collections.abc import Collection, Sequence
from os.path import exists, expanduser, isfile  # Path's raise on names that a user may type
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct

from tercel.common.text import parse_yaml, read_text
from tercel.models.recipe.choice import Choice
from tercel.models.recipe.settings import InputRecipe, NmsRecipe, OutputRecipe, RecipeError

FORMAT = 1
SUFFIXES = (".yaml", ".yml")

_SECTIONS: dict[str, Any] = {"input": InputRecipe, "output": OutputRecipe, "nms": NmsRecipe}
_TOP_LEVEL = ("format", "model", "family", *_SECTIONS, "labels")
_ONE_OR_MANY = ("input.mean", "input.std", "output.strides")
_NOTHING = ("", "~", "null")


class RecipeFile(Struct, frozen=True):
    """What a user wrote. Settings have dotted keys, and their numbers are still text."""

    path: Path
    model: str
    settings: dict[str, Any]

    def beside(self, name: str) -> Path:
        return self.path.parent / expanduser(name)

    def model_source(self) -> str | Path:
        """The model's path, or its name or address if it is not a file."""
        if "://" in self.model:
            return self.model
        path = self.beside(self.model)
        if exists(path):
            return path
        moved = self.beside(PureWindowsPath(self.model).name)
        if isfile(moved):  # the two were copied to another folder together
            return moved
        return path if path.suffix == ".tflite" else self.model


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
