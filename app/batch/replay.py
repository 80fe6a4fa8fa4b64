"""Making further outputs from saved records, without the model."""

from pathlib import Path
from typing import BinaryIO

import msgspec

from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.track_stage import TrackStage
from tercel.common.errors import TercelError
from tercel.common.text import printable
from tercel.postprocess.detections import Detections
from tercel.postprocess.records import Record, detections_of
from tercel.postprocess.tracking.trails import Trails
from tercel.postprocess.writers.lines import CSV_HEADER, csv_rows
from tercel.preprocess.frame import Frame


def write_csv(records: Path, path: Path) -> None:
    with records.open("rb") as lines, path.open("wb") as file:
        file.write(CSV_HEADER)
        file.writelines(csv_rows(_decode(line, records)) for line in lines)


class Replay(TrackStage):
    """Reads detections and their tracks back. It must be given the same frames again, in order."""

    def __init__(self, records: BinaryIO, source: str, options: PipelineOptions) -> None:
        super().__init__(source, options)
        self._lines, self._path = records, Path(records.name)
        self._trails = Trails()

    def _identify(self, frame: Frame, found: Detections | None) -> tuple[Detections, bool]:
        entry = _decode(self._lines.readline(), self._path)
        if entry["frame"] != frame.index:
            raise _changed(self._path)
        detections = self._trails.attach(detections_of(entry), entry["time"])
        return detections, entry.get("carried", False)


def _decode(line: bytes, path: Path) -> Record:
    try:
        return msgspec.json.decode(line, type=Record)
    except msgspec.DecodeError:
        raise _changed(path) from None


def _changed(path: Path) -> TercelError:
    return TercelError(f"{printable(path)} no longer fits its video; delete it and run again.")
