"""Cancels the transposes with which NCHW frameworks wrap every convolution.

A TRANSPOSE is not run where it stands. Its output is remembered as another tensor with its axes in
some order. Operators that do not care about the order run on that other tensor, and the order is
put right only for an operator that does care. Mostly the next TRANSPOSE has restored it by then.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from tercel.inference.graph import Graph, Node, Shape, Tensor
from tercel.inference.ops.binary import ELEMENTWISE_BINARY
from tercel.inference.ops.joining import paddings
from tercel.inference.ops.unary import ELEMENTWISE_UNARY
from tercel.inference.ops.views import permutation
from tercel.inference.passes.editing import constant_of, like, reshape_node, slice_node

Order = tuple[int, ...]  # a tensor's own axes, in the order in which they are stored


def cancel_transposes(graph: Graph) -> Graph:
    if not any(node.op == "TRANSPOSE" for node in graph.nodes):
        return graph
    rewriter = _Rewriter()
    for node in graph.nodes:
        rewriter.add(node)
    outputs = {}
    for name, tensor in graph.outputs.items():
        outputs[name] = plain = rewriter.plain(tensor, -1)
        if plain.quantization is not tensor.quantization:
            outputs[name] = tensor
            rewriter.nodes.append(reshape_node(plain, tensor, -1))
    return Graph(rewriter.nodes, graph.inputs, outputs)


def _natural(tensor: Tensor) -> Order:
    return tuple(range(len(tensor.shape)))


def _arranged(values: Shape, order: Order) -> Shape:
    return tuple(values[axis] for axis in order)


class _Rewriter:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._stored: dict[Tensor, tuple[Tensor, Order]] = {}
        self._copies: dict[tuple[Tensor, Order], Tensor] = {}

    def stored(self, tensor: Tensor) -> tuple[Tensor, Order]:
        return self._stored.get(tensor, (tensor, _natural(tensor)))

    def plain(self, tensor: Tensor, index: int) -> Tensor:
        return self.in_order(tensor, _natural(tensor), index) if tensor in self._stored else tensor

    def in_order(self, tensor: Tensor, order: Order, index: int) -> Tensor:
        if tensor.data is not None:
            data = tensor.data.reshape((1,) * (len(order) - tensor.data.ndim) + tensor.shape)
            return Tensor.constant(data.transpose(order), tensor.quantization)
        source, current = self.stored(tensor)
        if current == order:
            return source
        moves = tuple(current.index(axis) for axis in order)
        if (source, moves) not in self._copies:
            self._copies[source, moves] = copy = like(tensor, _arranged(tensor.shape, order))
            self.nodes.append(Node("TRANSPOSE", [source, constant_of(moves)], [copy], {}, index))
        return self._copies[source, moves]

    def _output(self, node: Node, order: Order) -> Tensor:
        output = like(node.output, _arranged(node.output.shape, order))
        self._stored[node.output] = output, order
        return output

    def add(self, node: Node) -> None:
        tensors = (*node.inputs, *node.outputs)
        simple = all(t.size and not t.dynamic for t in tensors) and not any(
            tensor.quantization and tensor.quantization.scales.size > 1 for tensor in tensors
        )
        if simple and node.op == "TRANSPOSE" and _same_scale(node.inputs[0], node.output):
            stored, order = self.stored(node.inputs[0])
            self._stored[node.output] = stored, tuple(map(permutation(node).index, order))
        elif not (
            simple and any(t in self._stored for t in node.inputs) and self._add_reordered(node)
        ):
            self.nodes.append(
                replace(node, inputs=[self.plain(t, node.index) for t in node.inputs])
            )

    def _add_reordered(self, node: Node) -> bool:
        source, order = self.stored(node.inputs[0])
        parameters = node.inputs[1:]
        if node.op in ELEMENTWISE_UNARY | ELEMENTWISE_BINARY or node.op == "CONCATENATION":
            return self._add_jointly(node)
        if any(tensor.data is None for tensor in parameters):
            return False
        if node.op == "RESHAPE":
            self._add_reshape(node)
        elif node.op == "SLICE":
            starts = _arranged(tuple(parameters[0].value.reshape(-1).tolist()), order)
            self.nodes.append(slice_node(source, starts, self._output(node, order), node.index))
        elif node.op in ("PAD", "PADV2"):
            margins = constant_of([paddings(node)[axis] for axis in order])
            inputs = [source, margins, *parameters[1:]]
            self.nodes.append(replace(node, inputs=inputs, outputs=[self._output(node, order)]))
        else:
            return False
        return True

    def _add_jointly(self, node: Node) -> bool:
        """Use the order that most of the input is already in."""
        variables = [tensor for tensor in node.inputs if tensor.data is None]
        if any(len(tensor.shape) != len(node.output.shape) for tensor in variables):
            return False
        votes: Counter[Order] = Counter()
        for tensor in variables:
            votes[self.stored(tensor)[1]] += tensor.size
        order = votes.most_common(1)[0][0]
        options = node.options
        if node.op == "CONCATENATION":
            options = options | {"axis": order.index(options["axis"] % len(order))}
        inputs = [self.in_order(tensor, order, node.index) for tensor in node.inputs]
        self.nodes.append(Node(node.op, inputs, [self._output(node, order)], options, node.index))
        return True

    def _add_reshape(self, node: Node) -> None:
        """Axes that the reshape merges are brought together. The rest stay where they are."""
        tensor, current = node.inputs[0], self.stored(node.inputs[0])[1]
        groups = _axis_groups(tensor.shape, node.output.shape)

        def long(axes: Iterable[int]) -> list[int]:
            return [axis for axis in axes if tensor.shape[axis] > 1]

        groups.sort(key=lambda group: max(map(current.index, long(group[0])), default=-1))
        before, after = (tuple(axis for group in groups for axis in group[side]) for side in (0, 1))
        moved = long(before) != long(current)
        source = self.in_order(tensor, before if moved else current, node.index)
        self.nodes.append(reshape_node(source, self._output(node, after), node.index))


def _same_scale(first: Tensor, second: Tensor) -> bool:
    return (first.scale, first.zero_point) == (second.scale, second.zero_point)


def _axis_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of old axes and of new axes that hold the same elements."""
    ends = [np.cumprod(shape, dtype=np.int64).tolist() for shape in (old, new)]
    shared = sorted({1, *(set(ends[0]) & set(ends[1]))})
    return [
        (
            [axis for axis, end in enumerate(ends[0]) if low < end <= high],
            [axis for axis, end in enumerate(ends[1]) if low < end <= high],
        )
        for low, high in zip([0, *shared], shared, strict=False)
    ]
