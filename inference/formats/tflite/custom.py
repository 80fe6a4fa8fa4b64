"""The options of custom operators, each of which has an encoding of its own."""

import struct
from typing import Any

from tercel.inference.formats.tflite.flatbuffer import DamagedError
from tercel.inference.ops.detection import DETECTION_POSTPROCESS
from tercel.inference.ops.mediapipe import TRANSPOSE_CONV_BIAS

_MAX_FLEXBUFFER_BYTES = 4096


def read_custom_options(op: str, raw: memoryview) -> dict[str, Any]:
    if op == DETECTION_POSTPROCESS:
        return _numbers_of_flexbuffer(op, raw)
    if op == TRANSPOSE_CONV_BIAS:  # a C struct
        padding, stride_w, stride_h = struct.unpack_from("<3i", raw)
        name = {1: "SAME", 2: "VALID"}.get(padding, f"number {padding}")
        return {"padding": name, "stride_w": stride_w, "stride_h": stride_h}
    return {}


def _numbers_of_flexbuffer(op: str, raw: memoryview) -> dict[str, Any]:
    """The numbers in a map. Nested values are never followed, since they could form a cycle."""
    from flatbuffers import flexbuffers

    if len(raw) > _MAX_FLEXBUFFER_BYTES:
        raise DamagedError(f"the options of {op} take {len(raw):,} bytes")
    try:
        entries = flexbuffers.GetRoot(bytes(raw)).AsMap
        keys = entries.Keys
        values = {keys[i].AsKey: entries.Values[i] for i in range(min(len(keys), len(raw)))}
        return {
            key: value.Value for key, value in values.items() if value.IsNumeric or value.IsBool
        }
    except Exception as error:  # the library has no error of its own for a malformed buffer
        raise DamagedError(f"the options of {op} are unreadable") from error
