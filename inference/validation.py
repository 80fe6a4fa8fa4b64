"""What every graph must satisfy before its operators are checked, whether read or built."""

import math
from functools import cache
from typing import Any

import numpy as np

from tercel.inference.graph import Graph, Tensor


@cache
def _range_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, limits.max


def quantization_fault(tensor: Tensor) -> str | None:
    """What is wrong with a tensor's scales and zero points, if anything."""
    quantization = tensor.quantization
    if quantization is None:
        return None
    subject = f"tensor {tensor.name!r}"
    if tensor.dtype.kind not in "iu":
        return f"{subject} is {tensor.dtype}, which cannot have a scale"
    # Most tensors have one scale, for which lists are far quicker than arrays.
    scales, zero_points = quantization.scales.tolist(), quantization.zero_points.tolist()
    if not scales or len(scales) != len(zero_points):
        return f"{subject} has {len(scales)} scales and {len(zero_points)} zero points"
    if not (math.isfinite(sum(scales)) and min(scales) > 0):
        return f"{subject} has a scale that is not a positive number"
    low, high = _range_of(tensor.dtype)
    if min(zero_points) < low or max(zero_points) > high:
        return f"{subject} has a zero point outside the range of {tensor.dtype}"
    axis = quantization.axis
    if len(scales) > 1 and (axis < 0 or tensor.shape[axis : axis + 1] != (len(scales),)):
        return f"{subject} of shape {list(tensor.shape)} has {len(scales)} scales on axis {axis}"
    return None


def dataflow_fault(graph: Graph) -> str | None:
    """The first tensor that is read before it is written, or is written twice, if any."""
    written: set[Tensor] = set()

    def write(tensor: Tensor, may_be_per_axis: bool = False) -> str | None:
        if tensor in written or tensor.data is not None:
            return f"tensor {tensor.name!r} gets its value twice"
        if tensor.quantization and tensor.quantization.scales.size > 1 and not may_be_per_axis:
            return f"tensor {tensor.name!r} has several scales but is not a constant"
        written.add(tensor)
        return None

    for tensor in graph.inputs.values():
        if fault := write(tensor):
            return fault
    for node in graph.nodes:
        for tensor in node.inputs:
            if tensor.data is None and tensor not in written:
                return f"op {node.index} ({node.op}) reads {tensor.name!r} before it has a value"
        for tensor in node.outputs:
            if fault := write(tensor, may_be_per_axis=node.op == "DENSIFY"):
                return fault
    for name, tensor in graph.outputs.items():
        if tensor.data is None and tensor not in written:
            return f"nothing computes its output {name!r}"
    return None if graph.outputs else "it has no outputs"
