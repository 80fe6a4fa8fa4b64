"""Runs a network's first layers a strip of rows at a time, so that their maps stay in the cache.

On a large picture those layers do little arithmetic for each byte, and mostly wait for memory. A
run of them is repeated for each strip of its last map, on just the rows that this strip needs. The
rows that two strips both need are computed twice.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tercel.inference.graph import Graph, Node, Tensor
from tercel.inference.ops.binary import ELEMENTWISE_BINARY
from tercel.inference.ops.convolution import window_of
from tercel.inference.ops.fused import ACTIVATIONS
from tercel.inference.ops.pool import pool_window
from tercel.inference.ops.unary import ELEMENTWISE_UNARY
from tercel.inference.ops.views import permutation
from tercel.inference.ops.window import Slide, Window
from tercel.inference.passes.editing import like, slice_node, sole_readers

LARGE_BYTES = 2 << 20  # a map over this size leaves the second-level cache of any CPU
STRIP_BYTES = 512 << 10  # of the largest map in a run
_MOST_STRIPS = 32  # each adds to the time that planning takes
_MOST_REPEATED = 0.2  # of the bytes that a run computes


class _Layer(NamedTuple):
    node: Node
    axes: tuple[int, int]  # of the rows, in the input and in the output
    window: Window | None = None


def run_in_strips(graph: Graph) -> Graph:
    picture = next(iter(graph.inputs.values()), None)
    if picture is None or len(picture.shape) != 4 or picture.shape[0] != 1:
        return graph
    replaced: dict[Node, list[Node]] = {}
    for run in _runs(list(_stem(picture, sole_readers(graph)))):
        if strips := _in_strips(run):
            replaced |= {layer.node: [] for layer in run} | {run[-1].node: strips}
    return replace(graph, nodes=[new for node in graph.nodes for new in replaced.get(node, [node])])


def _stem(tensor: Tensor, readers: dict[Tensor, Node]) -> Iterator[_Layer]:
    """The layers that follow one another from the input, as long as each works row by row."""
    axis = 2 if tensor.shape[1] < tensor.shape[3] else 1
    while (node := readers.get(tensor)) and node.inputs[0] is tensor:
        constants = node.inputs[1:]
        if any(t.data is None for t in constants) or len(node.output.shape) != 4:
            return
        is_elementwise = node.op in ELEMENTWISE_UNARY | ELEMENTWISE_BINARY | ACTIVATIONS
        if is_elementwise and all(t.size == t.shape[-1] * (axis < 3) for t in constants if t.shape):
            layer = _Layer(node, (axis, axis))
        elif node.op == "TRANSPOSE":
            layer = _Layer(node, (axis, permutation(node).index(axis)))
        elif axis == 1 and (window := _window(node)):
            layer = _Layer(node, (1, 1), window)
        else:
            return
        yield layer
        tensor, axis = node.output, layer.axes[1]


def _window(node: Node) -> Window | None:
    if node.op == "SPACE_TO_DEPTH":
        size, extents = node.options["block_size"], node.inputs[0].shape[1:3]
        return Window(*(Slide.padded(extent, size, size, 1, "VALID") for extent in extents))
    # A dynamic-range layer takes its scale from the whole map.
    if node.op in ("CONV_2D", "DEPTHWISE_CONV_2D") and node.inputs[1].dtype == np.float32:
        return window_of(node)
    return pool_window(node) if node.op == "MAX_POOL_2D" else None


def _runs(stem: list[_Layer]) -> Iterator[list[_Layer]]:
    """A run ends with a map that is small, or is the last. An activation stays with its layer."""
    start = 0
    for end, layer in enumerate(stem, 1):
        is_small = layer.node.output.nbytes <= LARGE_BYTES
        if end == len(stem) or (is_small and stem[end].window):
            run = stem[start:end]
            if any(inner.window and inner.node.inputs[0].nbytes > LARGE_BYTES for inner in run[1:]):
                yield run
            start = end


def _in_strips(run: list[_Layer]) -> list[Node] | None:
    whole, axis = run[-1].node.output, run[-1].axes[1]
    largest = max(layer.node.output.nbytes for layer in run)
    height = whole.shape[axis]
    step = -(-height // min(-(-largest // STRIP_BYTES), _MOST_STRIPS))
    spans = [_spans(run, top, min(top + step, height)) for top in range(0, height, step)]
    if not all(rows for strip in spans for rows in strip):  # a window wholly in its padding
        return None
    strips = [_strip(run, strip) for strip in spans]
    computed = sum(node.output.nbytes for _, *nodes in strips for node in nodes)
    if computed > (1 + _MOST_REPEATED) * sum(layer.node.output.nbytes for layer in run):
        return None
    parts = [nodes[-1].output for nodes in strips]
    join = Node("CONCATENATION", parts, [whole], {"axis": axis}, run[-1].node.index)
    return [node for nodes in strips for node in nodes] + [join]


def _height(layer: _Layer) -> int:
    return layer.node.inputs[0].shape[layer.axes[0]]


def _reached(slide: Slide, outputs: range) -> tuple[int, int]:
    """The first row under some windows, and the one after the last. Either may be in padding."""
    top = outputs.start * slide.stride - slide.before
    return top, top + (len(outputs) - 1) * slide.stride + slide.reach


def _spans(run: list[_Layer], top: int, bottom: int) -> list[range]:
    """The rows of each layer's input, and last those of the run's output."""
    spans = [range(top, bottom)]
    for layer in reversed(run):
        if layer.window:
            top, bottom = _reached(layer.window.rows, spans[0])
        spans.insert(0, range(max(top, 0), min(bottom, _height(layer))))
        top, bottom = spans[0].start, spans[0].stop
    return spans


def _strip(run: list[_Layer], spans: list[range]) -> list[Node]:
    def rows_of(tensor: Tensor, axis: int, rows: range) -> Tensor:
        return like(tensor, (*tensor.shape[:axis], len(rows), *tensor.shape[axis + 1 :]))

    first, axis = run[0].node, run[0].axes[0]
    starts = [spans[0].start * (position == axis) for position in range(4)]
    source = first.inputs[0]
    nodes = [slice_node(source, starts, rows_of(source, axis, spans[0]), first.index)]
    for (node, axes, window), inputs, outputs in zip(run, spans, spans[1:], strict=False):
        options = node.options
        if window and "padding" in options:
            top, bottom = _reached(window.rows, outputs)
            sides = window.columns.before, window.columns.after
            options = options | {"padding": ((inputs.start - top, bottom - inputs.stop), sides)}
        operands = [nodes[-1].output, *node.inputs[1:]]
        part = rows_of(node.output, axes[1], outputs)
        nodes.append(Node(node.op, operands, [part], options, node.index))
    return nodes
