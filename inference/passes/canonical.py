"""Spells each thing one way, so that later passes have fewer cases."""

import numpy as np

from tercel.inference.graph import Graph, Node
from tercel.inference.memory.buffers import address_of, new_view
from tercel.inference.memory.views import RESHAPES, SLICES, selections
from tercel.inference.ops.mediapipe import TRANSPOSE_CONV_BIAS, as_transpose_conv
from tercel.inference.ops.views import viewed_input
from tercel.inference.passes.editing import reshape_node, rewritten, slice_node


def canonicalize(graph: Graph) -> Graph:
    return rewritten(graph, _canonical)


def _canonical(node: Node) -> list[Node] | None:
    if node.op == TRANSPOSE_CONV_BIAS:
        return [as_transpose_conv(node)]
    if node.op in RESHAPES:
        return [reshape_node(node.inputs[0], node.output, node.index)]
    return _as_slices(node) if node.op in SLICES else None


def _as_slices(node: Node) -> list[Node] | None:
    """A SLICE for each output, if each is a block of the input with no stride or removed axis."""
    source = node.inputs[viewed_input(node)]
    whole = new_view(source.shape, source.dtype)
    slices = []
    for output, view in zip(node.outputs, selections(node, whole), strict=True):
        if view.strides != whole.strides or not view.size or not view.ndim:
            return None
        starts = np.unravel_index(
            (address_of(view) - address_of(whole)) // view.itemsize, source.shape
        )
        slices.append(slice_node(source, [int(start) for start in starts], output, node.index))
    return slices
