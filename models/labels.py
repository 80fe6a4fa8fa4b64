"""Fitting class names to a model, and finding the classes that a user names."""

import difflib
import re
from collections.abc import Iterable, Sequence
from numbers import Integral

from tercel.inference.errors import ModelError, UsageError
from tercel.models import coco
from tercel.models.draft import Choice
from tercel.models.label_files import Readings, read_label_lines
from tercel.models.metadata import Metadata

_SYNONYMS = coco.ALIASES | {"people": "person", "human": "person", "bike": "bicycle"}


def is_background(name: str) -> bool:
    return name.casefold().strip("_ ") in ("background", "bg", "unlabeled", "n/a", coco.UNUSED)


def fit_labels(readings: Readings, classes: int | None, source: str) -> Choice:
    """The first reading that names exactly the model's classes, or else a `ModelError`."""
    tidied = {name: _tidy(name) for name in set().union(*readings)}
    readings = [[tidied[name] for name in names] for names in readings]
    for names in readings:
        leads = is_background(names[0])
        if leads and classes in (None, len(names) - 1):
            return Choice({"labels": names[1:]}, f"from {source}, less its leading {names[0]!r}")
        if classes in (None, len(names)):
            doubt = f"; class 0 is {names[0]!r}, so check that no name is missing" if leads else ""
            return Choice({"labels": names}, f"from {source}{doubt}", guess=leads)
    for names in readings:
        real = names[1:] if is_background(names[0]) else names
        if (used := coco.used_names(real)) and (fitted := coco.for_classes(classes, used)):
            reason = f"the {len(real)} COCO names of {source}, moved to fit {classes} classes"
            return Choice({"labels": fitted}, reason, guess=True)
    names = readings[0]
    counted = f"{len(names)} names" if len(names) != 1 else "1 name"
    if is_background(names[0]):
        counted = f"{len(names) - 1} names after {names[0]!r}"
    remedy = f"give one for each class, with {coco.UNUSED} for any that is unused"
    if classes == len(names) - 1:
        remedy = f"delete the first if it is a title or a header, or else {remedy}"
    raise ModelError(
        f"{source} has {counted}, but the model has {classes}"
        f" {'class' if classes == 1 else 'classes'} (the names run from {names[0][:40]!r} to"
        f" {names[-1][:40]!r}); {remedy}."
    )


def _tidy(name: str) -> str:
    """On one line, with plain spaces and nothing that a terminal would act on."""
    # JSON escapes an emoji as two surrogates, which the YAML parser leaves apart.
    joined = name.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", joined).split()) or coco.UNUSED


def own_labels(metadata: Metadata, classes: int | None) -> Choice:
    """The names to use when the user gives none."""
    if any(metadata.labels):
        source = "the model's metadata"
        readings = [metadata.labels]
        if not metadata.ultralytics:
            readings = read_label_lines(metadata.labels, source)
        try:
            return fit_labels(readings, classes, source)
        except ModelError:
            assert classes is not None
            names = list(map(_tidy, readings[0][is_background(readings[0][0]) :]))
            reason = f"from {source}, which has {len(names)} names for {classes} classes"
            return Choice({"labels": (names + [coco.UNUSED] * classes)[:classes]}, reason, True)
    if standard := coco.for_classes(classes):
        return Choice({"labels": standard}, f"COCO's, since there are {classes} classes", True)
    return Choice({"labels": []}, "the file names no classes, so they go by number")


def shown_names(labels: Sequence[str], classes: int | None) -> tuple[str, ...]:
    """A name for every known class: its label, or else its number."""
    names = labels or [coco.UNUSED] * (classes or 0)
    return tuple(str(i) if name == coco.UNUSED else name for i, name in enumerate(names))


def find_classes(wanted: str | int | Iterable[str | int], names: Sequence[str]) -> list[int]:
    """The ids of classes given by name, in any case, or by id. `names` is empty if unknown."""
    if isinstance(wanted, str):
        wanted = [part for part in wanted.split(",") if part.strip()]
    entries = list(wanted) if isinstance(wanted, Iterable) else [wanted]
    if not entries:
        raise UsageError("classes is empty; name at least one, or leave it out to keep them all.")
    return sorted({found for entry in entries for found in _find_class(entry, names)})


def _find_class(entry: object, names: Sequence[str]) -> list[int]:
    if isinstance(entry, bool) or not isinstance(entry, str | Integral):
        raise UsageError(f"{entry!r} is not a class; give its name or its id.")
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
