"""Counting from saved records, a line at a time."""

import difflib
import logging
from collections import OrderedDict
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from tercel.common.errors import TercelError, UsageError
from tercel.postprocess.detections import Detections
from tercel.postprocess.records import Record, RecordedDetection, detections_of, recorded_detections
from tercel.postprocess.scene.counter import SceneCounter
from tercel.postprocess.scene.events import Tally, Totals
from tercel.postprocess.scene.shapes import Scene, Shape
from tercel.postprocess.tracking.manager import TrackManager
from tercel.postprocess.tracking.neighbours import CrowdError

log = logging.getLogger(__name__)

LONGEST_LINE = 16 << 20
MOST_DETECTIONS = 10_000  # in one record
_MOST_OPEN_SOURCES = 1000  # whose records may alternate; the one silent for longest is finished
_MOST_CLASSES = 10_000
_REMEDY = "give a .jsonl file that `tercel detect` or `tercel batch` wrote"


class RecordsError(TercelError):
    """A file does not hold records."""


def recount(file: BinaryIO, name: str, scene: Scene, score: float | None) -> dict[str, Tally]:
    """The totals of all sources together. `score` starts a track, in records that have none."""
    totals = Totals(scene)
    runs: OrderedDict[str, _Run] = OrderedDict()
    classes: set[tuple[str, int]] = set()
    has_warned = False
    for number, entry in _read(file, name):
        run = runs.pop(entry["source"], None)
        if run and entry["time"] < run.time:  # files joined end to end may hold a source twice
            totals.merge(run.finish())
            run = None
        runs[entry["source"]] = run = run or _Run(scene, score or 0.0)
        if len(runs) > _MOST_OPEN_SOURCES:
            totals.merge(runs.popitem(last=False)[1].finish())

        found = entry["detections"]
        if len(classes) < _MOST_CLASSES:
            classes.update((each["label"], each["class_id"]) for each in found)
        if found and _is_tracked(found) and score is not None:
            raise UsageError(
                f"--score cannot apply, since {name} is tracked already; leave it out."
            )
        if found and not _is_tracked(found) and not has_warned:
            has_warned = True
            log.warning(
                "%s has records without tracks, so they are tracked now. That is weaker, since the"
                " faint detections that bridge gaps are missing; detect with --track instead.",
                name,
            )
        try:
            run.add(entry)
        except CrowdError as error:
            raise RecordsError(f"At line {number} of {name}, {error}") from None
    for run in runs.values():
        totals.merge(run.finish())
    _warn_of_absent_classes(scene, classes, name)
    return totals.as_dict()


def _is_tracked(found: list[RecordedDetection]) -> bool:
    return "track_id" in found[0]


class _Run:
    """The records of one source, in order."""

    def __init__(self, scene: Scene, score: float) -> None:
        self.time = 0.0
        self._scene, self._score = scene, score
        self._counter = SceneCounter(scene)
        self._tracker: TrackManager | None = None
        self._tracked = Detections()

    def add(self, entry: Record) -> None:
        self.time, found = entry["time"], entry["detections"]
        if found and not _is_tracked(found):
            self._tracker = self._tracker or TrackManager(self._score)
        elif found:
            self._tracker = None
        if self._scene.ignore:
            size = (entry["width"], entry["height"])
            entry["detections"] = [
                d
                for d in found
                if not self._scene.ignores(d["box"], d["label"], d["class_id"], size)
            ]
        if self._tracker:
            if entry.get("carried"):
                self._tracker.hold(self._tracked, self.time)
            else:
                self._tracked = self._tracker.follow(detections_of(entry), self.time)
            entry["detections"] = recorded_detections(self._tracked)
        self._counter.update(entry)

    def finish(self) -> dict[str, Tally]:
        self._counter.end_tracks()
        return self._counter.totals.as_dict()


def _read(file: BinaryIO, name: str) -> Iterator[tuple[int, Record]]:
    """Each record, after the number of its line."""
    decoder = msgspec.json.Decoder(Record)
    is_empty = True
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), b""), 1):
        text = line.removeprefix(b"\xef\xbb\xbf").strip()
        if not text:
            continue
        if is_empty:
            _check_start(text, name)
        try:
            entry = decoder.decode(text)
        except msgspec.ValidationError as error:
            raise RecordsError(
                f"Line {number} of {name} is no record ({error}); {_REMEDY}."
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if len(line) == LONGEST_LINE:
                raise RecordsError(
                    f"Line {number} of {name} is over {LONGEST_LINE >> 20} MB; {_REMEDY}."
                ) from None
            if is_empty or file.read(4096).strip():
                raise RecordsError(
                    f"Line {number} of {name} is not a whole JSON record; remove it, or {_REMEDY}."
                ) from None
            log.warning("The last line of %s is cut short, and is left out.", name)
            return
        if len(entry["detections"]) > MOST_DETECTIONS:
            raise RecordsError(
                f"Line {number} of {name} has {len(entry['detections']):,} detections, over the"
                f" limit of {MOST_DETECTIONS:,} a frame; detect with a lower --max-detections."
            )
        if any(d["box"][2] < d["box"][0] or d["box"][3] < d["box"][1] for d in entry["detections"]):
            raise RecordsError(
                f"Line {number} of {name} has a box that ends before it starts; give boxes as"
                " x1, y1, x2, y2."
            )
        is_empty = False
        yield number, entry
    if is_empty:
        raise RecordsError(f"{name} is empty; {_REMEDY}.")


def _check_start(line: bytes, name: str) -> None:
    if line.lstrip(b'"').startswith(b"source"):
        raise RecordsError(f"{name} is CSV, which leaves out frames without detections; {_REMEDY}.")
    if line.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise RecordsError(f"{name} is UTF-16 text; save it as UTF-8, or write it with -o.")
    if not line.startswith(b"{"):
        raise RecordsError(f"{name} does not hold records; {_REMEDY}.")


def _warn_of_absent_classes(scene: Scene, classes: set[tuple[str, int]], name: str) -> None:
    """Without the model, a misspelt class looks just like one that never came."""
    for key, shape in scene.keyed_shapes():
        for wanted in shape.classes:
            if not any(Shape("", (), (wanted,)).applies_to(*kind) for kind in classes):
                close = difflib.get_close_matches(wanted, sorted(label for label, _ in classes), 1)
                advice = f"; did you mean {close[0]!r}?" if close else "."
                log.warning(
                    "%s.classes has %r, which is nowhere in %s%s", key, wanted, name, advice
                )
