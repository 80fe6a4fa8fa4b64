"""Splitting a detector at its heads, the last convolutions, into a body and a decoding tail.

A head is given by its output tensor. The tail holds next to no weights, so running it on made-up
values is cheap, and shows exactly what the file means by each output.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from tercel.inference.arithmetic import dequantize
from tercel.inference.graph import Graph, Node, Tensor

_MAKES_MAPS = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "DEPTH_TO_SPACE"}
_CHANGES_TYPE = {"QUANTIZE", "DEQUANTIZE"}


def find_heads(graph: Graph, outputs: Iterable[Tensor]) -> list[Tensor]:
    """The last feature maps before `outputs`, in the order in which the tail joins them.

    Empty if some path from the input reaches the outputs without passing a convolution.
    """
    producers = graph.producers()
    heads, seen = [], set()
    pending = list(outputs)[::-1]
    while pending:
        tensor = pending.pop()
        if tensor in seen or tensor.data is not None:
            continue
        seen.add(tensor)
        node = producers.get(tensor)
        if node is None or (node.op in _MAKES_MAPS and tensor.dynamic):
            return []
        if node.op in _MAKES_MAPS and not _averages_bins(node):
            heads.append(tensor)
        else:
            pending += node.inputs[::-1]
    return heads


def _averages_bins(node: Node) -> bool:
    """Whether this is YOLOv8's DFL convolution (weights 0, 1, 2...), which belongs to the tail."""
    weights = node.inputs[1] if node.op == "CONV_2D" else None
    if weights is None or weights.data is None or weights.shape[:3] != (1, 1, 1):
        return False
    ramp = dequantize(weights.data, weights).ravel()
    even = np.linspace(0, ramp[-1], len(ramp))
    return len(ramp) >= 4 and ramp[-1] > 0 and np.allclose(ramp, even, atol=0.01 * ramp[-1])


def group_by_level(heads: Sequence[Tensor]) -> list[list[Tensor]]:
    """Heads that share a grid, in order of first appearance."""
    levels: dict[tuple[int, ...], list[Tensor]] = {}
    for head in heads:
        levels.setdefault(head.shape[1:3], []).append(head)
    return list(levels.values())


def tail_of(graph: Graph, heads: Sequence[Tensor]) -> Graph:
    """What lies between `heads` and the outputs, in real values: all quantisation is taken out."""
    cut = set(heads)
    after = [node for node in graph.nodes if cut.isdisjoint(node.outputs)]
    real = {head: _as_real(head) for head in heads}
    nodes = []
    for node in Graph(after, {}, graph.outputs).pruned().nodes:
        real |= {t: _as_real(t) for t in (*node.inputs, *node.outputs) if t not in real}
        if node.op in _CHANGES_TYPE:
            real[node.output] = real[node.inputs[0]]
        else:
            inputs, outputs = ([real[t] for t in side] for side in (node.inputs, node.outputs))
            nodes.append(replace(node, inputs=inputs, outputs=outputs))
    results = {name: real.get(t) or _as_real(t) for name, t in graph.outputs.items()}
    return Graph(nodes, _named(real[head] for head in heads), results)


def body_of(graph: Graph, heads: Sequence[Tensor]) -> Graph:
    """What lies before `heads`. Its outputs have the names of the tail's inputs."""
    return Graph(graph.nodes, graph.inputs, _named(heads)).pruned()


def head_name(position: int) -> str:
    return f"head_{position}"


def _named(heads: Iterable[Tensor]) -> dict[str, Tensor]:
    return {head_name(position): head for position, head in enumerate(heads)}


def _as_real(tensor: Tensor) -> Tensor:
    if not tensor.scale:
        return tensor
    data = None if tensor.data is None else dequantize(tensor.data, tensor)
    return replace(tensor, dtype=np.dtype(np.float32), quantization=None, data=data)
