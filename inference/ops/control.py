"""Loops and branches. Their subgraphs are `Graph`s in the options, and run on the twins."""

from tercel.common.types import Array
from tercel.inference.graph import Graph, Node, Shape, Tensor
from tercel.inference.ops.checks import BOOL, require_kind, require_same_type
from tercel.inference.ops.registry import evaluate_graph, operator

# Beside each option `NAME_subgraph_index`, the reader stores that graph as the option `NAME`.
SUBGRAPH_OPTIONS = {"IF": ("then", "else"), "WHILE": ("cond", "body")}
MAX_ITERATIONS = 100_000


def _check_call(node: Node, name: str, inputs: list[Tensor], outputs: list[Tensor] | None) -> None:
    """Check a subgraph's input and output types. With no `outputs` it must give a bool."""
    graph: Graph = node.options[name]
    given = [tensor.dtype.name for tensor in graph.outputs.values()]
    node.require(
        [tensor.dtype for tensor in graph.inputs.values()] == [tensor.dtype for tensor in inputs]
        and given == ([BOOL] if outputs is None else [tensor.dtype.name for tensor in outputs]),
        f"its {name} subgraph does not fit it",
    )


def _holds(node: Node, condition: Array) -> bool:
    node.require(condition.size == 1, f"its condition has shape {list(condition.shape)}")
    return bool(condition.item())


def _branch(node: Node, arrays: list[Array]) -> list[Array]:
    taken = "then" if _holds(node, arrays[0]) else "else"
    return evaluate_graph(node.options[taken], arrays[1:])


def _if_shapes(node: Node) -> list[Shape]:
    require_kind(node, [BOOL], node.inputs[0])
    for name in SUBGRAPH_OPTIONS["IF"]:
        _check_call(node, name, node.inputs[1:], node.outputs)
    return _shapes_by_running(node)


def _loop(node: Node, arrays: list[Array]) -> list[Array]:
    for _ in range(MAX_ITERATIONS + 1):
        if not _holds(node, *evaluate_graph(node.options["cond"], arrays)):
            return arrays
        arrays = evaluate_graph(node.options["body"], arrays)
    raise node.error(f"it has not ended after {MAX_ITERATIONS:,} rounds, which is the limit")


def _while_shapes(node: Node) -> list[Shape]:
    _check_call(node, "cond", node.inputs, None)
    _check_call(node, "body", node.inputs, node.inputs)
    _check_call(node, "body", node.inputs, node.outputs)
    return _shapes_by_running(node)


def _shapes_by_running(node: Node) -> list[Shape]:
    """Only a run shows the shapes. Its results are left on the outputs for the twin to return."""
    run = _loop if node.op == "WHILE" else _branch
    results = run(node, [tensor.value for tensor in node.inputs])
    for tensor, result in zip(node.outputs, results, strict=True):
        tensor.data = result
    return [result.shape for result in results]


@operator("IF", _if_shapes, (1, None))
@operator("WHILE", _while_shapes, (1, None))
def control_flow(node: Node, *_arrays: Array) -> list[Array]:
    return [tensor.value for tensor in node.outputs]


def _assert_shape(node: Node) -> Shape:
    values, condition = node.inputs
    require_same_type(node, values, node.output)
    require_kind(node, [BOOL], condition)
    return values.shape


@operator("ASSERT", _assert_shape, 2, onnx_only=True)
def assertion(node: Node, values: Array, condition: Array) -> Array:
    node.require(condition.all(), node.options["reason"])
    return values
