"""If. A branch reads the values around it by name."""

import copy

import numpy as np

from tercel.inference.formats.onnx.emitter import Emitter
from tercel.inference.formats.onnx.nodes import OnnxGraph
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translate_graph, translates
from tercel.inference.graph import Graph, Node, Tensor


@translates("If")
def if_node(
    g: Emitter, condition: Tensor, *, then_branch: OnnxGraph, else_branch: OnnxGraph
) -> list[Tensor]:
    require(condition.dtype == bool and condition.size == 1, "its condition is not one bool")
    known = None if condition in g.data_shaped else g.examples.get(condition, condition.data)
    if known is None:
        return _chosen_in_a_run(g, condition, {"then": then_branch, "else": else_branch})

    outer = dict(g.values)
    results = translate_graph(g, then_branch if known.item() else else_branch)
    g.values = outer
    if condition.data is not None:
        return results
    # The example's shapes chose the branch. Others that would choose differently are refused.
    agrees = g.each("EQUAL", condition, known, dtype=bool)
    reason = "an If in the model takes its other branch at this shape"
    return [
        g.emit("RESHAPE", result, g.emit("ASSERT", g.shape(result), agrees, reason=reason))
        for result in results
    ]


def _chosen_in_a_run(g: Emitter, condition: Tensor, branches: dict[str, OnnxGraph]) -> list[Tensor]:
    graphs = {}
    for name, branch in branches.items():
        inner = copy.copy(g)
        inner.nodes, inner.values, inner.images = [], dict(g.values), dict(g.images)
        outputs = {str(i): tensor for i, tensor in enumerate(translate_graph(inner, branch))}
        graphs[name] = Graph(inner.nodes, {}, outputs).pruned()
    captured = {
        tensor: None
        for graph in graphs.values()
        for written in [graph.producers()]
        for tensor in graph.tensors()
        if tensor.data is None and tensor not in written
    }
    for graph in graphs.values():
        graph.inputs = {str(i): tensor for i, tensor in enumerate(captured)}
    first, second = (list(graph.outputs.values()) for graph in graphs.values())
    kinds = [[(t.dtype, len(t.shape)) for t in side] for side in (first, second)]
    require(first and kinds[0] == kinds[1], "its branches give different types or ranks")
    # An empty result is usually the special case, so the larger one makes the better example.
    examples = (max(pair, key=lambda t: t.size) for pair in zip(first, second, strict=True))
    results = [Tensor("", tensor.shape, np.dtype(tensor.dtype)) for tensor in examples]
    g.add_unchecked(Node("IF", [condition, *captured], results, dict(graphs), g.index))
    return results
