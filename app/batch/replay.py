"""Making further outputs from saved records, without the model."""

from pathlib import Path
from typing import Any, Self

import msgspec

from tercel.inference.errors import TercelError
from tercel.postprocess.detections import Detections
from tercel.postprocess.writers.records import CSV_HEADER, csv_rows, detections_of
from tercel.preprocess.frame import Frame
from tercel.preprocess.source import printable


def write_csv(records: Path, path: Path) -> None:
    with records.open("rb") as lines, path.open("wb") as file:
        file.write(CSV_HEADER)
        file.writelines(csv_rows(_decode(line, records)) for line in lines)


class Replay:
    """Stands in for a detector, which must be given the same frames again, in order."""

    def __init__(self, records: Path) -> None:
        self._path = records
        self._lines = records.open("rb")

    def __call__(self, frame: Frame) -> Detections:
        entry = _decode(self._lines.readline(), self._path)
        if entry["frame"] != frame.index:
            raise _changed(self._path)
        return detections_of(entry)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lines.close()


def _decode(line: bytes, path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except msgspec.DecodeError:
        raise _changed(path) from None


def _changed(path: Path) -> TercelError:
    return TercelError(f"{printable(path)} no longer fits its video; delete it and run again.")
