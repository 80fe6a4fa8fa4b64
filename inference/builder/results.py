"""The number, types and scales of a node's outputs, which a file states and a builder infers."""

from collections.abc import Collection
from typing import Any

import numpy as np

from tercel.common.errors import UsageError
from tercel.inference.graph import Node, Quantization, Tensor
from tercel.inference.ops.binary import COMPARISONS, ELEMENTWISE_BINARY
from tercel.inference.ops.checks import checked_axis, is_quantized
from tercel.inference.ops.detection import DETECTION_POSTPROCESS
from tercel.inference.ops.product import PRODUCTS
from tercel.inference.ops.unary import ELEMENTWISE_UNARY

# The input that carries the values, where it is not the first.
_DATA_POSITIONS = {
    **dict.fromkeys(("EMBEDDING_LOOKUP", "FILL", "SCATTER_ND", "SELECT", "SELECT_V2", "SPLIT"), 1),
    **dict.fromkeys(("ONE_HOT", "SPARSE_TO_DENSE", "TRANSPOSE_CONV"), 2),
}
# The types of the outputs. None is the type of the data, which is the default.
_TYPES: dict[str, list[str | None]] = {
    **{op: ["bool"] for op in COMPARISONS},
    **{op: ["int32"] for op in ("BUCKETIZE", "RANK", "SHAPE")},
    **{op: ["int64"] for op in ("ARG_MAX", "ARG_MIN", "WHERE")},
    "DEQUANTIZE": ["float32"],
    "NON_MAX_SUPPRESSION_V4": ["int32", "int32"],
    "NON_MAX_SUPPRESSION_V5": ["int32", "float32", "int32"],
    "QUANTIZE": ["int8"],
    "TOPK_V2": [None, "int32"],
    "UNIQUE": [None, "int32"],
    DETECTION_POSTPROCESS: ["float32"] * 4,
}
# The real range that TFLite fixes for a quantised output.
_FIXED_RANGES = {
    "L2_NORMALIZATION": (-1, 1),
    "LOGISTIC": (0, 1),
    "LOG_SOFTMAX": (-255 / 16, 1 / 16),
    "SOFTMAX": (0, 1),
    "TANH": (-1, 1),
}
_MAY_KEEP_SCALE = {"CONCATENATION", "MEAN", "PACK", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"}
_NEEDS_SCALE = (
    (ELEMENTWISE_UNARY | ELEMENTWISE_BINARY | {*PRODUCTS, "REDUCE_PROD", "SUM"})
    - {"CAST", "MAXIMUM", "MINIMUM"}
    - _MAY_KEEP_SCALE
    - set(_FIXED_RANGES)
)


def data_position(op: str) -> int:
    return _DATA_POSITIONS.get(op, 0)


def make_outputs(
    node: Node, dtype: np.dtype[Any] | None, quantization: Quantization | None
) -> list[Tensor]:
    """Outputs without shapes. `dtype` and `quantization` are the caller's, for the first one."""
    op, data = node.op, node.inputs[data_position(node.op)]
    method = op.lower()
    if op in ("BITCAST", "CAST") and dtype is None:
        raise UsageError(f"{method} needs the type of its result; give dtype=.")
    outputs = []
    for position, fixed in enumerate(_TYPES.get(op) or [None] * _part_count(node, data)):
        tensor = Tensor(f"{method}_{node.index}", (), np.dtype(fixed or data.dtype))
        if position:
            tensor.name += f":{position}"
        elif dtype is not None:
            tensor.dtype = dtype
        elif op == "EMBEDDING_LOOKUP" and data.quantization:
            tensor.dtype = np.dtype(np.float32)
        carries_data = not fixed and tensor.dtype == data.dtype and op != "CAST"
        if op == "QUANTIZE" or (carries_data and is_quantized(data)):
            tensor.quantization = _quantization(op, data, quantization)
        elif quantization and not position:
            raise UsageError(f"the result of {method} is not quantised here; leave out scale=.")
        outputs.append(tensor)
    return outputs


def _part_count(node: Node, data: Tensor) -> int:
    if node.op == "SPLIT":
        node.require(node.options["num_splits"] > 0, "it needs num_splits=")
        return int(node.options["num_splits"])
    if node.op == "SPLIT_V":
        return node.inputs[1].size
    if node.op == "UNPACK":
        axis = node.options["axis"]
        return int(node.options["num"] or data.shape[checked_axis(node, axis, len(data.shape))])
    return 1


def _quantization(op: str, data: Tensor, given: Quantization | None) -> Quantization | None:
    if given:
        if op not in _NEEDS_SCALE | _MAY_KEEP_SCALE and op not in _FIXED_RANGES:
            raise UsageError(f"{op.lower()} keeps its input's scale; use quantize to change it.")
        return given
    if op in _NEEDS_SCALE:
        raise UsageError(f"the result of {op.lower()} is quantised; give scale= and zero_point=.")
    if op not in _FIXED_RANGES:
        return data.quantization
    low, high = _FIXED_RANGES[op]
    if data.dtype == np.int16:
        return Quantization.per_tensor(round(max(-low, high)) / 32768, 0)
    scale = (high - low) / 256
    return Quantization.per_tensor(scale, np.iinfo(data.dtype).min - round(low / scale))


def complete_options(node: Node, given: Collection[str]) -> None:
    """Fill in the options that only repeat what the tensors say. Those `given` must agree."""
    derived = {
        "num": len(node.outputs),
        "num_splits": len(node.outputs),
        "values_count": len(node.inputs),
        "in_data_type": node.inputs[0].dtype.name.upper(),
        "out_data_type": node.output.dtype.name.upper(),
        "out_type": node.output.dtype.name.upper(),
        "output_type": node.output.dtype.name.upper(),
        "idx_out_type": node.outputs[-1].dtype.name.upper(),
    }
    if node.op == "DEPTHWISE_CONV_2D" and not node.output.dynamic:
        derived["depth_multiplier"] = node.output.shape[3] // node.inputs[0].shape[3]
    for key in derived.keys() & node.options.keys():
        if key in given and node.options[key] != derived[key]:
            remedy = "dtype= sets the type of the first result" if "type" in key else "leave it out"
            raise UsageError(
                f"{key} of {node.op.lower()} is {node.options[key]}, but its tensors make it"
                f" {derived[key]}; {remedy}."
            )
        node.options[key] = derived[key]
