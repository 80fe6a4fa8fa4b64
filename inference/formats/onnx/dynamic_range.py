"""Finds the layers that a dynamic quantiser has spelled out, and gives them int8 weights.

Such a layer is DynamicQuantizeLinear, then ConvInteger or MatMulInteger, a Cast to float, and a Mul
by the product of the two scales. It becomes one dynamic-range product, as TFLite has.
"""

from msgspec.structs import replace

from tercel.inference.formats.onnx.nodes import OnnxGraph, OnnxNode, names_read
from tercel.inference.graph import Tensor

_FLOAT_OPS = {"ConvInteger": "Conv", "MatMulInteger": "MatMul"}


def join_dynamic_range_layers(graph: OnnxGraph) -> OnnxGraph:
    """The graph with a Conv or MatMul of dequantised weights for each, noted in `dynamic_range`."""
    if not any(node.op in _FLOAT_OPS for node in graph.nodes):
        return graph
    producers = {name: node for node in graph.nodes for name in node.outputs if name}
    nodes, joined = [], set()
    for node in graph.nodes:
        layer = _layer_ending_in(node, producers, graph.constants)
        nodes += layer or [node]
        joined |= {node.index} if layer else set()
    return replace(graph, nodes=_needed(nodes, graph.outputs), dynamic_range=frozenset(joined))


def _layer_ending_in(
    last: OnnxNode, producers: dict[str, OnnxNode], constants: dict[str, Tensor]
) -> list[OnnxNode] | None:
    def source(name: str, count: int, *ops: str) -> OnnxNode | None:
        node = producers.get(name)
        return node if node and node.op in ops and len(node.inputs) == count else None

    if last.op != "Mul" or (len(last.inputs), len(last.outputs)) != (2, 1):
        return None
    for sums, scales in (last.inputs, last.inputs[::-1]):
        cast, ratio = source(sums, 1, "Cast"), source(scales, 2, "Mul")
        product = cast and source(cast.inputs[0], 4, *_FLOAT_OPS)
        quantizer = product and source(product.inputs[0], 1, "DynamicQuantizeLinear")
        if not (cast and ratio and product and quantizer) or cast.attributes.get("to") != 1:
            continue
        stored, weights, input_zero, weight_zero = product.inputs
        for input_scale, weight_scale in (ratio.inputs, ratio.inputs[::-1]):
            parameters = [weights, weight_scale, weight_zero]
            if quantizer.outputs != [stored, input_scale, input_zero]:
                continue
            if not all(name in constants for name in parameters):
                continue
            scale = constants[weight_scale]
            # Several scales broadcast along the last axis, which only for a matrix is its outputs.
            if scale.size > 1 and (product.op == "ConvInteger" or len(scale.shape) > 1):
                continue
            real = f"{last.outputs[0]} (weights)"
            inputs = [quantizer.inputs[0], real]
            return [
                OnnxNode("DequantizeLinear", parameters, [real], {"axis": -1}, last.index),
                OnnxNode(
                    _FLOAT_OPS[product.op], inputs, last.outputs, product.attributes, last.index
                ),
            ]
    return None


def _needed(nodes: list[OnnxNode], outputs: list[str]) -> list[OnnxNode]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(names_read(node))
            kept.append(node)
    return kept[::-1]
