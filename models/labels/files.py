"""Reading class names from the files that people have.

A file can often be read in more than one way: `1 euro` is a name, or an id and a name. Each
function returns every reading, the likeliest first, and the model's class count picks one.
"""

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tercel.common.errors import ModelError
from tercel.common.text import read_text
from tercel.common.typed_files import parse_yaml
from tercel.models.labels.coco import UNUSED, used_names
from tercel.models.labels.ids import MAX_CLASS_ID, by_id
from tercel.models.labels.maps import is_label_map, read_label_map
from tercel.models.labels.tables import COLOUR, read_table, unquoted

logger = logging.getLogger(__name__)

Readings = list[list[str]]

MAX_LINES = 2 * MAX_CLASS_ID
_NUMBERED_LINE = re.compile(r"""["']?([0-9]{1,9})["']?(?:\s*[:,;=]\s*|[.)]?\s+)(\S.*)""")
_BULLET = re.compile(r"[-*\u2022]\s+")
_LAST_COLOUR = re.compile(rf"[\s,;]{COLOUR}$")
_NUMBER_LAST = re.compile(r"(.*[^\s:=])(?:\s*+[:=]\s*+|\s++)([0-9]{1,9})")


def read_label_file(path: Path) -> Readings:
    text, source = read_text(path, "label file"), str(path)
    lines = text.rstrip().splitlines(keepends=True)  # a quoted cell may hold a line break
    if len(lines) > MAX_LINES:
        raise ModelError(f"{path} has over {MAX_LINES:,} lines, the limit for a label file.")
    if is_label_map(text):
        return [read_label_map(text, source)]
    structured = path.suffix.lower() in (".yaml", ".yml", ".json")
    if structured or re.search(r"""\A\s*(\{|\[\s*(["']|null\b))|^names:""", text, re.MULTILINE):
        return read_label_data(_parse(text.rstrip(), path), source)

    delimiters = ",;\t"
    if lines and (stated := re.fullmatch(r'"?sep=([^\w"\r\n])"?[,;\s]*', lines[0], re.IGNORECASE)):
        logger.warning("Took the row %r of %s for a note of its separator.", lines[0].strip(), path)
        delimiters, lines = stated[1], lines[1:]
    names = read_table(lines, source, delimiters) or _read_numbers_last(lines, source)
    if names:
        return [names]
    readings = read_label_lines(lines, source)
    if len(lines) == 1:  # one name with commas in it, or several names
        cells = [unquoted(cell.strip()) for cell in re.split("[,;\t]", lines[0]) if cell.strip()]
        readings += [cells] if len(cells) > 1 else []
    return readings


def _parse(text: str, path: Path) -> Any:
    """Try JSON before YAML, in which `null` could be a class's name. Numbers stay text."""

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(unique := dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")  # the YAML parser will say which, and where
        return unique

    try:
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=mapping)
    except (ValueError, RecursionError):
        # Python's own spelling of a list or a dict is YAML, except that it may hold tabs.
        in_brackets = text.lstrip().startswith(("{", "["))
        return parse_yaml(text.expandtabs(1) if in_brackets else text, path)


def _read_numbers_last(lines: Sequence[str], source: str) -> list[str] | None:
    """From lines such as `cat 0` or `cat: 0`. The names must all differ, unlike in `Class 1`."""
    entries = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    pairs = []
    for entry in entries:
        if not (match := _NUMBER_LAST.fullmatch(entry)) or _NUMBERED_LINE.fullmatch(entry):
            return None
        pairs.append((int(match[2]), unquoted(match[1])))
    count, numbers = len(pairs), sorted(number for number, _ in pairs)
    from_0 = count > 1 and numbers == list(range(count))
    from_1 = count > 2 and numbers == list(range(1, count + 1))  # two could be chance
    keyed = count > 0 and numbers[0] <= 1 and all(": " in e or "=" in e for e in entries)
    distinct = len({name for _, name in pairs}) == count
    return by_id(pairs, source) if distinct and (from_0 or from_1 or keyed) else None


def read_label_data(data: Any, source: str) -> Readings:
    """From a list of names or a mapping between ids and names, by itself or under `names`."""
    if isinstance(data, dict):
        data = data.get("names", data)
    if isinstance(data, list | tuple) and _are_names(data):
        return [[(name or "").strip() or UNUSED for name in data]]
    numbered = isinstance(data, dict) and all(str(key).isdecimal() for key in data)
    if numbered and _are_names(list(data.values())):
        pairs = [(int(str(key)[:10]), (name or "").strip()) for key, name in data.items()]
        return [by_id(pairs, source)]
    if isinstance(data, dict) and len(data) > 1 and all(str(i).isdecimal() for i in data.values()):
        pairs = [(int(str(i)[:10]), str(name).strip()) for name, i in data.items()]
        if min(pairs)[0] <= 1:
            return [by_id(pairs, source)]
    raise ModelError(
        f"{source} holds no class names; give a list of names or a mapping of ids to names,"
        " by itself or under `names`."
    )


def _are_names(values: Sequence[Any]) -> bool:
    """None, which is JSON's null, holds the place of an unused id."""
    names = [value for value in values if value is not None]
    return bool(names) and all(isinstance(name, str) for name in names)


def read_label_lines(lines: Sequence[str], source: str) -> Readings:
    """From a name on each line, or an id and a name."""
    cleaned = [line.strip().rstrip(",;").rstrip() for line in lines]
    cleaned = [_LAST_COLOUR.sub("", line).rstrip() for line in cleaned]
    while cleaned and not cleaned[-1]:
        cleaned.pop()
    filled = [line for line in cleaned if line]
    if not filled:
        raise ModelError(f"{source} is empty; give one class name on each line.")
    entries = [line for line in filled if not line.startswith("#")] or filled
    if all(map(_BULLET.match, entries)):
        return [[unquoted(_BULLET.sub("", line, count=1)) for line in entries]]
    plain = [[unquoted(line) or UNUSED for line in kept] for kept in (entries, filled, cleaned)]

    matches = [_NUMBERED_LINE.fullmatch(line) for line in entries]
    pairs = [(int(match[1]), unquoted(match[2])) for match in matches if match]
    if not pairs or len(pairs) < len(matches):
        return plain
    lowest = min(number for number, _ in pairs)
    if lowest > 1 or (len(pairs) > 1 and len({name for _, name in pairs}) == 1):
        return plain  # "20 mph", "30 mph"
    numbered = by_id(pairs, source)
    return [numbered] if lowest == 0 or used_names(numbered) else [numbered, *plain]
