"""Putting class names in the order of the ids that a label file gives them."""

from collections.abc import Sequence

from tercel.common.errors import ModelError
from tercel.models.labels.coco import UNUSED

MAX_CLASS_ID = 100_000


def by_id(pairs: Sequence[tuple[int, str]], source: str) -> list[str]:
    """Names in order of id. Where there is no id 0, the ids count from 1."""
    names: dict[int, str] = {}
    for number, name in pairs:
        if number > MAX_CLASS_ID:
            raise ModelError(f"{source} has the id {number}; ids stop at {MAX_CLASS_ID:,}.")
        if names.setdefault(number, name) != name:
            raise ModelError(
                f"{source} gives the id {number} to both {names[number]!r} and {name!r};"
                " correct one of them."
            )
    return [names.get(number) or UNUSED for number in range(0 not in names, max(names) + 1)]
