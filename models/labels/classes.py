"""Finding the classes that a user names."""

import difflib
from collections.abc import Iterable, Sequence

from tercel.common.errors import UsageError
from tercel.models.labels import coco

_SYNONYMS = coco.ALIASES | {"people": "person", "human": "person", "bike": "bicycle"}


def find_classes(wanted: Iterable[str | int], names: Sequence[str]) -> list[int]:
    """The ids of classes given by name, in any case, or by id. `names` is empty if unknown."""
    return sorted({found for entry in wanted for found in _find_class(entry, names)})


def _find_class(entry: str | int, names: Sequence[str]) -> list[int]:
    text = str(entry).strip()
    if isinstance(entry, str):
        for spell in (str, spelling):
            if found := [i for i, name in enumerate(names) if spell(name) == spell(text)]:
                return found
    if text.isdecimal() and len(text) < 6 and (not names or int(text) < len(names)):
        return [int(text)]

    by_spelling = {spelling(name): name for name in names if not name.isdecimal()}
    wanted = _SYNONYMS.get(spelling(text), spelling(text))
    alike = [known for known in by_spelling if known[:1] == wanted[:1]]
    close = difflib.get_close_matches(wanted, by_spelling, n=1, cutoff=0.8)
    close = close or difflib.get_close_matches(wanted, alike, n=1)
    close += [known for known in by_spelling if spelling(text) in known.split()]
    if close and isinstance(entry, str):
        suggestions = dict.fromkeys(repr(by_spelling[known]) for known in close)
        advice = f"did you mean {' or '.join(suggestions)}?"
    elif not by_spelling:
        ids = f" from 0 to {len(names) - 1}" if names else ""
        advice = f"its classes have no names, so give ids{ids} or add --labels."
    elif len(names) <= 10:
        advice = f"it has {', '.join(names)}."
    else:
        advice = "`tercel inspect MODEL` lists its classes."
    raise UsageError(f"The model has no class {text!r}; {advice}")


def spelling(name: str) -> str:
    """A form in which `Cell_Phone` and `cell phone` are the same."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
