"""Subgraphs: their nodes and the tensors between them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tercel.inference.formats.tflite.custom import read_custom_options
from tercel.inference.formats.tflite.flatbuffer import DamagedError, Table
from tercel.inference.formats.tflite.schema import enum_names, read_options
from tercel.inference.formats.tflite.tensors import TensorReader
from tercel.inference.graph import Graph, Node, Tensor, rewired
from tercel.inference.limits import check_tensor_size
from tercel.inference.ops.control import SUBGRAPH_OPTIONS
from tercel.inference.validation import dataflow_fault

# Field ids of OperatorCode, SubGraph and Operator.
_OLD_CODE, _CUSTOM_CODE, _VERSION, _CODE = range(4)
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = range(4)
_OPCODE, _OPTIONS, _CUSTOM_OPTIONS, _LARGE_OFFSET, _LARGE_SIZE, _OPTIONS_2 = 0, 3, 5, 9, 10, 11

_COMPOSITE = "STABLEHLO_COMPOSITE"
_CALLS = {_COMPOSITE: ("decomposition",), **SUBGRAPH_OPTIONS}
_MAX_NESTING = 16

Item = TypeVar("Item")


class Subgraph(Struct, eq=False):
    """A subgraph as the file lists it. `tensors` is in the order of the file's indices."""

    tensors: list[Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    nodes: list[Node]

    def by_position(self) -> Graph:
        """As a graph whose inputs and outputs are named "0", "1" and so on."""
        sides = ({str(i): t for i, t in enumerate(side)} for side in (self.inputs, self.outputs))
        return Graph(self.nodes, next(sides), next(sides))


def pick(items: Sequence[Item], index: int, what: str) -> Item:
    if not 0 <= index < len(items):
        raise DamagedError(f"it has no {what} {index}")
    return items[index]


class SubgraphReader:
    def __init__(self, subgraphs: list[Table], opcodes: list[Table], tensors: TensorReader) -> None:
        self._subgraphs = subgraphs
        self._ops = [_op_name(opcode) for opcode in opcodes]
        self._tensors = tensors

    def ops(self, index: int) -> set[str]:
        """The operators that a subgraph needs. This works even where its tensors are unreadable."""
        found, pending, seen = set(), [index], {index}
        while pending:
            for operator in pick(self._subgraphs, pending.pop(), "subgraph").tables(_OPERATORS):
                op = self._op(operator)
                found.add(op)
                for name in _CALLS.get(op, ()):
                    if (called := _options(op, operator)[f"{name}_subgraph_index"]) not in seen:
                        seen.add(called)
                        pending.append(called)
        return found - {_COMPOSITE}

    def read(self, index: int, depth: int = 0) -> Subgraph:
        if depth > _MAX_NESTING:
            raise DamagedError(f"its subgraphs are nested over {_MAX_NESTING} deep")
        table = pick(self._subgraphs, index, "subgraph")
        tensors = [self._tensors.read(entry, i) for i, entry in enumerate(table.tables(_TENSORS))]

        def listed(indices: Sequence[int]) -> list[Tensor]:
            return [pick(tensors, i, "tensor") for i in indices]

        nodes = []
        for position, operator in enumerate(table.tables(_OPERATORS)):
            op, sources = self._op(operator), list(operator.integers(_INPUTS))
            while sources and sources[-1] == -1:
                sources.pop()
            targets = listed(operator.integers(_OUTPUTS))
            node = Node(op, listed(sources), targets, _options(op, operator), position)
            for name in SUBGRAPH_OPTIONS.get(op, ()):
                called = self.read(node.options[f"{name}_subgraph_index"], depth + 1)
                node.options[name] = called.by_position()
            nodes += self._inline(node, depth) if op == _COMPOSITE else [node]

        inputs, outputs = listed(table.integers(_INPUTS)), listed(table.integers(_OUTPUTS))
        for tensor in inputs:
            tensor.data = None
        _fill_empty_constants(tensors, {*inputs, *(t for node in nodes for t in node.outputs)})
        subgraph = Subgraph(tensors, inputs, outputs, nodes)
        if fault := dataflow_fault(subgraph.by_position()):
            raise DamagedError(fault)
        return subgraph

    def _op(self, operator: Table) -> str:
        return pick(self._ops, operator.scalar(_OPCODE, "I"), "operator code")

    def _inline(self, call: Node, depth: int) -> list[Node]:
        """The plain operators that a composite stands for, wired to its inputs and outputs."""
        body = self.read(call.options["decomposition_subgraph_index"], depth + 1)
        for ours, theirs in ((call.inputs, body.inputs), (call.outputs, body.outputs)):
            if [tensor.dtype for tensor in ours] != [tensor.dtype for tensor in theirs]:
                raise DamagedError(f"op {call.index} does not fit its decomposition")
        for tensor in body.tensors:
            tensor.index = -1
        outer = dict(zip(body.inputs, call.inputs, strict=True))
        copies = []
        for inner, result in zip(body.outputs, call.outputs, strict=True):
            if inner in outer or inner.data is not None:  # no node of its own writes this output
                copies.append(Node("CAST", [inner], [result], read_options("CAST")))
            else:
                outer[inner] = result
        return [replace(rewired(node, outer), index=call.index) for node in body.nodes + copies]


def _op_name(opcode: Table) -> str:
    builtins = enum_names("BuiltinOperator")
    code = max(opcode.scalar(_OLD_CODE, "b"), opcode.scalar(_CODE, "i"))
    name = builtins.get(code, f"builtin number {code}")
    if name != "CUSTOM":
        return name
    custom = opcode.text(_CUSTOM_CODE)
    return f"custom {custom}" if custom in builtins.values() else custom


def _options(op: str, operator: Table) -> dict[str, Any]:
    offset = operator.scalar(_LARGE_OFFSET, "Q")
    if offset > 1:
        raw = operator.file.span(offset, operator.scalar(_LARGE_SIZE, "Q"))
    else:
        raw = operator.view(_CUSTOM_OPTIONS)
    if custom := read_custom_options(op, raw):
        operator.file.spend(len(raw))
        return custom
    for union, field in (("BuiltinOptions", _OPTIONS), ("BuiltinOptions2", _OPTIONS_2)):
        if kind := operator.scalar(field, "B"):
            return read_options(op, enum_names(union).get(kind), operator.table(field + 1))
    return read_options(op)


def _fill_empty_constants(tensors: list[Tensor], variables: set[Tensor]) -> None:
    """A constant with no elements has no bytes, so it is known only by having no producer."""
    for tensor in tensors:
        if 0 in tensor.shape and tensor not in variables:
            check_tensor_size(tensor)
            tensor.data = np.zeros(tensor.shape, tensor.dtype)
