"""Joins what exporters spell out in several operators into the one layer that it is."""

import math
from collections.abc import Container

import numpy as np
from msgspec.structs import replace

from tercel.inference.formats.onnx.emitter import scalar
from tercel.inference.graph import Graph, Node, Tensor

# A pattern is X for the activation's input, a number for a constant, or an operator and patterns.
X = "x"
Pattern = str | float | tuple["Pattern", ...]

_RELU6: Pattern = ("RELU6", ("ADD", X, 3))
_ERF_SUMS: list[Pattern] = [
    ("ADD", ("ERF", scaled), 1) for scaled in (("DIV", X, 2**0.5), ("MUL", X, 0.5**0.5))
]
_SPELLINGS: dict[str, list[Pattern]] = {
    "SILU": [("MUL", X, ("LOGISTIC", X))],
    "HARD_SWISH": [
        ("DIV", ("MUL", X, _RELU6), 6),
        ("MUL", ("MUL", X, _RELU6), 1 / 6),
        ("MUL", X, ("DIV", _RELU6, 6)),
        ("MUL", X, ("RELU_0_TO_1", ("ADD", ("MUL", X, 1 / 6), 0.5))),
    ],
    "GELU": [
        spelling
        for total in _ERF_SUMS
        for spelling in (
            ("MUL", ("MUL", X, total), 0.5),
            ("MUL", ("MUL", X, 0.5), total),
            ("MUL", X, ("MUL", total, 0.5)),
        )
    ],
}
# The axis of each product's weights that runs along its outputs.
_OUTPUT_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}


def name_activations(graph: Graph) -> Graph:
    producers = graph.producers()

    def inputs_matching(pattern: Pattern, tensor: Tensor) -> set[Tensor] | None:
        """What X stands for, if the tensor is computed as the pattern says."""
        if isinstance(pattern, str):
            return {tensor}
        if not isinstance(pattern, tuple):
            return set() if math.isclose(scalar(tensor) or 0, pattern, rel_tol=1e-6) else None
        node = producers.get(tensor)
        if node is None or node.op != pattern[0]:
            return None
        for order in (1, -1) if node.op in ("ADD", "MUL") else (1,):
            found = list(map(inputs_matching, pattern[1:], node.inputs[::order]))
            if None not in found and len(union := set().union(*filter(None, found))) <= 1:
                return union
        return None

    def named(node: Node) -> Node:
        if node.op in ("MUL", "DIV") and node.output.dtype == np.float32:
            for op, spellings in _SPELLINGS.items():
                for spelling in spellings:
                    for x in inputs_matching(spelling, node.output) or ():
                        if x.shape == node.output.shape:
                            return Node(op, [x], node.outputs, {}, node.index)
        return node

    return replace(graph, nodes=[named(node) for node in graph.nodes]).pruned()


def fold_scales_and_shifts(graph: Graph, quantized: Container[Tensor]) -> Graph:
    """Move a constant for each channel, added to or multiplying a product, into its weights.

    That is how a bias, or batch normalisation, may come. `quantized` weights are not rescaled.
    """
    readers, outputs = graph.readers(), set(graph.outputs.values())
    nodes: dict[Tensor, Node] = {}  # by their first outputs
    for node in graph.nodes:
        if node.op in ("ADD", "MUL"):
            sums, other = node.inputs[:: 1 if node.inputs[0].data is None else -1]
            product = nodes.get(sums)
            is_alone = product and len(readers[sums]) == 1 and sums not in outputs
            if product and is_alone and (merged := _merged(product, node, other, quantized)):
                del nodes[sums]
                nodes[node.output] = merged
                continue
        nodes[node.output] = node
    return replace(graph, nodes=list(nodes.values()))


def _merged(product: Node, node: Node, other: Tensor, quantized: Container[Tensor]) -> Node | None:
    if product.op not in _OUTPUT_AXIS or other.data is None:
        return None
    rank, channels = len(product.output.shape), product.output.shape[-1]
    if len(other.shape) > rank or (other.size != 1 and other.shape[-1:] != (other.size,)):
        return None
    count = 3 if product.op == "TRANSPOSE_CONV" else 2
    inputs, given = product.inputs[:count], product.inputs[count:]
    weights = inputs[1]
    if other.size not in (1, channels) or any(t.data is None for t in (weights, *given)):
        return None
    values = other.data.reshape(-1)
    bias = given[0].value.reshape(-1) if given else np.zeros(channels, np.float32)
    with np.errstate(all="ignore"):
        if node.op == "MUL":
            if weights.quantization or weights in quantized:
                return None
            trailing = len(weights.shape) - 1 - _OUTPUT_AXIS[product.op]
            inputs[1] = Tensor.constant(weights.value * values.reshape(-1, *[1] * trailing))
        inputs.append(Tensor.constant(bias * values if node.op == "MUL" else bias + values))
    return replace(product, inputs=inputs, outputs=node.outputs)
