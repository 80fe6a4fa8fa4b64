"""Writes TFLite metadata, and packs files behind a model as its writers do."""

import io
import zipfile

import flatbuffers
import numpy as np

from tests.support.models import to_tflite


def _flatbuffer(root):
    """A dict is a table by field id, a list a vector of tables, and a NumPy value a scalar."""
    builder = flatbuffers.Builder(1024)
    slots = {
        "uint8": builder.PrependUint8Slot,
        "int32": builder.PrependInt32Slot,
        "float32": builder.PrependFloat32Slot,
    }

    def write(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            offsets = [write(entry) for entry in value]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        offsets = {i: write(v) for i, v in value.items() if not isinstance(v, np.generic)}
        builder.StartObject(max(value, default=0) + 1)
        for i, field in value.items():
            if i in offsets:
                builder.PrependUOffsetTRelativeSlot(i, offsets[i], 0)
            else:
                slots[field.dtype.name](i, field.item(), 0)
        return builder.EndObject()

    builder.Finish(write(root))
    return bytes(builder.Output())


def detector_metadata(anchors, classes, scales, *, exponential, sigmoid):
    """MediaPipe's DETECTOR_METADATA, for anchors of centre y, centre x, height and width."""
    fixed = [dict(enumerate(np.float32(anchor)[[1, 0, 3, 2]])) for anchor in anchors]
    options = {0: np.int32(classes), 1: np.int32(len(anchors)), 2: np.int32(4)}
    options |= dict(enumerate(np.float32(scales), 6))
    options |= {10: np.uint8(exponential), 11: np.uint8(sigmoid)}
    return _flatbuffer({1: {0: {0: fixed}}, 2: options})


def tflite_metadata(*, mean=None, std=None, outputs=(), label_file=None, decoding=None):
    picture = {0: "image"}
    if mean is not None:
        picture[4] = [{0: np.uint8(1), 1: {0: np.float32([mean]), 1: np.float32([std])}}]
    described = [{0: name} for name in outputs]
    if label_file:
        described[-1][6] = [{0: label_file, 2: np.uint8(2)}]
    subgraph = {2: [picture], 3: described}
    if decoding:
        subgraph[9] = [{0: "DETECTOR_METADATA", 1: np.frombuffer(decoding, np.uint8)}]
    return _flatbuffer({3: [subgraph]})


def model_file(graph, metadata=None, files=None):
    content = io.BytesIO(to_tflite(graph, metadata=metadata and {"TFLITE_METADATA": metadata}))
    if files:
        with zipfile.ZipFile(content, "a") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    return content.getvalue()
