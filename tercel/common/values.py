"""Checking one value that a person gave, as text or from Python, against a type.

A type states its limits with `msgspec.Meta`, and the error is worded from them. So a flag, a
keyword and a key in a file accept the same values, and refuse the rest in the same words.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import Meta

from tercel.common.errors import UsageError


class MistakeError(UsageError):
    """Its text goes on from the name of the value, as in "has no points; add some."."""


class PlacedError(UsageError):
    """Its text starts with the name of the value."""


class Parse(NamedTuple):
    """In `Annotated`: a function that takes the place of the type's usual conversion.

    It raises `ValueError` for the usual message, or `MistakeError` for its own.
    """

    function: Callable[[Any], Any]


def split_names(given: Any) -> tuple[str | int, ...]:
    """From a list of names or ids, or from text with commas."""
    if isinstance(given, str):
        given = given.split(",")
    entries = given if isinstance(given, Iterable) else [given]
    names = [entry.strip() if isinstance(entry, str) else entry for entry in entries]
    if not all(isinstance(n, str | Integral) and not isinstance(n, bool) for n in names):
        raise ValueError
    if not (found := tuple(name for name in names if name != "")):
        raise MistakeError("is empty; name at least one, or leave it out.")
    return found


Count = Annotated[int, Meta(gt=0)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1, such as 0.5")]
Names = Annotated[tuple[str | int, ...], Parse(split_names), Meta(description="names or ids")]


class Converter:
    """`convert` raises a `TercelError` for a value that does not fit."""

    def convert(self, kind: Any, given: Any, place: str) -> Any:
        """`place` is the value's name in messages."""
        try:
            return self._convert(kind, given, place)
        except MistakeError as error:
            raise PlacedError(f"{place} {error}") from None
        except UsageError:
            raise
        except (msgspec.ValidationError, ValueError, TypeError, OverflowError):
            raise PlacedError(f"{place} is {self.shown(given)}; give {wanted(kind)}.") from None

    def filled(self, given: Any) -> Any:
        """What a value stands for, where it may hold variables."""
        return given

    def truth(self, given: Any) -> bool:
        return bool(given)

    def path(self, given: Any) -> Path:
        return Path(given)

    def shown(self, given: Any) -> str:
        return briefly(given) if isinstance(given, list | tuple | dict) else repr(given)[:80]

    def _convert(self, kind: Any, given: Any, place: str) -> Any:
        base, notes = unwrap(kind)
        if parse := note_of(notes, Parse):
            return parse.function(self.filled(given))
        if base is Any:
            return given
        if base is Path:
            return self.path(given)
        if get_origin(base) is tuple:
            if not isinstance(given, list | tuple):
                raise TypeError
            kinds = get_args(base)
            kinds = kinds[:1] * len(given) if kinds[-1] is ... else kinds
            items = enumerate(zip(kinds, given, strict=True))
            value: Any = [self.convert(*item, f"{place}[{index}]") for index, item in items]
            base = tuple
        elif get_origin(base) in (Union, UnionType):  # of a list and text
            return self.convert(get_args(base)[isinstance(given, str)], given, place)
        elif base is bool:
            value = self.truth(self.filled(given))
        else:
            value = _scalar(base, self.filled(given))
        limits = note_of(notes, Meta)
        return msgspec.convert(value, Annotated[base, limits] if limits else base)


def _scalar(base: Any, given: Any) -> Any:
    """Python reads more spellings of a number than msgspec does, such as .5, and NumPy's types."""
    sort = type(get_args(base)[0]) if get_origin(base) is Literal else base
    if sort not in (int, float):
        return given
    if sort is int and str(given).isdecimal():  # a float would round a large one
        return int(given)
    if not math.isfinite(number := float(given)):
        raise ValueError
    return int(number) if sort is int and number.is_integer() else number


@lru_cache(maxsize=256)
def unwrap(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type without its `| None` and its `Annotated`, and the notes that those held."""
    if get_origin(kind) is Annotated:
        base, notes = unwrap(get_args(kind)[0])
        return base, (*kind.__metadata__, *notes)
    if get_origin(kind) in (Union, UnionType) and get_args(kind)[1:] == (NoneType,):
        return unwrap(get_args(kind)[0])
    return kind, ()


def note_of(notes: Iterable[Any], sort: type) -> Any:
    return next((note for note in notes if isinstance(note, sort)), None)


def wanted(kind: Any) -> str:
    """What fits a type, in words."""
    base, notes = unwrap(kind)
    limits: Meta = note_of(notes, Meta) or Meta()
    if limits.description:
        return limits.description
    if get_origin(base) is Literal:
        return f"one of {', '.join(map(str, get_args(base)))}"
    if get_origin(base) is tuple:
        count = "" if ... in get_args(base) else f" of {len(get_args(base))}"
        return f"a list{count} in [ and ]"
    if base not in (int, float):
        return "true or false" if base is bool else "one value, in quotes if it has brackets"
    number = "a whole number" if base is int else "a number"
    if limits.ge is not None and limits.le is not None:
        return f"{number} from {limits.ge:.10g} to {limits.le:.10g}"
    bounds = {"above": limits.gt, "of at least": limits.ge, "and at most": limits.le}
    return " ".join([number, *(f"{word} {n:.10g}" for word, n in bounds.items() if n is not None)])


def briefly(given: Any, depth: int = 0) -> str:
    """As it was typed, cut short."""
    if isinstance(given, list | tuple):
        items = [briefly(item, depth + 1) for item in given[:4]] if depth < 2 else []
        return f"[{', '.join(items + ['...'] * (len(items) < len(given)))}]"
    if isinstance(given, dict):
        return "a mapping"
    text = "".join(c if c.isprintable() else " " for c in str(given)[:41])
    return text[:37] + "..." if len(text) > 40 else text or "empty"


checked = Converter().convert
