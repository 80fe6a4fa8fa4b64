"""What a model file says about itself: TFLite metadata, and the files packed behind the model."""

import ast
import io
import json
import logging
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercel.inference.graph import Array

logger = logging.getLogger(__name__)

MAX_PACKED_BYTES = 4 << 20
_NORMALISATION = 1  # ProcessUnitOptions
_LABEL_FILES = (2, 3)  # AssociatedFileType: axis labels and value labels
_ULTRALYTICS_FILES = ("metadata.json", "meta.txt")  # the second holds a Python dict
_DAMAGE = (
    *(struct.error, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, SyntaxError, LookupError, TypeError),
)


@dataclass(frozen=True)
class AnchorDecoding:
    """MediaPipe's DETECTOR_METADATA."""

    anchors: Array  # [n, 4]: centre y, centre x, height, width, as fractions of the input
    coordinates: int
    keypoint_offset: int
    keypoints: int
    values_per_keypoint: int
    scales: tuple[float, ...]  # x, y, width, height
    exponential: bool
    sigmoid: bool


@dataclass
class Metadata:
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    output_names: list[str] = field(default_factory=list)
    decoding: AnchorDecoding | None = None
    label_files: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    ultralytics: dict[str, Any] = field(default_factory=dict)


def read_metadata(content: bytes, flatbuffer: bytes | None) -> Metadata:
    """From a file and its TFLITE_METADATA entry. A damaged part is left out, with a warning."""
    metadata = Metadata()
    for read, source in ((_read_flatbuffer, flatbuffer), (_read_packed_files, content)):
        try:
            if source:
                read(bytes(source), metadata)
        except _DAMAGE as error:
            logger.warning("Part of the model's metadata is damaged and is not used (%s).", error)
    return metadata


class _Table:
    """A flatbuffer table whose fields are read by id. Every read is bounds-checked by `struct`."""

    def __init__(self, buffer: bytes, reference: int = 0) -> None:
        self._buffer = buffer
        self._start = reference + self._read("I", reference)
        self._vtable = self._start - self._read("i", self._start)

    def _read(self, kind: str, position: int) -> Any:
        return struct.unpack_from("<" + kind, self._buffer, position)[0]

    def _find(self, field_id: int) -> int:
        slot = 4 + 2 * field_id
        present = slot < self._read("H", self._vtable)
        offset = self._read("H", self._vtable + slot) if present else 0
        return int(offset and self._start + offset)

    def scalar(self, field_id: int, kind: str) -> Any:
        position = self._find(field_id)
        return position and self._read(kind, position)

    def table(self, field_id: int) -> "_Table | None":
        position = self._find(field_id)
        return _Table(self._buffer, position) if position else None

    def _span(self, field_id: int) -> tuple[int, int]:
        position = self._find(field_id)
        if not position:
            return 0, 0
        start = position + self._read("I", position)
        return start + 4, self._read("I", start)

    def vector(self, field_id: int, dtype: str) -> Array:
        start, count = self._span(field_id)
        return np.frombuffer(self._buffer, dtype, count, start)

    def text(self, field_id: int) -> str:
        return self.vector(field_id, "u1").tobytes().decode(errors="replace")

    def tables(self, field_id: int) -> Iterator["_Table"]:
        start, count = self._span(field_id)
        return (_Table(self._buffer, start + 4 * position) for position in range(count))


def _read_flatbuffer(buffer: bytes, metadata: Metadata) -> None:
    """Field ids are those of metadata_schema.fbs."""
    subgraph = next(_Table(buffer).tables(3), None)
    if subgraph is None:
        return
    for tensor in subgraph.tables(2):
        for unit in tensor.tables(4):
            if unit.scalar(0, "B") == _NORMALISATION and (options := unit.table(1)):
                # Through text, so that float32's 123.675 stays 123.675.
                metadata.mean = tuple(float(str(value)) for value in options.vector(0, "<f4"))
                metadata.std = tuple(float(str(value)) for value in options.vector(1, "<f4"))
    for tensor in subgraph.tables(3):
        metadata.output_names.append(tensor.text(0))
        files = tensor.tables(6)
        metadata.label_files += [f.text(0) for f in files if f.scalar(2, "B") in _LABEL_FILES]
    for custom in subgraph.tables(9):
        if custom.text(0) == "DETECTOR_METADATA":
            metadata.decoding = _read_decoding(_Table(custom.vector(1, "u1").tobytes()))


def _read_decoding(root: _Table) -> AnchorDecoding | None:
    """Field ids are those of object_detector_metadata_schema.fbs."""
    anchor_options, options = root.table(1), root.table(2)
    fixed = anchor_options and anchor_options.table(0)
    if fixed is None or options is None:
        return None
    anchors = [[anchor.scalar(i, "f") for i in (1, 0, 3, 2)] for anchor in fixed.tables(0)]
    return AnchorDecoding(
        anchors=np.array(anchors, np.float64).reshape(-1, 4),
        coordinates=options.scalar(2, "i"),
        keypoint_offset=options.scalar(3, "i"),
        keypoints=options.scalar(4, "i"),
        values_per_keypoint=options.scalar(5, "i"),
        scales=tuple(options.scalar(i, "f") for i in (6, 7, 8, 9)),
        exponential=bool(options.scalar(10, "?")),
        sigmoid=bool(options.scalar(11, "?")),
    )


def _read_packed_files(content: bytes, metadata: Metadata) -> None:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def text(name: str) -> str:
            if archive.getinfo(name).file_size > MAX_PACKED_BYTES:
                raise ValueError(f"{name} is over {MAX_PACKED_BYTES >> 20} MB")
            return archive.read(name).decode("utf-8-sig")

        packed = archive.namelist()
        for name in packed:
            if name.endswith(_ULTRALYTICS_FILES):
                parse = json.loads if name.endswith(".json") else ast.literal_eval
                record = parse(text(name))
                if isinstance(record, dict) and "names" in record:
                    names = record["names"]
                    if isinstance(names, dict):
                        names = [names[key] for key in sorted(names, key=int)]
                    metadata.ultralytics, metadata.labels = record, [str(name) for name in names]
                    return
        declared = [name for name in metadata.label_files if name in packed]
        by_name = [name for name in packed if re.search(r"(label|class).*\.txt$", name, re.I)]
        for name in [*declared, *by_name][:1]:
            metadata.labels = [line.strip() for line in text(name).rstrip().splitlines()]
