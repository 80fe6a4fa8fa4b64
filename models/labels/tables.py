"""Label files with columns, as a spreadsheet saves them.

A header with known titles says which column is which. Otherwise the cells do: ids are whole
numbers, and names are what is neither a number nor a colour.
"""

import csv
import logging
import re
from collections import Counter
from collections.abc import Sequence

from tercel.common.errors import ModelError
from tercel.models.labels.coco import UNUSED
from tercel.models.labels.ids import by_id

logger = logging.getLogger(__name__)

Row = list[str]

COLOUR = r"#[0-9a-fA-F]{6}(?:[0-9a-fA-F]{2})?"
_MOST_ROWS_ABOVE = 6  # titles and a header
_ID_TITLE = re.compile(r"((class|label|category)[ _]?)?(id|index)", re.IGNORECASE)
_NAME_TITLE = re.compile(r"(\w+[ _]?)?(name|label)|class", re.IGNORECASE)
_ID = re.compile(r"([0-9]+)(\.0+)?")
_NO_NAME = re.compile(rf"{COLOUR}|#[0-9a-fA-F]{{3}}|0x[0-9a-fA-F]+|(rgba?)?[-0-9.,%()\[\] ]*")
_ADD_HEADER = "add a first row that titles the columns, with `id` and `name` among them"


def read_table(lines: Sequence[str], source: str, delimiters: str) -> list[str] | None:
    """The names in order of id, or None if the lines are not a table."""
    filled = "".join(lines)
    tables = [(mark, _rows(lines, mark)) for mark in delimiters if mark in filled]
    for read in (_by_header, _by_cells, _by_order):
        for delimiter, rows in tables:
            if names := read(rows, delimiter, source):
                return names
    return None


def _rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """The rows that are not empty or comments. Cells keep their leading spaces."""
    try:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
    except csv.Error:
        return []
    for row in rows:
        while not row[-1].strip():
            row.pop()
    return [row for row in rows if not row[0].startswith("#") or re.fullmatch(COLOUR, row[0])]


def _cell(row: Row, column: int) -> str:
    return unquoted(row[column].strip()) if column < len(row) else ""


def _titled(header: Row, title: re.Pattern[str]) -> int | None:
    return next((i for i, cell in enumerate(header) if title.fullmatch(cell.strip())), None)


def _by_header(rows: list[Row], delimiter: str, source: str) -> list[str] | None:
    for position, header in enumerate(rows[:-1][:_MOST_ROWS_ABOVE]):
        ids, names = _titled(header, _ID_TITLE), _titled(header, _NAME_TITLE)
        if ids is not None and names is not None:
            _note_titles(rows[:position], delimiter, source)
            return by_id(_pairs(rows[position + 1 :], ids, names, delimiter, source), source)
    return None


def _by_cells(rows: list[Row], delimiter: str, source: str) -> list[str] | None:
    numbered = [
        [i for i in range(len(row)) if _ID.fullmatch(_cell(row, i))] if len(row) > 1 else []
        for row in rows
    ]
    start = next((i for i, found in enumerate(numbered[: _MOST_ROWS_ABOVE + 1]) if found), None)
    if start is None:
        return None
    above, records = rows[:start], rows[start:]
    header = above.pop() if above and len(above[-1]) > 1 else []
    counts = Counter(column for found in numbered for column in found)
    id_columns = sorted(column for column, count in counts.items() if 2 * count > len(records))
    if not id_columns or (above and not header and len(records) < 2):
        return None

    worded = {
        i for row in records for i in range(len(row)) if not _NO_NAME.fullmatch(_cell(row, i))
    }
    name_columns = sorted(worded - set(id_columns))
    if (titled := _titled(header, _NAME_TITLE)) is not None and titled not in id_columns[:1]:
        name_columns = [titled]
    if not name_columns:
        return None
    ids, names = id_columns[0], name_columns[0]
    cells = [_cell(row, names) for row in records]
    if not header and (all(cell[:1].isdigit() for cell in cells) or _all_alike(cells)):
        return None  # the comma is part of each name: "0,5 l", or "limit, 30"
    if len(name_columns) > 1 and (ids, delimiter) == (0, ",") and all(map(_is_prose, records)):
        records = [[row[0], ",".join(row[1:])] for row in records]
    elif len(name_columns) > 1 or (len(id_columns) > 1 and ids > 0):
        raise ModelError(
            f"{source} has rows such as {_shown(max(records, key=len), delimiter)}, which do not"
            f" show which column is the {'name' if len(name_columns) > 1 else 'id'}; {_ADD_HEADER}."
        )
    pairs = _pairs(records, ids, names, delimiter, source)
    if (lowest := min(pairs)[0]) > 1:
        raise ModelError(
            f"The numbers of {source} start at {lowest}, so they may not be class ids; if they"
            f" are, {_ADD_HEADER}, and if they are part of the names, put each name in quotes."
        )
    _note_titles(above, delimiter, source)
    return by_id(pairs, source)


def _by_order(rows: list[Row], delimiter: str, source: str) -> list[str] | None:
    """A table without ids, under a header such as `name,notes`."""
    if len(rows) < 2 or len(rows[0]) < 2:
        return None
    names = _titled(rows[0], _NAME_TITLE)
    if names is not None and 2 * sum(len(row) > 1 for row in rows[1:]) >= len(rows) - 1:
        return [_cell(row, names) or UNUSED for row in rows[1:]]
    return None


def _all_alike(cells: list[str]) -> bool:
    return len(cells) > 1 and len(set(cells)) == 1


def _is_prose(row: Row) -> bool:
    """Whether the commas after the first are those of a name, as in `0,tench, Tinca tinca`."""
    return len(row) > 1 and not row[1].startswith(" ") and all(c.startswith(" ") for c in row[2:])


def _pairs(
    records: list[Row], ids: int, names: int, delimiter: str, source: str
) -> list[tuple[int, str]]:
    pairs = []
    for record in records:
        if not (number := _ID.fullmatch(_cell(record, ids))):
            raise ModelError(
                f"The row {_shown(record, delimiter)} of {source} needs a whole id and a name;"
                " add them, or delete the row."
            )
        pairs.append((int(number[1][:10]), _cell(record, names)))
    return pairs


def unquoted(name: str) -> str:
    quoted = len(name) >= 2 and name[0] == name[-1] and name[0] in "\"'"
    return name[1:-1].strip() if quoted else name


def _note_titles(rows: list[Row], delimiter: str, source: str) -> None:
    for row in rows:
        logger.warning("Took the row %s of %s for a title.", _shown(row, delimiter), source)


def _shown(row: Row, delimiter: str) -> str:
    return repr(delimiter.join(row).strip()[:60])
