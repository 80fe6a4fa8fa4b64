"""Replaces the Focus layer of YOLOX and early YOLOv5, four slices and a join, by one move."""

import numpy as np
from msgspec.structs import replace

from tercel.inference.graph import Graph, Node, Tensor
from tercel.inference.memory.buffers import address_of, new_view
from tercel.inference.memory.views import selections
from tercel.inference.ops.joining import needs_rescaling
from tercel.inference.ops.views import permutation
from tercel.inference.passes.editing import constant_of, like, rewritten

_TO_NHWC = [0, 2, 3, 1]


def merge_focus(graph: Graph) -> Graph:
    """SPACE_TO_DEPTH gives the same pixels. The convolution's weights take up their other order."""
    if not any(node.op == "STRIDED_SLICE" for node in graph.nodes):
        return graph
    producers = graph.producers()

    def merge(node: Node) -> list[Node] | None:
        if node.op != "CONV_2D" or node.inputs[1].data is None or not node.inputs[0].size:
            return None
        (image, weights), join = node.inputs[:2], producers.get(node.inputs[0])
        is_nchw = join is not None and join.op == "TRANSPOSE" and permutation(join) == _TO_NHWC
        join = producers.get(join.inputs[0]) if join and is_nchw else join
        if not join or join.op != "CONCATENATION" or weights.shape[3] != image.shape[3]:
            return None
        order = _TO_NHWC if is_nchw else [0, 1, 2, 3]
        if join.options["axis"] % 4 != order[3]:
            return None
        sources, phases = zip(
            *(_phase(part, order, producers) for part in join.inputs), strict=True
        )
        source = sources[0]
        if (
            len(set(sources)) > 1
            or sorted(phases) != [0, 1, 2, 3]
            or needs_rescaling(source, image)
        ):
            return None
        pixels, blocks = like(source, [source.shape[i] for i in order]), like(image, image.shape)
        by_phase = weights.value.reshape(*weights.shape[:3], 4, -1)[:, :, :, np.argsort(phases)]
        reordered = Tensor.constant(by_phase.reshape(weights.shape), weights.quantization)
        return [
            Node("TRANSPOSE", [source, constant_of(order)], [pixels], {}, join.index),
            Node("SPACE_TO_DEPTH", [pixels], [blocks], {"block_size": 2}, join.index),
            replace(node, inputs=[blocks, reordered, *node.inputs[2:]]),
        ]

    return rewritten(graph, merge)


def _phase(part: Tensor, order: list[int], producers: dict[Tensor, Node]) -> tuple[Tensor, int]:
    """The image that `part` is sliced from, and which pixel of each 2x2 block it has, or -1."""
    slices = []
    while (node := producers.get(part)) and node.op == "STRIDED_SLICE":
        slices.append(node)
        part = node.inputs[0]
    whole = view = new_view(part.shape, part.dtype)
    for node in reversed(slices):
        (view,) = selections(node, view)
    if view.ndim == whole.ndim == 4:
        image, found = whole.transpose(order), view.transpose(order)
        for phase in range(4 * (image.shape[1] % 2 == image.shape[2] % 2 == 0)):
            wanted = image[:, phase // 2 :: 2, phase % 2 :: 2]
            same = (wanted.shape, wanted.strides) == (found.shape, found.strides)
            if same and address_of(wanted) == address_of(found):
                return part, phase
    return part, -1
