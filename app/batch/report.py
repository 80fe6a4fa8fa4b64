"""The two files that tell of a whole job: a table, and a page that needs nothing beside it."""

import base64
import csv
import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

import msgspec

from tercel.app.batch.job import Entry
from tercel.app.batch.layout import DRAWN, REPORT, STATE, SUMMARY
from tercel.app.batch.state import State, StateError
from tercel.common.text import printable
from tercel.postprocess.draw.detections import css_colour
from tercel.postprocess.scene.shapes import Scene
from tercel.postprocess.writers.lines import as_text_cell

MOST_THUMBNAILS = 5000  # about 6 kB each
_COLUMNS = ("source", "status", "timestamp", "seconds", "frames", "detections", "labels", "note")
# How each file starts, in every release.
_MARKS = {SUMMARY: b"source,status,", REPORT: b'<meta name="generator" content="Tercel">'}

Pick = tuple[int, str, int]  # an entry, a label and the place among its shots


def refuse_to_overwrite(out: Path) -> None:
    """The user did not choose these names, so only an earlier run's files may be replaced."""
    for name, mark in _MARKS.items():
        path = out / name
        if path.is_file() and not (out / STATE).exists():
            with path.open("rb") as file:
                if mark not in file.read(512):
                    raise StateError(
                        f"{printable(path)} is not Tercel's; move it, or choose another --out."
                    )


def write_summary(path: Path, entries: Sequence[Entry], scene: Scene | None = None) -> None:
    counts = [("lines", s.name, f) for s in (scene.lines if scene else ()) for f in ("in", "out")]
    counts += [
        ("zones", s.name, f) for s in (scene.zones if scene else ()) for f in ("visits", "seconds")
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow([*_COLUMNS, *(as_text_cell(f"{name} {f}") for _, name, f in counts)])
        for entry in entries:
            figures: list[object] = [""] * 5
            if found := entry.findings:
                seconds = "" if entry.item.is_photo else found.seconds
                labels = as_text_cell("; ".join(seen.label for seen in found.seen))
                figures = [found.timestamp, seconds, found.frames, found.detections, labels]
            source, note = as_text_cell(entry.item.source), as_text_cell(entry.note)
            totals = [_total(entry, *count) for count in counts]
            rows.writerow([source, entry.status, *figures, note, *totals])


def _total(entry: Entry, section: str, name: str, figure: str) -> object:
    """Of all labels together. It is blank where nothing could be counted."""
    labels = entry.findings.totals.get(section, {}).get(name) if entry.findings else None
    return "" if labels is None else round(sum(figures[figure] for figures in labels.values()), 3)


def write_page(path: Path, entries: Sequence[Entry], state: State) -> None:
    picks, out = _pick_thumbnails(entries), Path(os.path.realpath(state.out))
    pictures: list[bytes] = []
    listed, colours = [], {}
    for number, entry in enumerate(entries):
        described: dict[str, Any] = {"source": entry.item.source, "status": entry.status}
        described |= {"note": entry.note, "photo": entry.item.is_photo, "seen": []}
        listed.append(described)
        if entry.findings is None:
            continue
        found = entry.findings
        if any((number, seen.label, 0) in picks for seen in found.seen):
            found = receipt.findings if (receipt := state.read(entry.item)) else found
        described |= {"seconds": found.seconds, "start": found.timestamp, "link": _link(entry, out)}
        for seen in found.seen:
            colours[seen.label] = css_colour(seen.class_id)
            shots = []
            for place, shot in enumerate(seen.shots):
                if shot.jpeg and (number, seen.label, place) in picks:
                    shots.append((shot.time, shot.score, len(pictures)))
                    pictures.append(shot.jpeg)
            described["seen"].append({"label": seen.label, "spans": seen.spans, "shots": shots})

    job = {"title": printable(out.name), "files": listed, "colours": list(colours.items())}
    # Outside a string, JSON has no "<", so this leaves nothing that could end the element.
    data = msgspec.json.encode(job | {"pictures": pictures}).replace(b"<", b"\\u003c")
    page, style, script = (
        (files(__package__) / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    start, end = (
        Template(page).substitute(style=style, script=script, digest=digest).split("@DATA@")
    )
    with path.open("wb") as file:
        file.writelines((start.encode(), data, end.encode()))


def _pick_thumbnails(entries: Sequence[Entry]) -> set[Pick]:
    """Labels take turns, so that thousands of cars cannot crowd out the one dog."""
    queues: dict[str, list[tuple[int, float, Pick]]] = defaultdict(list)
    for number, entry in enumerate(entries):
        for seen in entry.findings.seen if entry.findings else ():
            for place, shot in enumerate(seen.shots):
                queues[seen.label].append((place, -shot.score, (number, seen.label, place)))
    turns = [(turn, s[2]) for queue in queues.values() for turn, s in enumerate(sorted(queue))]
    return {pick for _, pick in sorted(turns)[:MOST_THUMBNAILS]}


def _link(entry: Entry, out: Path) -> str:
    """To the annotated copy, which every browser plays, or else to the input."""
    drawn = [out / entry.item.output(e) for e in DRAWN if e in entry.outputs]
    target = drawn[0] if drawn else entry.item.path
    try:
        return "./" + quote(os.fsencode(Path(os.path.relpath(target, out)).as_posix()))
    except ValueError:  # on another drive
        return target.as_uri()
