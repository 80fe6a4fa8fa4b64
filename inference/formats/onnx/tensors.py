"""A file's constants as arrays, and its types. Floats of every width are computed in float32."""

from math import prod
from typing import Any

import numpy as np

from tercel.inference.formats.onnx.refusals import DamagedError, UnsupportedError
from tercel.inference.formats.onnx.schema import Proto
from tercel.inference.graph import Tensor
from tercel.inference.limits import check_tensor_size

DType = np.dtype[Any]
FLOAT32 = np.dtype(np.float32)

# By ONNX's number: the type, and the field that lists the values where they are not raw bytes.
_TYPES = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    3: ("int8", "int32_data"),
    4: ("uint16", "int32_data"),
    5: ("int16", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    9: ("bool", "int32_data"),
    10: ("float16", "int32_data"),
    11: ("float64", "double_data"),
    12: ("uint32", "uint64_data"),
    13: ("uint64", "uint64_data"),
}
_LACKING = {8: "string", 16: "bfloat16", 21: "uint4", 22: "int4"} | dict.fromkeys(
    range(17, 21), "float8"
)


def stored_type(code: int) -> DType:
    if code not in _TYPES:
        raise UnsupportedError(f"it uses the type {_LACKING.get(code, f'numbered {code}')}")
    return np.dtype(_TYPES[code][0])


def working_type(dtype: DType) -> DType:
    return FLOAT32 if dtype.kind == "f" else dtype


def read_constant(proto: Proto) -> Tensor:
    dtype, shape = stored_type(proto.data_type), tuple(proto.dims)
    tensor = Tensor(proto.name, shape, working_type(dtype))
    if min(shape, default=0) < 0:
        raise DamagedError(f"tensor {proto.name!r} has shape {list(shape)}")
    check_tensor_size(tensor)
    # A bool and a float16 are both stored as an unsigned integer.
    bits = np.dtype(f"u{dtype.itemsize}") if proto.data_type in (9, 10) else dtype
    raw, listed = proto.raw_data, getattr(proto, _TYPES[proto.data_type][1])
    if (len(raw) or len(listed) * dtype.itemsize) != prod(shape) * dtype.itemsize:
        raise DamagedError(f"the data of tensor {proto.name!r} does not fit shape {list(shape)}")
    wide = {"f": np.float64, "i": np.int64, "u": np.uint64 if bits.itemsize > 2 else np.int64}
    with np.errstate(all="ignore"):
        values = np.frombuffer(raw, bits) if raw else np.array(listed, wide[bits.kind]).astype(bits)
        values = values != 0 if dtype.kind == "b" else values.view(dtype)
        tensor.data = values.astype(tensor.dtype, copy=False).reshape(shape)
    return tensor
