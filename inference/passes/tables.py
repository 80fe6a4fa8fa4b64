"""Turns elementwise chains on one quantised tensor, such as SiLU, into a single table.

The table comes from running the chain's own twins on every stored value, so every rounding on the
way is kept.
"""

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Graph, Node, Tensor
from tercel.inference.ops.binary import ELEMENTWISE_BINARY
from tercel.inference.ops.checks import is_quantized
from tercel.inference.ops.registry import evaluate
from tercel.inference.ops.unary import ELEMENTWISE_UNARY, every_value
from tercel.inference.passes.editing import reshape_node, rewritten


def _is_tabular(node: Node) -> bool:
    output = node.output
    return (node.op in ELEMENTWISE_UNARY or node.op in ELEMENTWISE_BINARY) and all(
        is_quantized(tensor)
        and not tensor.dynamic
        and tensor.dtype.itemsize == output.dtype.itemsize
        and (tensor.shape == output.shape if tensor.data is None else tensor.size == 1)
        for tensor in (*node.inputs, output)
    )


def make_tables(graph: Graph) -> Graph:
    # For each tensor, every tensor that alone determines it, with the nearest last.
    sources: dict[Tensor, list[Tensor]] = {}
    needed = set(graph.outputs.values())
    for node in graph.nodes:
        chains = [[*sources.get(t, ()), t] for t in node.inputs if t.data is None]
        if _is_tabular(node):
            sources[node.output] = [t for t in chains[0] if all(t in chain for chain in chains)]
        if not sources.get(node.output):
            needed.update(node.inputs)
    producers = graph.producers()

    def tabulate(node: Node) -> list[Node] | None:
        chain = sources.get(node.output)
        if not chain or node.output not in needed:
            return None
        # Start from the nearest tensor that is stored anyway, so that no tensor gains many readers.
        source = next((tensor for tensor in reversed(chain) if tensor in needed), chain[0])
        needed.add(source)
        table = _values(node.output, {source: every_value(source)}, producers)
        if source.dtype == table.dtype and np.array_equal(table, every_value(source)):
            return [reshape_node(source, node.output, node.index)]
        return [Node("TABLE", [source], node.outputs, {"table": table}, node.index)]

    return rewritten(graph, tabulate)


def _values(target: Tensor, known: dict[Tensor, Array], producers: dict[Tensor, Node]) -> Array:
    pending = [target]
    while pending:
        node = producers[pending[-1]]
        missing = [t for t in node.inputs if t.data is None and t not in known]
        if missing:
            pending.append(missing[0])
        else:
            arrays = [known[t] if t.data is None else t.data.reshape(1) for t in node.inputs]
            (known[pending.pop()],) = evaluate(node, arrays)
    return known[target]
