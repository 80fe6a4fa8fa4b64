"""The table of operators. Each has a shape rule, which also checks the node, and a NumPy twin."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tercel.common.types import Array
from tercel.inference.graph import Graph, Node, Shape, Tensor
from tercel.inference.limits import check_tensor_size

# Returns the output's shape, or a list of shapes for several outputs. Kernels check no bounds, so
# a rule refuses (with `node.require`) every type, shape and option that the twin does not define.
ShapeRule = Callable[[Node], Shape | list[Shape]]
# Called as twin(node, *input_arrays). Returns an array, or a list of arrays for several outputs.
Twin = Callable[..., Array | list[Array]]


class Operator(Struct, frozen=True):
    name: str
    shape_rule: ShapeRule
    twin: Twin
    inputs: tuple[int, int | None]  # the fewest and the most
    internal: bool  # made by a pass, never read from a file
    onnx_only: bool  # TFLite has no such operator, so neither its files nor the builder may name it

    @property
    def is_tflite(self) -> bool:
        return not (self.internal or self.onnx_only)


OPERATORS: dict[str, Operator] = {}


def operator(
    name: str,
    shape_rule: ShapeRule,
    inputs: int | tuple[int, int | None] = 1,
    *,
    internal: bool = False,
    onnx_only: bool = False,
) -> Callable[[Twin], Twin]:
    """Register the decorated function as the twin of the operator `name`."""
    arity = (inputs, inputs) if isinstance(inputs, int) else inputs

    def register(twin: Twin) -> Twin:
        OPERATORS[name] = Operator(name, shape_rule, twin, arity, internal, onnx_only)
        return twin

    return register


def infer_shapes(node: Node) -> None:
    """Check `node` and set the shapes of its outputs. May raise `ValueNeededError`."""
    definition = OPERATORS[node.op]
    fewest, most = definition.inputs
    count = len(node.inputs)
    node.require(fewest <= count <= (count if most is None else most), f"it has {count} inputs")
    node.require(node.outputs, "it has no output")
    result = definition.shape_rule(node)
    shapes = result if isinstance(result, list) else [result]
    node.require(len(shapes) == len(node.outputs), f"it has {len(node.outputs)} outputs")
    for tensor, shape in zip(node.outputs, shapes, strict=True):
        tensor.shape = tuple(map(int, shape))
        if min(tensor.shape, default=0) < 0:
            raise node.error(f"its output has shape {list(shape)}")
        check_tensor_size(tensor)


def run_twin(node: Node, arrays: list[Array]) -> list[Array]:
    """The outputs of a node whose shapes have been inferred. They may be views of the inputs."""
    with np.errstate(all="ignore"):
        result = OPERATORS[node.op].twin(node, *arrays)
        results = result if isinstance(result, list) else [result]
        return [
            np.asarray(array).astype(tensor.dtype, copy=False).reshape(tensor.shape)
            for tensor, array in zip(node.outputs, results, strict=True)
        ]


def evaluate(node: Node, arrays: list[Array]) -> list[Array]:
    """Check and run a node on arrays of any shape, leaving the node itself untouched."""
    inputs = [
        replace(tensor, shape=array.shape, data=array, dynamic=False)
        for tensor, array in zip(node.inputs, arrays, strict=True)
    ]
    bound = replace(node, inputs=inputs, outputs=[replace(tensor) for tensor in node.outputs])
    infer_shapes(bound)
    return run_twin(bound, arrays)


def evaluate_graph(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    """The outputs of a graph for inputs of any shape, both in the graph's order."""
    values = dict(zip(graph.inputs.values(), arrays, strict=True))

    def value(tensor: Tensor) -> Array:
        return values[tensor] if tensor.data is None else tensor.data

    for node in graph.nodes:
        values.update(zip(node.outputs, evaluate(node, [*map(value, node.inputs)]), strict=True))
    return [*map(value, graph.outputs.values())]
