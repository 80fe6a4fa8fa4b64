"""Elementwise operators: float functions, quantised arithmetic, conversions and tables."""

import math
from typing import Any, NamedTuple

import numpy as np

from tercel.common.types import Array
from tercel.inference.arithmetic import ACTIVATION_BOUNDS, multiplier, stored_bounds
from tercel.inference.graph import Node, Tensor
from tercel.inference.lowering.mapping import emit_map
from tercel.inference.lowering.registry import Lowering, lowers, need
from tercel.inference.memory.buffers import aligned_copy
from tercel.inference.ops.checks import is_quantized
from tercel.inference.ops.fused import ACTIVATIONS, CLAMPS
from tercel.inference.ops.product import activation_of

_STORED_TYPES = ("int8", "uint8", "int16")
_LEAST_DIVISOR = 2.0**-125  # kernels flush denormals, which must thus be under half a step


class FloatFunction(NamedTuple):
    """A unary operator as the kernels know it: a name in `functions.UNARY`, then a clamp."""

    name: str
    alpha: float = 0.0
    minimum: float = -math.inf
    maximum: float = math.inf

    @classmethod
    def of(cls, node: Node) -> "FloatFunction":
        if node.op in CLAMPS:
            return cls("CLAMP", 0.0, *CLAMPS[node.op])
        name = "GELU_TANH" if node.options.get("approximate") else node.op
        return cls(name, node.options.get("alpha", 0.0))


def stored_type(tensor: Tensor) -> str:
    """The tensor's type. Raises `NoKernelError` unless kernels compute in that type."""
    quantized = is_quantized(tensor) and tensor.dtype.name in _STORED_TYPES
    need(quantized or tensor.dtype == np.float32, f"it has no kernel for plain {tensor.dtype}")
    need(not tensor.quantization or tensor.quantization.scales.size == 1, "it has several scales")
    return tensor.dtype.name


def output_fields(output: Tensor, activation: str = "NONE") -> dict[str, Any]:
    """The parameters that `storage.converter` reads."""
    if stored_type(output) == "float32":
        return dict(zip(("minimum", "maximum"), ACTIVATION_BOUNDS[activation], strict=True))
    low, high = stored_bounds(output, activation)
    return {"zero_point": output.zero_point, "low": low, "high": high}


@lowers(*CLAMPS, *ACTIVATIONS, "ABS", "NEG", "RSQRT", "SQRT", "SQUARE")
def _unary(node: Node, lowering: Lowering) -> None:
    need(node.output.dtype == np.float32, f"it has no kernel for {node.output.dtype}")
    fields = FloatFunction.of(node)._asdict()
    source, output = lowering.view(node.inputs[0]), lowering.view(node.output)
    emit_map(lowering, fields.pop("name"), [source], output, **fields)


@lowers("ADD", "DIV", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SQUARED_DIFFERENCE", "SUB")
def _binary(node: Node, lowering: Lowering) -> None:
    (first, second), output = node.inputs, node.output
    fields = output_fields(output, activation_of(node))
    if "float32" not in {stored_type(tensor) for tensor in (first, second)}:
        need(node.op in ("ADD", "SUB", "MUL"), f"it has no kernel for {output.dtype}")
        first_scale = first.scale * second.scale if node.op == "MUL" else first.scale
        fields |= {
            "first_zero": first.zero_point,
            "second_zero": second.zero_point,
            "first_scale": multiplier(first_scale / output.scale).item(),
            "second_scale": multiplier(second.scale / output.scale).item(),
        }
    inputs = [lowering.view(first), lowering.view(second)]
    emit_map(lowering, node.op, inputs, lowering.view(output), **fields)


def emit_conversion(lowering: Lowering, old: Tensor, new: Tensor, target: Array) -> None:
    """Quantise, dequantise or requantise `old` into `target`, which is all or part of `new`."""
    if "float32" in (stored_type(old), stored_type(new)):
        scale = old.scale or new.scale
        need(old.scale or scale >= _LEAST_DIVISOR, "its scale is too small")
    else:
        scale = multiplier(old.scale / new.scale).item()
    fields = output_fields(new) | {"first_zero": old.zero_point, "first_scale": scale}
    emit_map(lowering, "CONVERT", [lowering.view(old)], target, **fields)


@lowers("QUANTIZE", "DEQUANTIZE")
def _convert(node: Node, lowering: Lowering) -> None:
    emit_conversion(lowering, node.inputs[0], node.output, lowering.view(node.output))


@lowers("SCALE_CHANNELS")
def _scale_channels(node: Node, lowering: Lowering) -> None:
    source, output = lowering.rows(node.inputs[0]), lowering.rows(node.output)
    table = np.stack([node.options["factors"], node.options["addends"]])
    if source.flags.c_contiguous and output.flags.c_contiguous:
        # Short rows are joined, to fill the vectors.
        joined = math.gcd(len(source), 64 if source.shape[1] < 256 else 1)
        source, output = (view.reshape(len(view) // joined, -1) for view in (source, output))
        table = np.tile(table, joined)
    table = aligned_copy(table)
    fields = output_fields(node.output) | {"to_addend": table.strides[0]}
    emit_map(lowering, node.op, [source, table[0]], output, **fields)


@lowers("TABLE")
def _table(node: Node, lowering: Lowering) -> None:
    patterns = f"u{node.output.dtype.itemsize}"
    table = node.options["table"].view(patterns)
    table = aligned_copy(lowering.isa.arrange_table(table) if table.itemsize == 1 else table)
    source, output = (lowering.view(t).view(patterns) for t in (node.inputs[0], node.output))
    emit_map(lowering, "TABLE", [source], output, table=table)
