"""Reading one section of a config, and noting every mistake in it rather than only the first.

A reader takes what YAML gave and returns the value, or raises an error whose text continues the
key's name. Errors quote values only as they are written, never with variables filled in.
"""

import difflib
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tercel.app.serve.config.variables import as_written, expand
from tercel.common.errors import TercelError, UsageError

Reader = Callable[[Any], Any]

_MOST_MISTAKES = 100  # to list; finding the advice for each takes time
_NOTHING = ("", "~", "null", "Null", "NULL")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ConfigError(UsageError):
    """The service's config has mistakes."""

    def __init__(self, path: object, mistakes: Collection[str]) -> None:
        unique = list(dict.fromkeys(mistakes))
        listed = "".join(f"\n  {mistake}" for mistake in unique[:_MOST_MISTAKES])
        at_least = "at least " if len(mistakes) >= _MOST_MISTAKES else ""
        several = f"{path} has {at_least}{min(len(unique), _MOST_MISTAKES)} mistakes:{listed}"
        super().__init__(several if len(unique) > 1 else f"In {path}, {unique[0]}")


def is_nothing(given: Any) -> bool:
    return given is None or given in _NOTHING


def lacks(given: Any, key: str) -> bool:
    """Whether a section has no such key, and no misspelling of it, which is its own mistake."""
    if not isinstance(given, dict):
        return is_nothing(given)
    written = _merged(given)
    if key in written:
        return is_nothing(written[key])
    return not difflib.get_close_matches(key, [other.lower() for other in written], 1, 0.7)


def read_section(
    given: Any,
    prefix: str,
    readers: Mapping[str, Reader],
    mistakes: list[str],
    advice: Mapping[str, str],
) -> dict[str, Any]:
    """The value of each known key, which is None if it is empty or wrong.

    `advice` is for keys that people may well write here, but that do not belong.
    """
    if is_nothing(given):
        return {}
    if not isinstance(given, dict):
        mistakes.append(
            f"{prefix.rstrip('.')} is not a section; indent its settings under it, each as"
            f" `key: value`, such as `{next(iter(readers))}: ...`."
        )
        return {}
    values: dict[str, Any] = {}
    for key, entry in _merged(given).items():
        if key not in readers:
            if len(mistakes) < _MOST_MISTAKES:
                mistakes.append(_unknown(prefix, key, entry, readers, advice))
            continue
        try:
            is_left_out = is_nothing(entry) and readers[key] is not secret
            values[key] = None if is_left_out else readers[key](entry)
        except TercelError as error:
            values[key] = None
            joint = " " if re.match("(is|has|needs|cannot) ", str(error)) else ": "
            mistakes.append(f"{prefix}{key}{joint}{error}")
    return values


def _merged(given: dict[str, Any]) -> dict[str, Any]:
    """YAML's `<<: *other`, in which a section's own keys win."""
    others = given.get("<<", [])
    others = others if isinstance(others, list) else [others]
    if not all(isinstance(other, dict) for other in others):
        return given
    inherited = {key: entry for other in others[::-1] for key, entry in _merged(other).items()}
    return inherited | {key: entry for key, entry in given.items() if key != "<<"}


def _unknown(
    prefix: str, key: str, entry: Any, known: Collection[str], advice: Mapping[str, str]
) -> str:
    # Between braces, a comma in a password makes the rest of it a key without a value.
    is_familiar = difflib.get_close_matches(key, [*known, *advice], n=1, cutoff=0.75)
    if (entry == "" and not is_familiar) or not re.fullmatch(r"[\w -]{1,40}", key):
        return (
            f"{prefix.rstrip('.') or 'the top level'} has an entry that is not a setting; put a"
            " space after each key's colon, and quotes around a value with a comma."
        )
    spelling = re.sub("[ -]", "_", key.lower())
    if spelling not in known and spelling in advice:
        return f"{prefix}{key} {advice[spelling]}"
    if close := difflib.get_close_matches(spelling, known, n=1):
        return f"{prefix}{key} is not a setting; did you mean {close[0]}?"
    return f"{prefix}{key} is not a setting; those here are {', '.join(known)}."


def shown(given: str, otherwise: str = "wrong") -> str:
    """A value fit to quote. One that is indented wrongly can have swallowed an address."""
    written = as_written(given)
    return repr(written) if len(written) <= 80 and not re.search("[:@]", written) else otherwise


def text(given: Any, *, is_source: bool = False) -> str:
    if not isinstance(given, str):
        raise UsageError("is a list or a section; give one value, in quotes if it has brackets.")
    value = expand(given, is_source=is_source)
    if not value or "\0" in value:
        raise UsageError("is empty or unreadable; give it a value, or leave it out.")
    return value


def secret(given: Any) -> str:
    if is_nothing(given):  # also what YAML makes of one that starts with #, ! or &
        raise UsageError("is empty or null; put the password in quotes, or leave the key out.")
    return text(given)


def boolean(given: Any) -> bool:
    if (truth := _TRUTHS.get(text(given).strip().lower())) is None:
        raise UsageError(f"is {shown(given)}; give true or false.")
    return truth


def is_boolean(given: Any) -> bool:
    return text(given).strip().lower() in _TRUTHS


def number(low: float, high: float, wanted: str, *, whole: bool = False) -> Reader:
    def read(given: Any) -> float:
        written = text(given)
        try:
            value = float(written)
        except ValueError:
            value = math.nan
        if not (low <= value <= high and math.isfinite(value)) or (whole and value % 1):
            raise UsageError(f"is {shown(given)}; give {wanted}.")
        return int(value) if whole else value

    return read


def names(given: Any) -> tuple[str, ...]:
    """From a list, or from text with commas as on the command line."""
    entries = map(text, given) if isinstance(given, list) else text(given).split(",")
    if not (found := tuple(entry.strip() for entry in entries if entry.strip())):
        raise UsageError("is empty; name at least one, or leave it out.")
    return found


fraction = number(0, 1, "a number from 0 to 1")
rate = number(1e-3, 1e3, "a number of frames a second, such as 5 or 0.5")
count = number(1, 1e6, "a whole number, 1 or more", whole=True)
