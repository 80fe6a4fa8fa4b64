"""Records of what was found, as JSON Lines or CSV."""

import csv
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec

from tercel.common.arrays import Array
from tercel.postprocess.detections import Detections
from tercel.postprocess.writers.writer import Writer, writing_to
from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.source import Source

STANDARD_OUTPUT = Path("-")
_COLUMNS = (
    "source,frame,time,timestamp,width,height,label,class_id,score,x1,y1,x2,y2,keypoints,"
    "track_id,carried"
)
CSV_HEADER = f"{_COLUMNS}\r\n".encode()


# The limits are checked when a record is read back. They keep all arithmetic on it finite.
_Pixels = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
_Whole = Annotated[int, msgspec.Meta(ge=-(1 << 53), le=1 << 53)]
_Side = Annotated[int, msgspec.Meta(ge=1, le=1 << 30)]


class RecordedDetection(TypedDict):
    label: str
    class_id: _Whole
    score: Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
    box: Annotated[list[_Pixels], msgspec.Meta(min_length=4, max_length=4)]
    keypoints: NotRequired[list[list[float]]]
    track_id: NotRequired[_Whole | None]


class Record(TypedDict):
    source: str
    frame: int
    time: Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
    timestamp: NotRequired[str]
    width: _Side
    height: _Side
    detections: list[RecordedDetection]
    events: NotRequired[list[Any]]
    carried: NotRequired[bool]


class Noted(Detections):
    """Detections on their way to the writers, with the further keys of their frame's record."""

    __slots__ = ("carried", "events")
    carried: bool
    events: list[Any] | None

    @classmethod
    def of(cls, detections: Detections, carried: bool, events: list[Any] | None) -> "Noted":
        noted = cls._unchecked(*detections._fields())
        noted.carried, noted.events = carried, events
        return noted


def record(source: str, frame: Frame, detections: Detections) -> Record:
    entry: Any = {"source": source, "frame": frame.index, "time": rounded_time(frame)}
    if frame.timestamp is not None:
        entry["timestamp"] = frame.timestamp.isoformat(timespec="milliseconds")
    entry.update(width=frame.width, height=frame.height, detections=recorded_detections(detections))
    if isinstance(detections, Noted):
        if detections.events is not None:
            entry["events"] = detections.events
        if detections.carried:
            entry["carried"] = True
    made: Record = entry
    return made


def recorded_detections(detections: Detections) -> list[RecordedDetection]:
    found: list[RecordedDetection] = [
        {"label": label, "class_id": class_id, "score": round(score, 4), "box": tenths(box)}
        for label, class_id, score, box in zip(
            detections.labels.tolist(),
            detections.class_ids.tolist(),
            detections.scores.tolist(),
            detections.boxes.tolist(),
            strict=True,
        )
    ]
    if detections.keypoints is not None:
        for detection, points in zip(found, detections.keypoints.tolist(), strict=True):
            detection["keypoints"] = [tenths(point) for point in points]
    if detections.track_ids is not None:
        for detection, track_id in zip(found, detections.track_ids.tolist(), strict=True):
            detection["track_id"] = track_id if track_id >= 0 else None
    return found


def detections_of(entry: Record) -> Detections:
    """What a record was made from, as rounded there."""
    found: list[Any] = entry["detections"]
    columns = ([each[key] for each in found] for key in ("box", "score", "class_id", "label"))
    points = [each["keypoints"] for each in found if "keypoints" in each]
    tracks = [each["track_id"] for each in found if "track_id" in each]
    track_ids = [-1 if track_id is None else track_id for track_id in tracks]
    boxes, scores, class_ids, labels = columns
    return Detections(boxes, scores, class_ids, labels, points or None, track_ids or None)


def rounded_time(frame: Frame) -> float:
    return round(frame.time, 6)


def tenths(pixels: list[float]) -> list[float]:
    return [round(value * 10) / 10 for value in pixels]


class _LineWriter(Writer):
    """Hands each frame's lines to the system in one piece, so that whenever the run ends, even
    by SIGKILL, the file holds whole lines and a reader sees them without delay."""

    def __init__(self, path: Path, source: Source) -> None:
        super().__init__(path, source)
        self._file: io.FileIO | None = None
        self._size = 0

    def _append(self, lines: bytes) -> None:
        with writing_to(self._path):
            if self._path == STANDARD_OUTPUT:
                sys.stdout.flush()
                sys.stdout.buffer.write(lines)
                sys.stdout.buffer.flush()
                return
            if self._file is None:
                self._file = io.FileIO(self._path, "w")
            try:
                written = 0
                while written < len(lines):
                    written += os.write(self._file.fileno(), lines[written:])
            except OSError:
                with suppress(OSError):  # a full disk may have taken half a line
                    self._file.truncate(self._size)
                raise
            self._size += written

    def close(self) -> None:
        if self._file is not None:
            with writing_to(self._path):
                self._file.close()


class JsonLinesWriter(_LineWriter):
    def write(self, frame: Frame, detections: Detections, picture: Array | None) -> None:
        self._append(msgspec.json.encode(record(self._source.name, frame, detections)) + b"\n")


class CsvWriter(_LineWriter):
    def write(self, frame: Frame, detections: Detections, picture: Array | None) -> None:
        rows = csv_rows(record(self._source.name, frame, detections))
        self._append(CSV_HEADER + rows if self._file is None else rows)


def csv_rows(entry: Record) -> bytes:
    """A row for each detection of a record."""
    text = io.StringIO()
    rows = csv.DictWriter(text, _COLUMNS.split(","), extrasaction="ignore")
    for detection in entry["detections"]:
        cells: dict[str, Any] = dict(zip(("x1", "y1", "x2", "y2"), detection["box"], strict=True))
        cells.update(source=as_text_cell(entry["source"]), label=as_text_cell(detection["label"]))
        cells["carried"] = "true" if entry.get("carried") else ""
        rows.writerow({**entry, **detection, **cells})
    return text.getvalue().encode()


def as_text_cell(text: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and text != "-"
    return f"'{text}" if is_formula else text
