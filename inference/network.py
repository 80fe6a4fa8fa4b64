"""Loading a network, and what a caller can learn about it."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tercel.inference import arithmetic
from tercel.inference.graph import Array, Graph, Shape, Tensor
from tercel.inference.ops.registry import evaluate
from tercel.inference.passes.specialize import specialize


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a network. `scale` is 0.0 where it is not quantised."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    scale: float
    zero_point: int
    _tensor: Tensor = field(repr=False, compare=False)

    def quantize(self, real: ArrayLike) -> Array:
        """Real values as the tensor stores them."""
        if not self.scale:
            return np.asarray(real).astype(self.dtype)
        return arithmetic.quantize(np.asarray(real), self._tensor)

    def dequantize(self, stored: ArrayLike) -> Array:
        """Stored values as real ones, in float32."""
        return arithmetic.dequantize(np.asarray(stored), self._tensor)


def _describe(tensors: Mapping[str, Tensor]) -> list[TensorInfo]:
    return [TensorInfo(n, t.shape, t.dtype, t.scale, t.zero_point, t) for n, t in tensors.items()]


class Session:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def run(self, inputs: Mapping[str, Array] | Array) -> dict[str, Array]:
        return {name: array.copy() for name, array in self._run_in_place(inputs).items()}

    def _run_in_place(self, inputs: Mapping[str, Array] | Array) -> dict[str, Array]:
        """As `run`, but the outputs are views that the next run overwrites."""
        if not isinstance(inputs, Mapping):
            inputs = {next(iter(self._graph.inputs)): inputs}
        values = {tensor: inputs[name] for name, tensor in self._graph.inputs.items()}
        values |= {t: t.data for t in self._graph.tensors() if t.data is not None}
        for node in self._graph.nodes:
            results = evaluate(node, [values[tensor] for tensor in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        return {name: values[tensor] for name, tensor in self._graph.outputs.items()}

    def _complete(self, cells: Mapping[str, Array]) -> None:
        """Compute deferred [1, H, W, C] outputs where their [H, W] masks are true."""


class Network:
    def __init__(
        self,
        graph: Graph,
        backend: str | Sequence[str] = ("native", "reference"),
        threads: int | None = None,
        deferred: Collection[str] = (),
    ) -> None:
        self._graph = graph
        special = specialize(graph)
        self.inputs = _describe(special.inputs)
        self.outputs = _describe(special.outputs)

    def session(self, profile: bool = False) -> Session:
        return Session(self._graph)


def load(
    model: str | os.PathLike[str] | bytes | Graph,
    backend: str | Sequence[str] = ("native", "reference"),
    threads: int | None = None,
) -> Network:
    from tercel.inference.reader import read_model

    return Network(model if isinstance(model, Graph) else read_model(model).graph, backend, threads)
