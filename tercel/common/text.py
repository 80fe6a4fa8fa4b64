"""Reading the small text files that people write by hand: labels, recipes, scenes and configs."""

import os
import re
from pathlib import Path
from typing import Any

from tercel.common.errors import ModelError

MAX_TEXT_BYTES = 4 << 20


def as_text(content: bytes) -> str | None:
    """None unless it is UTF-8. UTF-16 without a byte order mark would decode, but with zeros."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def read_text(path: Path, what: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise ModelError(
            f"Cannot read the {what} {path} ({error.strerror}); check its path."
        ) from None
    if len(content) > MAX_TEXT_BYTES:
        raise ModelError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB, the limit for a {what}.")
    text = as_text(content)
    if text is None:
        raise ModelError(f"The {what} {path} is not UTF-8 text; save it as UTF-8.")
    return text


def parse_yaml(text: str, path: Path, *, holds_secrets: bool = False) -> Any:
    """Every scalar stays text, so that a class named `no` or `010` keeps its name.

    If it `holds_secrets`, an error quotes none of its values.
    """
    import yaml

    from tercel.common import yaml_values

    try:
        return yaml_values.load(text)
    except yaml_values.LimitError as error:
        raise ModelError(f"{path} {error}") from None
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
        raise ModelError(f"{path} is not valid YAML ({cause}); correct {where}.") from None


def printable(path: str | os.PathLike[str]) -> str:
    """A file name as valid text, even if the locale could not decode its bytes."""
    return os.fspath(path).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
