"""`GraphBuilder`: a method per operator, each of which checks its node at once."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, DTypeLike

from tercel.common.errors import UsageError
from tercel.inference.arithmetic import round_half_away
from tercel.inference.builder.arguments import as_array, as_dtype, as_extents, as_quantization
from tercel.inference.builder.options import resolve_options
from tercel.inference.builder.results import (
    complete_options,
    data_position,
    make_outputs,
)
from tercel.inference.graph import Graph, Node, Tensor, fits_signature
from tercel.inference.limits import check_tensor_size
from tercel.inference.ops.binary import ELEMENTWISE_BINARY
from tercel.inference.ops.checks import is_quantized
from tercel.inference.ops.control import SUBGRAPH_OPTIONS
from tercel.inference.ops.detection import DETECTION_POSTPROCESS
from tercel.inference.ops.product import PRODUCTS
from tercel.inference.ops.registry import OPERATORS
from tercel.inference.passes.specialize import specialize
from tercel.inference.validation import dataflow_fault, quantization_fault

_METHODS = {
    name.lower(): name
    for name, entry in OPERATORS.items()
    if entry.is_tflite and name not in SUBGRAPH_OPTIONS
}
_SPLITTERS = {"SPLIT", "SPLIT_V", "UNPACK"}
# The inputs that must have one type, so that a Python number among them can take it.
_PEERS = {
    **dict.fromkeys((*ELEMENTWISE_BINARY, "ADD_N", "CONCATENATION", "PACK", "RANGE"), slice(None)),
    **dict.fromkeys(("PAD", "PADV2"), slice(None, None, 2)),
    **dict.fromkeys(("SELECT", "SELECT_V2"), slice(1, None)),
}


class GraphBuilder:
    """Writes a network in code, for `tercel.load`.

    Each operator is a method under TFLite's name in lower case. Its arguments are TFLite's inputs,
    in order: tensors of this builder, or arrays and numbers, which become constants. Its keywords
    are TFLite's options, and `dtype`, `scale` and `zero_point` for the result.
    """

    def __init__(self) -> None:
        self._inputs: dict[str, Tensor] = {}
        self._nodes: list[Node] = []
        # Each tensor at the inputs' example shapes, with its value if it is then constant.
        self._examples: dict[Tensor, Tensor] = {}

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        *,
        scale: float | None = None,
        zero_point: int = 0,
        example_shape: Sequence[int] | None = None,
    ) -> Tensor:
        """Declare an input. An axis of -1 is chosen at run time.

        The network is checked with such axes at 1, or at `example_shape` if it needs more.
        """
        if name in self._inputs:
            raise UsageError(f"there is already an input {name!r}; give this one another name.")
        signature = as_extents(name, shape, lowest=-1)
        example = tuple(map(abs, signature))
        if example_shape is not None:
            example = as_extents(name, example_shape, lowest=0)
        if not fits_signature(example, signature):
            raise UsageError(f"example_shape {list(example)} does not fit {list(signature)}.")
        tensor = Tensor(name, example, as_dtype(dtype), as_quantization(scale, zero_point))
        tensor.shape_signature = signature if -1 in signature else None
        self._inputs[name] = self._admit(tensor)
        return tensor

    def constant(
        self,
        values: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        scale: ArrayLike | None = None,
        zero_point: ArrayLike = 0,
        axis: int = 0,
    ) -> Tensor:
        """A copy of `values`, as stored. `scale` is one number, or one per index of `axis`."""
        data = as_array(values, dtype)
        data.flags.writeable = False
        axis += data.ndim if axis < 0 else 0
        return self._admit(Tensor.constant(data, as_quantization(scale, zero_point, axis)))

    def build(self, /, **outputs: Tensor) -> Graph:
        """The network that computes `outputs`, under the names of the keywords."""
        if not outputs:
            raise UsageError("the network has no output; name one, as in build(y=tensor).")
        named = {name: self._tensor(output) for name, output in outputs.items()}
        graph = Graph(list(self._nodes), dict(self._inputs), named).pruned()
        if fault := dataflow_fault(graph):
            raise UsageError(f"the network cannot run: {fault}.")
        return graph

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _METHODS:
            close = get_close_matches(method.lower(), _METHODS, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/operators.md lists them."
            raise AttributeError(f"GraphBuilder has no operator {method}; {hint}")
        return partial(self._apply, _METHODS[method])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_METHODS]

    def _apply(
        self,
        op: str,
        /,
        *arguments: Any,
        dtype: DTypeLike | None = None,
        scale: float | None = None,
        zero_point: int = 0,
        **keywords: Any,
    ) -> Tensor | list[Tensor]:
        inputs = self._operands(op, list(arguments))
        node = Node(op, inputs, [], resolve_options(op, keywords), len(self._nodes))
        if op == DETECTION_POSTPROCESS and "num_classes" not in keywords:
            raise UsageError(f"{op.lower()} needs num_classes=, not counting the background.")
        requested = None if dtype is None else as_dtype(dtype)
        node.outputs = make_outputs(node, requested, as_quantization(scale, zero_point))
        node.require(node.outputs, "it has no output")
        for tensor in node.outputs:
            _check(tensor)

        trial = replace(node, inputs=[self._examples[tensor] for tensor in inputs])
        found = specialize(Graph([trial], {}, {t.name: t for t in node.outputs})).outputs.values()
        for tensor, example in zip(node.outputs, found, strict=True):
            tensor.shape, self._examples[tensor] = example.shape, example
        complete_options(replace(node, outputs=list(found)), keywords)
        self._nodes.append(node)
        return list(node.outputs) if op in _SPLITTERS or len(node.outputs) > 1 else node.output

    def _operands(self, op: str, arguments: list[Any]) -> list[Tensor]:
        fewest, most = OPERATORS[op].inputs
        if most is None and len(arguments) == 1 and isinstance(arguments[0], list | tuple):
            arguments = list(arguments[0])
        while arguments and arguments[-1] is None:
            arguments.pop()
        if len(arguments) < fewest or (most is not None and len(arguments) > most):
            wanted = f"{fewest}" + ("" if most == fewest else f" or {most or 'more'}")
            raise UsageError(
                f"{op.lower()} takes {wanted} inputs, not {len(arguments)};"
                " docs/operators.md lists them, and options are keywords."
            )
        peers = range(len(arguments))[_PEERS.get(op, slice(0))]
        typed = next((arguments[i] for i in peers if isinstance(arguments[i], Tensor)), None)
        for i in peers:
            if typed and not is_quantized(typed) and _suits(arguments[i], typed.dtype):
                arguments[i] = self.constant(arguments[i], typed.dtype)
        inputs = [self._tensor(argument) for argument in arguments]
        if op in PRODUCTS and len(inputs) > fewest:
            inputs[-1] = self._bias(inputs[data_position(op)], inputs[1], inputs[-1])
        return inputs

    def _bias(self, data: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        """A quantised product's bias is in units of its two scales. Floats are converted."""
        if not (data.quantization and weights.quantization) or bias.data is None:
            return bias
        scales = weights.quantization.scales.astype(np.float64) * data.scale
        if bias.quantization or bias.data.ndim != 1 or scales.size not in (1, bias.size):
            return bias
        if bias.dtype.kind != "f":
            return self.constant(bias.data, scale=scales)
        dtype = np.int64 if data.dtype == np.int16 else np.int32
        return self.constant(round_half_away(bias.data / scales), dtype, scale=scales)

    def _tensor(self, argument: Any) -> Tensor:
        if not isinstance(argument, Tensor):
            return self.constant(argument)
        if argument not in self._examples:
            raise UsageError(f"tensor {argument.name!r} belongs to another GraphBuilder.")
        return argument

    def _admit(self, tensor: Tensor) -> Tensor:
        _check(tensor)
        self._examples[tensor] = tensor
        return tensor


def _check(tensor: Tensor) -> None:
    check_tensor_size(tensor)
    if fault := quantization_fault(tensor):
        raise UsageError(f"{fault}; check scale= and zero_point=.")


def _suits(argument: Any, dtype: np.dtype[Any]) -> bool:
    """Whether `argument` is made of Python numbers that lose no fraction as `dtype`."""
    if not isinstance(argument, int | float | list | tuple):
        return False
    return np.can_cast(as_array(argument).dtype, dtype, "same_kind")
