"""Operators that stand for several others."""

import numpy as np

from tercel.common.types import Array
from tercel.inference.arithmetic import ACTIVATION_BOUNDS, QUICK_SILU, QUICK_SILU_END, store
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.registry import operator, run_twin

# The unary operators that can be fused into the epilogue of a float product.
CLAMPS = {op: bounds for op, bounds in ACTIVATION_BOUNDS.items() if op != "NONE"}
CLAMPS["RELU_0_TO_1"] = (0.0, 1.0)
ACTIVATIONS = {"GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "QUICK_SILU", "SILU", "TANH"}


def _same_shape(node: Node) -> Shape:
    return node.inputs[0].shape


@operator("TABLE", _same_shape, internal=True)
def table(node: Node, stored: Array) -> Array:
    """A chain of elementwise operators on 8 or 16 bits, looked up by the input's bit pattern."""
    return np.asarray(node.options["table"][stored.view(f"u{stored.itemsize}")])


@operator("SILU", _same_shape, onnx_only=True)
def silu(node: Node, real: Array) -> Array:
    return np.asarray(real / (1 + np.exp(-real)))


@operator("QUICK_SILU", _same_shape, internal=True)
def quick_silu(node: Node, real: Array) -> Array:
    """SiLU to within 4e-4, with no division, for layers that round to 8 bits anyway."""
    size = np.minimum(np.abs(real), QUICK_SILU_END)
    return np.asarray(np.maximum(real, 0) - size * np.polyval(QUICK_SILU, size) ** 4)


@operator("SCALE_CHANNELS", _same_shape, internal=True)
def scale_channels(node: Node, values: Array) -> Array:
    """From real values to bytes or back, with a factor and an addend for each channel.

    Kernels may fuse the multiplication and the addition, so a byte may be a step away from this.
    """
    scaled = values * node.options["factors"].astype(np.float64) + node.options["addends"]
    if node.output.dtype.kind == "f":
        return np.asarray(scaled)
    return store(scaled.astype(np.float32), node.output)


@operator("FUSED", lambda node: node.output.shape, (1, None), internal=True)
def fused(node: Node, *arrays: Array) -> Array:
    """A convolution or matrix product, then the elementwise nodes applied before it is stored."""
    values = dict(zip(node.inputs, arrays, strict=True))
    for part in node.options["parts"]:
        (values[part.output],) = run_twin(part, [values[tensor] for tensor in part.inputs])
    return values[node.output]


def parts_of(node: Node) -> list[Node]:
    """The nodes that `node` stands for: just itself, unless it is fused."""
    return node.options["parts"] if node.op == "FUSED" else [node]


def name_of(node: Node) -> str:
    """The operator's name, or those of its parts, as in CONV_2D+ADD."""
    return "+".join(part.op for part in parts_of(node))
