"""A file's graph as plain data, still in ONNX's own operators."""

from collections.abc import Iterator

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
    return OnnxGraph(nodes, constants, [value.name for value in graph.output])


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
