"""Undoes cutting a tensor up only to join it again."""

import numpy as np
from msgspec.structs import replace

from tercel.inference.graph import Graph, Node, Quantization, Tensor
from tercel.inference.ops.joining import needs_rescaling
from tercel.inference.ops.product import Scheme, scheme_of, weight_scales
from tercel.inference.passes.editing import rewritten


def _whole(
    parts: list[Tensor], axis: int, producers: dict[Tensor, Node]
) -> tuple[Tensor, int] | None:
    """If the first few `parts` are all of a tensor's slices in order: that tensor and how many."""
    source, reached = None, 0
    for count, part in enumerate(parts, 1):
        node = producers.get(part)
        if node is None or node.op != "SLICE" or (source or node.inputs[0]) is not node.inputs[0]:
            return None
        source = node.inputs[0]
        others = np.delete(source.shape, axis), np.delete(part.shape, axis)
        in_line = node.inputs[1].value.reshape(-1)[axis] == reached and np.array_equal(*others)
        if not in_line or needs_rescaling(source, part):
            return None
        reached += part.shape[axis]
        if reached == source.shape[axis]:
            return source, count
    return None


def rejoin_slices(graph: Graph) -> Graph:
    """Concatenate a tensor rather than all of its slices, so that it can be written in place."""
    producers = graph.producers()

    def rejoin(node: Node) -> list[Node] | None:
        if node.op != "CONCATENATION" or not node.inputs[0].shape:
            return None
        inputs, rest = [], node.inputs
        while rest:
            tensor, count = _whole(rest, node.options["axis"], producers) or (rest[0], 1)
            inputs.append(tensor)
            rest = rest[count:]
        return [replace(node, inputs=inputs)]

    return rewritten(graph, rejoin)


def merge_channel_convolutions(graph: Graph) -> Graph:
    """Some converters spell a depthwise layer as a split, a convolution per channel, and a join."""
    producers = graph.producers()

    def merge(node: Node) -> list[Node] | None:
        if node.op != "CONCATENATION" or node.options["axis"] not in (-1, 3):
            return None
        layers = [producers[tensor] for tensor in node.inputs if tensor in producers]
        if len(layers) < len(node.inputs) or not all(
            _is_channel(layer, layers[0], node) for layer in layers
        ):
            return None
        source, count = _whole([layer.inputs[0] for layer in layers], 3, producers) or (None, 0)
        if source is None or count != len(layers):
            return None
        weights = Tensor.constant(np.concatenate([layer.inputs[1].value for layer in layers], 3))
        if weights.dtype == np.int8:
            scales = np.concatenate([weight_scales(layer.inputs[1]) for layer in layers])
            weights.quantization = Quantization(scales, np.zeros(count, np.int64), 3)
        bias = Tensor.constant(
            np.concatenate([layer.inputs[2].value.reshape(1) for layer in layers])
        )
        inputs = [source, weights, bias]
        return [Node("DEPTHWISE_CONV_2D", inputs, node.outputs, layers[0].options, layers[0].index)]

    return rewritten(graph, merge)


def _is_channel(layer: Node, first: Node, join: Node) -> bool:
    if layer.op != "CONV_2D" or len(layer.inputs) != 3 or layer.options != first.options:
        return False
    image, weights, bias = layer.inputs
    return (
        weights.data is not None
        and bias.data is not None
        and (weights.shape, weights.dtype) == (first.inputs[1].shape, first.inputs[1].dtype)
        and image.shape[3] == layer.output.shape[3] == 1
        and weights.dtype in (np.int8, np.float32)
        and weights.zero_point == 0
        and scheme_of(layer) is not Scheme.DYNAMIC
        and not needs_rescaling(layer.output, join.output)
    )
