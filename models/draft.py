"""A recipe in the making: its settings, with the reason for each and whether it is a guess."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Choice:
    """Settings that were made for one reason. Keys are paths in a recipe, such as `input.mean`."""

    settings: dict[str, Any]
    reason: str
    guess: bool = False


@dataclass
class Draft:
    """What one family makes of a model.

    A draft that is not `likely` only fits the shapes: it is used if a recipe names its family.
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


def nest(settings: dict[str, Any]) -> dict[str, Any]:
    """`{"input.mean": m}` as `{"input": {"mean": m}}`."""
    nested: dict[str, Any] = {}
    for path, value in settings.items():
        section, _, key = path.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    return nested
