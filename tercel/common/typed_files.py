"""Reading the YAML files that people type: configs, scenes and recipes.

A section of a file is a struct, whose fields give its keys and their types. The reader notes every
mistake with its key and a remedy, so that one run shows them all.
"""

import difflib
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from tercel.common.errors import TercelError, TextFileError
from tercel.common.values import (
    Converter,
    MistakeError,
    PlacedError,
    briefly,
    note_of,
    unwrap,
    wanted,
)

NEVER_BLANK = "never blank"  # in `Annotated`: a key with no value is checked, and not passed over
MOST_MISTAKES = 100  # to list; finding the advice for each takes time
_BLANKS = ("", "~", "null", "Null", "NULL")
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Read(NamedTuple):
    """As a type or in `Annotated`: a function that is given the value as written, and its place."""

    function: Callable[[Any, str], Any]


class FileReader(Converter):
    """`advice` is for keys that people may well write in the wrong section."""

    def __init__(self, advice: Mapping[str, str] | None = None) -> None:
        self.mistakes: list[str] = []
        self.advice = advice or {}

    def read(self, kind: Any, given: Any, place: str) -> Any:
        """The value, or None if it is blank or wrong."""
        if is_blank(given) and NEVER_BLANK not in unwrap(kind)[1]:
            return None
        try:
            return self.convert(kind, given, place)
        except TercelError as error:
            self.mistakes.append(
                str(error) if isinstance(error, PlacedError) else f"{place}: {error}"
            )
            return None

    def section(self, kinds: Mapping[str, Any], given: Any, place: str = "") -> dict[str, Any]:
        """The value of each key that is there and known."""
        if is_blank(given):
            return {}
        if not isinstance(given, dict):
            self.mistakes.append(
                f"{place or 'the top level'} is not a section; indent its settings under it, each"
                f" as `key: value`, such as `{next(iter(kinds))}: ...`."
            )
            return {}
        values = {}
        for key, entry in _merged(given).items():
            if key in kinds:
                values[key] = self.read(kinds[key], entry, within(place, key))
            elif len(self.mistakes) < MOST_MISTAKES:
                self.mistakes.append(self.unknown(place, str(key), entry, kinds))
        return values

    def struct(self, kind: Any, given: Any, place: str, **own_kinds: Any) -> Any:
        """None if there is a mistake in it. Its `__post_init__` may raise `ValueError`."""
        before = len(self.mistakes)
        values = self.section(kinds_of(kind) | own_kinds, given, place)
        for name, field in _fields(kind).items():
            if field.default is field.empty:
                self.require(given, name, place, wanted(field.annotation))
        if len(self.mistakes) == before:
            try:
                return kind(**{key: value for key, value in values.items() if value is not None})
            except ValueError as error:
                self.mistakes.append(within(place, str(error)))
        return None

    def require(self, given: Any, key: str, place: str, remedy: str) -> None:
        """Note that a section lacks a key, unless a misspelling of it has been noted already."""
        if not isinstance(given, dict):
            is_missing = is_blank(given)
        elif key in (written := _merged(given)):
            is_missing = is_blank(written[key])
        else:
            is_missing = not difflib.get_close_matches(
                key, [str(k).lower() for k in written], 1, 0.7
            )
        if is_missing:
            self.mistakes.append(f"{within(place, key)} is missing; give {remedy}.")

    def unknown(self, place: str, key: str, entry: Any, known: Collection[str]) -> str:
        spelling, where = re.sub("[ -]", "_", key.lower()), within(place, briefly(key))
        if spelling not in known and spelling in self.advice:
            return f"{where} {self.advice[spelling]}"
        if close := difflib.get_close_matches(spelling, known, n=1):
            return f"{where} is not a setting; did you mean {close[0]}?"
        return f"{where} is not a setting; those here are {', '.join(known)}."

    def truth(self, given: Any) -> bool:
        return (*_TRUE, *_FALSE).index(str(given).strip().lower()) < len(_TRUE)

    def _convert(self, kind: Any, given: Any, place: str) -> Any:
        base, notes = unwrap(kind)
        if own := note_of((base, *notes), Read):
            return own.function(given, place)
        if is_dataclass(base) or (isinstance(base, type) and issubclass(base, Struct)):
            return self.struct(base, given, place)
        return super()._convert(kind, given, place)


def refusal(file: object, mistakes: Collection[str]) -> str:
    unique = list(dict.fromkeys(mistakes))[:MOST_MISTAKES]
    if len(unique) == 1:
        return f"In {file}, {unique[0]}"
    at_least = "at least " if len(mistakes) >= MOST_MISTAKES else ""
    return "\n  ".join([f"{file} has {at_least}{len(unique)} mistakes:", *unique])


def is_blank(given: Any) -> bool:
    return given is None or (isinstance(given, str) and given in _BLANKS)


def within(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key


def kinds_of(struct: type) -> dict[str, Any]:
    return {name: field.annotation for name, field in _fields(struct).items()}


@cache
def _fields(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


def _merged(given: dict[str, Any]) -> dict[str, Any]:
    """YAML's `<<: *other`, in which a section's own keys win."""
    others = given.get("<<", [])
    others = others if isinstance(others, list) else [others]
    if not all(isinstance(other, dict) for other in others):
        return given
    inherited = {key: entry for other in others[::-1] for key, entry in _merged(other).items()}
    return inherited | {key: entry for key, entry in given.items() if key != "<<"}


def parse_yaml(text: str, path: Path, *, holds_secrets: bool = False) -> Any:
    """Every scalar stays text, so that a class named `no` or `010` keeps its name.

    If it `holds_secrets`, an error quotes none of its values.
    """
    import yaml

    from tercel.common import yaml_values

    try:
        return yaml_values.load(text)
    except MistakeError as error:
        raise TextFileError(f"{path} {error}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}" if mark else "it"
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if mark and text.startswith("\t", mark.index):
            cause = "a tab where only spaces may stand"
        elif mark and text.startswith("```", mark.index):
            cause = "a ``` fence, which belongs to the page that it was copied from"
        elif "\xa0" in text:
            number = text.partition("\xa0")[0].count("\n") + 1
            cause, where = "a no-break space, as text from a web page has", f"line {number}"
        elif holds_secrets and re.search("found|unacceptable|decode", cause):
            cause = "a mark that is out of place, or text that needs quotes"
        raise TextFileError(f"{path} is not valid YAML ({cause}); correct {where}.") from None
