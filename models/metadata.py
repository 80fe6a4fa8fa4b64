"""What a model file says about itself: its metadata, and the files packed behind the model."""

import ast
import io
import json
import logging
import re
import struct
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct, field

from tercel.common.types import Array
from tercel.inference.formats import Model
from tercel.inference.formats.tflite.flatbuffer import DamagedError, Flatbuffer, Table

logger = logging.getLogger(__name__)

MAX_PACKED_BYTES = 4 << 20
_NORMALISATION = 1  # ProcessUnitOptions
_LABEL_FILES = (2, 3)  # AssociatedFileType: axis labels and value labels
_ULTRALYTICS_FILES = ("metadata.json", "meta.txt")  # the second holds a Python dict
_LITERALS = {"names", "stride", "imgsz", "kpt_shape", "end2end"}  # in ONNX; the rest is text
_DAMAGE = (
    *(struct.error, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(DamagedError, ValueError, SyntaxError, LookupError, TypeError, MemoryError),
)


class AnchorDecoding(Struct, frozen=True):
    """MediaPipe's DETECTOR_METADATA."""

    anchors: Array  # [n, 4]: centre y, centre x, height, width, as fractions of the input
    coordinates: int
    keypoint_offset: int
    keypoints: int
    values_per_keypoint: int
    scales: tuple[float, ...]  # x, y, width, height
    exponential: bool
    sigmoid: bool


class Metadata(Struct):
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    output_names: list[str] = field(default_factory=list)
    decoding: AnchorDecoding | None = None
    label_files: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    ultralytics: dict[str, Any] = field(default_factory=dict)


def read_metadata(model: Model) -> Metadata:
    """Damaged parts only give a warning."""
    metadata = Metadata()
    for read in (_read_flatbuffer, _read_properties, _read_packed_files):
        try:
            read(model, metadata)
        except _DAMAGE as error:
            logger.warning("Part of the model's metadata is damaged and is not used (%s).", error)
    return metadata


def _read_flatbuffer(model: Model, metadata: Metadata) -> None:
    """Field ids are those of metadata_schema.fbs."""
    buffer = model.metadata.get("TFLITE_METADATA")
    subgraphs = Flatbuffer(bytes(buffer)).root().tables(3) if buffer else []
    if not subgraphs:
        return
    subgraph = subgraphs[0]
    for tensor in subgraph.tables(2):
        for unit in tensor.tables(4):
            if unit.scalar(0, "B") == _NORMALISATION and (options := unit.table(1)):
                # Converted through text, so that float32's 123.675 stays 123.675.
                metadata.mean = tuple(float(str(value)) for value in options.array(0, np.float32))
                metadata.std = tuple(float(str(value)) for value in options.array(1, np.float32))
    for tensor in subgraph.tables(3):
        metadata.output_names.append(tensor.text(0))
        files = tensor.tables(6)
        metadata.label_files += [f.text(0) for f in files if f.scalar(2, "B") in _LABEL_FILES]
    for custom in subgraph.tables(9):
        if custom.text(0) == "DETECTOR_METADATA":
            metadata.decoding = _read_decoding(Flatbuffer(bytes(custom.view(1))).root())


def _read_decoding(root: Table) -> AnchorDecoding | None:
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


def _read_properties(model: Model, metadata: Metadata) -> None:
    """Ultralytics writes each value into an ONNX file as Python prints it.

    The YOLOv5 and YOLOv9 repositories write only `stride` and `names`.
    """
    if "names" not in model.metadata:
        return
    record: dict[str, Any] = {}
    for key, value in model.metadata.items():
        if len(value) > MAX_PACKED_BYTES:
            raise ValueError(f"{key} is over {MAX_PACKED_BYTES >> 20} MB")
        record[key] = bytes(value).decode(errors="replace")
    if "stride" in record:
        metadata.ultralytics = record  # now, so that it tells the task even if a name is damaged
    for key in record.keys() & _LITERALS:
        record[key] = ast.literal_eval(record[key])
    metadata.labels = _class_names(record)


def _class_names(record: Mapping[str, Any]) -> list[str]:
    names = record["names"]
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    if not isinstance(names, list | tuple):
        raise ValueError("its names are not a list")
    return [str(name) for name in names]


def _read_packed_files(model: Model, metadata: Metadata) -> None:
    if not zipfile.is_zipfile(io.BytesIO(model.content)):
        return
    with zipfile.ZipFile(io.BytesIO(model.content)) as archive:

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
                    metadata.ultralytics, metadata.labels = record, _class_names(record)
                    return
        declared = [name for name in metadata.label_files if name in packed]
        by_name = [name for name in packed if re.search(r"(label|class).*\.txt$", name, re.I)]
        for name in [*declared, *by_name][:1]:
            metadata.labels = [line.strip() for line in text(name).rstrip().splitlines()]
