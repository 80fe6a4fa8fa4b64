"""Moves the layers of a quantised file onto integers.

A QDQ file keeps float operators, with a DEQUANTIZE before each input and a QUANTIZE after each
output. An operator with both becomes its int8 form. One that only moves values needs no QUANTIZE,
since its output has its input's scale. Any other stays in float, as the file spells it.
"""

from collections.abc import Container, Mapping

import numpy as np
from msgspec.structs import replace

from tercel.common.errors import ModelError
from tercel.inference.graph import Graph, Node, Tensor, ValueNeededError, rewired
from tercel.inference.ops.product import PRODUCTS, bias_of, factors_of
from tercel.inference.ops.registry import infer_shapes

# These read values from their first input alone, and change none.
_MOVES = {
    *("BROADCAST_TO", "DEPTH_TO_SPACE", "EXPAND_DIMS", "GATHER", "MAX_POOL_2D", "PAD", "RESHAPE"),
    *("RESIZE_NEAREST_NEIGHBOR", "SPACE_TO_DEPTH", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE"),
    "TRANSPOSE",
}
# These have integer kernels or tables that rescale into any output.
_RESCALES = {
    *PRODUCTS,
    *("ADD", "CONCATENATION", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "MEAN", "MUL"),
    *("RELU", "RELU6", "RELU_0_TO_1", "SOFTMAX", "SUB", "TANH"),
}
_TAKE_ACTIVATIONS = {*PRODUCTS, "ADD", "MUL", "SUB"} - {"BATCH_MATMUL"}
_MOST_BIAS = 2**30


def move_to_integers(
    graph: Graph, constants: Mapping[Tensor, Tensor], dynamic: Container[int]
) -> Graph:
    """`constants` has the int8 form of each dequantised constant.

    The products of the file's nodes in `dynamic` quantise their input themselves, in each run.
    """
    if not constants and not any(node.op == "DEQUANTIZE" for node in graph.nodes):
        return graph
    stored = dict(constants)  # the int8 form of each float tensor that has one
    same: dict[Tensor, Tensor] = {}
    readers, outputs = graph.readers(), set(graph.outputs.values())
    nodes: list[Node] = []
    done: set[Node] = set()

    def next_if(node: Node, *ops: str) -> Node | None:
        after = readers[node.output]
        return (
            after[0]
            if len(after) == 1 and after[0].op in ops and node.output not in outputs
            else None
        )

    for original in graph.nodes:
        if original in done:
            continue
        node = rewired(original, same)
        source = stored.get(node.inputs[0])
        if node.op == "DEQUANTIZE":
            stored[node.output] = node.inputs[0]
        elif source and node.op == "QUANTIZE":
            if (source.scale, source.zero_point) == (node.output.scale, node.output.zero_point):
                same[node.output] = source
                continue
            node = replace(node, inputs=[source])
        elif source and source.data is None and node.op in _MOVES:
            moved = [
                Tensor(t.name, t.shape, source.dtype, source.quantization) for t in node.outputs
            ]
            nodes.append(replace(node, inputs=[source, *node.inputs[1:]], outputs=moved))
            for real, tensor in zip(node.outputs, moved, strict=True):
                nodes.append(Node("DEQUANTIZE", [tensor], [real], {}, node.index))
                stored[real] = tensor
            continue
        elif node.op in PRODUCTS and node.index in dynamic and node.inputs[1] in stored:
            inputs = [node.inputs[0], stored[node.inputs[1]], *node.inputs[2:]]
            node = _if_defined(replace(node, inputs=inputs)) or node
        elif node.op in _RESCALES:
            clamp = next_if(node, "RELU", "RELU6") if node.op in _TAKE_ACTIVATIONS else None
            rounding = next_if(clamp or node, "QUANTIZE")
            if rounding and (layer := _on_integers(node, stored, rounding.output, clamp)):
                node = layer
                done.update(filter(None, (clamp, rounding)))
            elif node.op in PRODUCTS:  # its sums are wanted as floats
                node = _on_integers(node, stored, node.output, None) or node
        nodes.append(node)
    return replace(graph, nodes=nodes).pruned()


def _on_integers(
    node: Node, stored: Mapping[Tensor, Tensor], output: Tensor, clamp: Node | None
) -> Node | None:
    bias = bias_of(node) if node.op in PRODUCTS else None
    operands = node.inputs[: -1 if bias else None]
    if any(tensor.dtype.kind == "f" and tensor not in stored for tensor in operands):
        return None
    options = node.options | ({"fused_activation_function": clamp.op} if clamp else {})
    layer = Node(node.op, [stored.get(t, t) for t in operands], [output], options, node.index)
    if not _if_defined(layer):
        return None
    return _with_bias(layer, bias) if bias else layer


def _with_bias(product: Node, bias: Tensor) -> Node | None:
    """Give an integer product its real bias, in the steps of its sums.

    A channel with next to no weights has such small steps that its bias and sums could overflow.
    Its weights are rounded to larger ones, which are still nothing beside the bias.
    """
    data, weights = factors_of(product)
    assert weights.quantization is not None
    if bias.data is None or not np.isfinite(bias.data).all():
        return None
    scales, inputs = weights.quantization.scales, list(product.inputs)
    steps = bias.data.reshape(-1) / (data.scale * scales.astype(np.float64))
    excess = np.maximum(np.abs(steps) / _MOST_BIAS, 1)
    if excess.max() > 1:
        if scales.size != bias.size or weights.data is None:
            return None
        trailing = weights.data.ndim - 1 - weights.quantization.axis
        coarser = np.rint(weights.data / excess.reshape(-1, *[1] * trailing)).astype(np.int8)
        larger = replace(weights.quantization, scales=(scales * excess).astype(np.float32))
        inputs[1] = Tensor.constant(coarser, larger)
    inputs.append(Tensor.constant(np.rint(steps / excess).astype(np.int32)))
    return _if_defined(replace(product, inputs=inputs))


def _if_defined(node: Node) -> Node | None:
    """The node, unless its operator refuses these types and scales."""
    try:
        infer_shapes(replace(node, outputs=[replace(node.output)]))
    except (ModelError, ValueNeededError):
        return None
    return node
