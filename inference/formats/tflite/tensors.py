"""Tensors: their types, constant data and quantisation."""

import numpy as np

from tercel.common.errors import ModelError
from tercel.common.types import Array
from tercel.inference.formats.tflite.flatbuffer import DamagedError, Table
from tercel.inference.formats.tflite.schema import enum_names
from tercel.inference.formats.tflite.sparse import densify
from tercel.inference.graph import Quantization, Tensor
from tercel.inference.limits import MAX_RANK, check_memory, check_tensor_size
from tercel.inference.validation import quantization_fault

DTYPES = {
    name.upper(): np.dtype(name)
    for name in (
        *("float16", "float32", "float64", "bool"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
}

# Field ids of Tensor, Buffer and QuantizationParameters.
_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTIZATION, _IS_VARIABLE, _SPARSITY, _SIGNATURE = range(8)
_EXTERNAL_BUFFER = 10
_DATA, _OFFSET, _SIZE = range(3)
_SCALE, _ZERO_POINT, _DETAILS_TYPE, _DETAILS, _QUANTIZED_DIMENSION = range(2, 7)

_REEXPORT = "export the model as float32, float16 or int8"


class TensorReader:
    """Reads the tensors of one file, counting the memory of those that must be unpacked."""

    def __init__(self, buffers: list[Table]) -> None:
        self._buffers = buffers
        self._unpacked_bytes = 0

    def buffer(self, index: int) -> memoryview:
        if index >= len(self._buffers):
            if index == 0:
                return memoryview(b"")
            raise DamagedError(f"it has no buffer {index}")
        buffer = self._buffers[index]
        offset = buffer.scalar(_OFFSET, "Q")
        if offset > 1:  # the bytes lie after the flatbuffer
            return buffer.file.span(offset, buffer.scalar(_SIZE, "Q"))
        return buffer.view(_DATA)

    def read(self, table: Table, index: int) -> Tensor:
        name, shape = table.text(_NAME), table.integers(_SHAPE)
        code = table.scalar(_TYPE, "b")
        kind = enum_names("TensorType").get(code, f"number {code}")
        raw = self.buffer(table.scalar(_BUFFER, "I"))
        dtype = DTYPES.get("INT8" if kind == "INT4" and raw else kind)
        if dtype is None:
            raise ModelError(f"tensor {name!r} has type {kind}, which is unsupported; {_REEXPORT}.")
        if table.scalar(_IS_VARIABLE, "B"):
            raise ModelError(
                f"tensor {name!r} keeps state between runs, which is unsupported;"
                " export the model with its state as inputs and outputs."
            )
        if table.scalar(_EXTERNAL_BUFFER, "I"):
            raise ModelError(
                f"tensor {name!r} is stored in another file; export the model as a single file."
            )

        if len(shape) > MAX_RANK:
            raise ModelError(f"tensor {name!r} has over {MAX_RANK} axes, which is the limit.")
        signature = table.integers(_SIGNATURE)
        if min(shape, default=0) < 0:
            if raw or min(shape) < -1:
                raise DamagedError(f"tensor {name!r} has shape {list(shape)}")
            signature, shape = shape, tuple(abs(extent) for extent in shape)
        tensor = Tensor(name, shape, dtype, index=index)
        if signature and len(signature) == len(shape):
            tensor.shape_signature = signature
        if raw:
            tensor.data = self._constant(tensor, raw, kind == "INT4", table.table(_SPARSITY))
        if dtype.kind in "iu" and (parameters := table.table(_QUANTIZATION)):
            _read_quantization(tensor, parameters)
        return tensor

    def _constant(
        self, tensor: Tensor, raw: memoryview, nibbles: bool, sparsity: Table | None
    ) -> Array:
        needed = (tensor.size + 1) // 2 if nibbles else tensor.nbytes
        if len(raw) % tensor.dtype.itemsize or (len(raw) != needed and not sparsity):
            raise DamagedError(
                f"tensor {tensor.name!r} of shape {list(tensor.shape)} holds {len(raw):,} bytes"
            )
        values = np.frombuffer(raw, tensor.dtype)
        is_bool = tensor.dtype.kind == "b"
        if nibbles or sparsity or is_bool or not values.flags.aligned:
            check_tensor_size(tensor)
            self._unpacked_bytes += tensor.nbytes
            check_memory(self._unpacked_bytes, "unpacking the model's constants")
        if nibbles:  # the low nibble comes first; shifts extend the sign
            values = np.stack([values << 4 >> 4, values >> 4], axis=1).reshape(-1)
        elif is_bool:
            values = values.view(np.uint8) != 0
        elif not values.flags.aligned:
            values = values.copy()
        data = densify(tensor, values, sparsity) if sparsity else values[: tensor.size]
        data = data.reshape(tensor.shape)
        data.flags.writeable = False
        return data


def _read_quantization(tensor: Tensor, parameters: Table) -> None:
    if parameters.scalar(_DETAILS_TYPE, "B"):
        raise ModelError(
            f"tensor {tensor.name!r} has blockwise or custom quantisation, which is unsupported;"
            " export the model with per-channel scales."
        )
    scales = parameters.array(_SCALE, np.float32).copy()
    if not np.count_nonzero(scales):  # older converters give plain integers a scale of 0
        return
    zero_points = parameters.array(_ZERO_POINT, np.int64).copy()
    axis = 0
    if scales.size > 1:
        scales[scales == 0] = np.finfo(np.float32).tiny  # a channel whose weights are all 0
        if len(tensor.shape) > 1:
            axis = parameters.scalar(_QUANTIZED_DIMENSION, "i")
    if zero_points.size < 2:  # absent, or shared by every channel
        zero_points = np.full(scales.size, zero_points[0] if zero_points.size else 0, np.int64)
    tensor.quantization = Quantization(scales, zero_points, axis)
    if fault := quantization_fault(tensor):
        raise DamagedError(fault)
