"""Records of what was found, as JSON Lines or CSV."""

import csv
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tercel.inference.graph import Array
from tercel.postprocess.detections import Detections
from tercel.postprocess.writers.writer import Writer, writing_to
from tercel.preprocess.frame import Frame
from tercel.preprocess.source import Source

STANDARD_OUTPUT = Path("-")
_COLUMNS = "source,frame,time,timestamp,width,height,label,class_id,score,x1,y1,x2,y2,keypoints"
CSV_HEADER = f"{_COLUMNS}\r\n".encode()


def record(source: str, frame: Frame, detections: Detections) -> dict[str, Any]:
    entry: dict[str, Any] = {"source": source, "frame": frame.index, "time": round(frame.time, 6)}
    if frame.timestamp is not None:
        entry["timestamp"] = frame.timestamp.isoformat(timespec="milliseconds")
    found = [
        {"label": label, "class_id": class_id, "score": round(score, 4), "box": _tenths(box)}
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
            detection["keypoints"] = [_tenths(point) for point in points]
    entry.update(width=frame.width, height=frame.height, detections=found)
    return entry


def detections_of(entry: dict[str, Any]) -> Detections:
    """What a record was made from, as rounded there."""
    found = entry["detections"]
    columns = ([each[key] for each in found] for key in ("box", "score", "class_id", "label"))
    points = [each["keypoints"] for each in found if "keypoints" in each]
    boxes, scores, class_ids, labels = columns
    return Detections(boxes, scores, class_ids, labels, points or None)


def _tenths(pixels: list[float]) -> list[float]:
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


def csv_rows(entry: dict[str, Any]) -> bytes:
    """A row for each detection of a record."""
    text = io.StringIO()
    rows = csv.DictWriter(text, _COLUMNS.split(","), extrasaction="ignore")
    for detection in entry["detections"]:
        cells = dict(zip(("x1", "y1", "x2", "y2"), detection["box"], strict=True))
        cells.update(source=as_text_cell(entry["source"]), label=as_text_cell(detection["label"]))
        rows.writerow(entry | detection | cells)
    return text.getvalue().encode()


def as_text_cell(text: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and text != "-"
    return f"'{text}" if is_formula else text
