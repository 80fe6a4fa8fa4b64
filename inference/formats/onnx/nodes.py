"""A file's graph as plain data, still in ONNX's own operators."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

import numpy as np
from msgspec import Struct

from tercel.inference.formats.onnx.refusals import DamagedError, require
from tercel.inference.formats.onnx.schema import Proto
from tercel.inference.formats.onnx.tensors import read_constant
from tercel.inference.graph import Tensor

DEFAULT_DOMAINS = ("", "ai.onnx")
_FLOAT, _INT, _STRING, _TENSOR, _GRAPH, _FLOATS, _INTS = range(1, 8)  # AttributeProto's types

Ints = tuple[int, ...]


class OnnxNode(Struct):
    op: str
    inputs: list[str]  # "" for an optional one that is left out
    outputs: list[str]
    attributes: dict[str, object]
    index: int


class OnnxGraph(Struct):
    nodes: list[OnnxNode]
    constants: dict[str, Tensor]
    outputs: list[str]
    dynamic_range: frozenset[int] = frozenset()  # the indices of products that quantise in a run


def operators_in(graph: Proto) -> Iterator[str]:
    """Every node's operator, those of branches too."""
    for node in graph.node:
        yield node.op_type if node.domain in DEFAULT_DOMAINS else f"{node.domain}.{node.op_type}"
        for attribute in node.attribute:
            if attribute.type == _GRAPH:
                yield from operators_in(attribute.g)


def read_graph(graph: Proto) -> OnnxGraph:
    require(not graph.sparse_initializer, "it has sparse weights")
    constants = {tensor.name: read_constant(tensor) for tensor in graph.initializer}
    if len(constants) < len(graph.initializer):
        raise DamagedError("two of its weights have one name")
    nodes = [
        OnnxNode(
            node.op_type,
            list(node.input),
            list(node.output),
            {attribute.name: _value(attribute) for attribute in node.attribute},
            index,
        )
        for index, node in enumerate(graph.node)
    ]
    return OnnxGraph(_in_order(nodes), constants, [value.name for value in graph.output])


def names_read(node: OnnxNode) -> Iterator[str]:
    """A node's inputs, and all that its branches read."""
    yield from node.inputs
    for value in node.attributes.values():
        if isinstance(value, OnnxGraph):
            yield from value.outputs
            yield from (name for inner in value.nodes for name in names_read(inner))


def _in_order(nodes: list[OnnxNode]) -> list[OnnxNode]:
    """ONNX asks each node to follow those that it reads, but float16 converters do not comply."""
    writers = {name: node.index for node in nodes for name in node.outputs if name}
    sources = {n.index: [writers[name] for name in names_read(n) if name in writers] for n in nodes}
    if all(source < index for index, some in sources.items() for source in some):
        return nodes
    try:
        return [nodes[index] for index in TopologicalSorter(sources).static_order()]
    except CycleError:
        raise DamagedError("its nodes read each other in a circle") from None


def _value(attribute: Proto) -> object:
    """None for a type that no known operator takes."""
    kind = attribute.type
    if kind == _INTS:
        return tuple(attribute.ints)
    if kind == _INT:
        return attribute.i
    if kind == _FLOAT:
        return attribute.f
    if kind == _STRING:
        return attribute.s.decode(errors="replace")
    if kind == _TENSOR:
        return read_constant(attribute.t)
    if kind == _FLOATS:
        return Tensor.constant(np.array(attribute.floats, np.float32))
    return read_graph(attribute.g) if kind == _GRAPH else None
