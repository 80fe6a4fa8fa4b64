"""A recipe in the making: its settings, with the reason for each and whether it is a guess."""

import re
from typing import Any, get_args

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from tercel.models.recipe.choice import Choice
from tercel.models.recipe.settings import Recipe, RecipeError

_KINDS = {
    "array": "a list",
    "bool": "true or false",
    "float": "a number",
    "int": "a whole number",
    "object": "a mapping",
    "str": "a name",
}


class Proposal(Struct):
    """What one family makes of a model.

    A proposal that is not `likely` only fits the shapes: it is used if a recipe names its family.
    `lacks_anchors` says why the model cannot run until a recipe gives them.
    """

    family: str
    reason: str
    likely: bool = True
    guess: bool = False
    lacks_anchors: str = ""
    choices: list[Choice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.choose(self.reason, {"family": self.family}, self.guess)

    def choose(self, reason: str, settings: dict[str, Any], guess: bool = False) -> None:
        """Add settings, replacing any earlier choice of them."""
        self.forget(*settings)
        if settings:
            self.choices.append(Choice(settings, reason, guess))

    def forget(self, *keys: str) -> None:
        remains = (
            replace(choice, settings={k: v for k, v in choice.settings.items() if k not in keys})
            for choice in self.choices
        )
        self.choices = [choice for choice in remains if choice.settings]

    def input(self, reason: str, *, guess: bool = False, **settings: Any) -> None:
        self.choose(reason, {f"input.{key}": value for key, value in settings.items()}, guess)

    def output(self, reason: str, *, guess: bool = False, **settings: Any) -> None:
        self.choose(reason, {f"output.{key}": value for key, value in settings.items()}, guess)

    def nms(self, reason: str, **settings: Any) -> None:
        self.choose(reason, {f"nms.{key}": value for key, value in settings.items()})

    def settings(self) -> dict[str, Any]:
        return {key: value for choice in self.choices for key, value in choice.settings.items()}

    def recipe(self) -> Recipe:
        """The settings, checked and in their types. A user's numbers are text until now."""
        nested: dict[str, Any] = {}
        for path, value in msgspec.to_builtins(self.settings()).items():
            section, _, key = path.rpartition(".")
            (nested.setdefault(section, {}) if section else nested)[key] = value
        try:
            return msgspec.convert(nested, Recipe, strict=False)
        except msgspec.ValidationError as error:
            raise RecipeError(_in_plain_words(error)) from None


def _in_plain_words(error: msgspec.ValidationError) -> str:
    cause, _, where = str(error).partition(" - at `$.")
    path = where.rstrip("`")
    if cause.startswith("Invalid enum value") and (options := _options(path)):
        cause = f"{cause.split(maxsplit=3)[3]} is not one of {', '.join(options)}"
    cause = cause.replace(", got `str`", "")  # every scalar in a recipe is text
    cause = re.sub(r"`(.*?)`", lambda kinds: _plain_kinds(kinds[1]), cause)
    cause = cause[0].lower() + cause[1:]
    return f"in {path}, {cause}" if path else cause


def _plain_kinds(kinds: str) -> str:
    return " or ".join(_KINDS.get(kind, kind) for kind in kinds.split(" | ") if kind != "null")


def _options(path: str) -> tuple[str, ...]:
    """The words that the setting at a path such as `output.tensors[0].columns[1]` may be."""
    kind: Any = Recipe
    for step in path.split("."):
        name, bracket, _ = step.partition("[")
        kind = next(field.type for field in msgspec.structs.fields(kind) if field.name == name)
        while bracket and get_args(kind) and not isinstance(get_args(kind)[0], str):
            kind = get_args(kind)[0]
    return get_args(kind)
