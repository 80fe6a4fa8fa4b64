"""A subgraph as LiteRT presents it: tensors by index, with buffers that last between runs."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from tercel.common.errors import InputError, TercelError, UsageError
from tercel.common.types import Array
from tercel.inference.formats.tflite.subgraphs import Subgraph
from tercel.inference.graph import Graph, Shape, Tensor, fits_signature, rewired
from tercel.inference.limits import check_tensor_size
from tercel.inference.passes.specialize import specialize
from tercel.inference.run.plans import plan_network
from tercel.inference.run.runner import Runner

Details = dict[str, Any]


class RunError(TercelError, RuntimeError):
    """Resizing, allocating or invoking failed, for which LiteRT raises RuntimeError."""


@contextmanager
def _as_run_errors() -> Iterator[None]:
    try:
        yield
    except TercelError as error:
        raise RunError(str(error)) from None


class IndexedGraph:
    def __init__(self, subgraph: Subgraph, threads: int, keep_all: bool) -> None:
        self.subgraph = subgraph
        self._threads = threads
        written = (tensor for node in subgraph.nodes for tensor in node.outputs if keep_all)
        self._results = {str(t.index): t for t in (*subgraph.outputs, *written) if t.index >= 0}
        self._shapes = {tensor: tensor.shape for tensor in subgraph.tensors}
        self._buffers: dict[Tensor, Array] = {}  # empty until allocated
        self._runners: dict[Shape, Runner] = {}  # by the ranks of the inputs
        self._infer_shapes = lru_cache(64)(self._inferred_shapes)

    def at(self, index: int) -> Tensor:
        tensors = self.subgraph.tensors
        if not 0 <= operator.index(index) < len(tensors):
            raise UsageError(f"there is no tensor {index}; take indices from get_input_details().")
        return tensors[index]

    def details(self, tensor: Tensor) -> Details:
        shape, quantization = self._shapes[tensor], tensor.quantization
        per_tensor = quantization is not None and quantization.scales.size == 1
        return {
            "name": tensor.name,
            "index": tensor.index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(tensor.shape_signature or shape, np.int32),
            "dtype": tensor.dtype.type,
            "quantization": (tensor.scale, tensor.zero_point) if per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(quantization.scales if quantization else [], np.float32),
                "zero_points": np.array(quantization.zero_points if quantization else [], np.int32),
                "quantized_dimension": quantization.axis if quantization else 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        tensor = next((t for t in self.subgraph.inputs if t.index == index), None)
        if tensor is None:
            raise RunError(f"tensor {index} is not an input; see get_input_details().")
        allowed = (tensor.shape_signature or tensor.shape) if strict else (-1,) * len(shape)
        if min(shape, default=0) < 0 or not fits_signature(shape, allowed):
            rule = f"with strict=True it must fit {list(allowed)}" if strict else "it is negative"
            raise RunError(f"input {tensor.name!r} cannot take shape {list(shape)}: {rule}.")
        if shape != self._shapes[tensor]:
            self._shapes[tensor] = shape
            self._buffers = {}

    def allocate(self) -> None:
        if self._buffers:
            return
        shapes = tuple(self._shapes[tensor] for tensor in self.subgraph.inputs)
        with _as_run_errors():
            self._shapes |= self._infer_shapes(shapes)
            kept = (*self.subgraph.inputs, *self._results.values())
            for tensor in kept:  # a dynamic tensor still has the file's shape, which is unchecked
                check_tensor_size(replace(tensor, shape=self._shapes[tensor]))
            ranks = tuple(map(len, shapes))
            if ranks not in self._runners:
                plans = plan_network(self._graph(shapes), threads=self._threads)
                self._runners[ranks] = Runner(plans)
        self._runner = self._runners[ranks]
        self._buffers = {tensor: np.zeros(self._shapes[tensor], tensor.dtype) for tensor in kept}

    def buffer(self, tensor: Tensor) -> Array:
        if tensor.data is not None:
            return tensor.data
        if not self._buffers:
            raise UsageError(f"tensor {tensor.name!r} has no memory; call allocate_tensors().")
        if tensor not in self._buffers:
            raise UsageError(
                f"tensor {tensor.name!r} is not an input or output;"
                " pass experimental_preserve_all_tensors=True to keep it."
            )
        return self._buffers[tensor]

    def write(self, tensor: Tensor, value: Array) -> None:
        if tensor.data is not None:
            raise UsageError(f"tensor {tensor.name!r} is a constant; only inputs can be set.")
        buffer = self.buffer(tensor)
        if (value.dtype, value.shape) != (buffer.dtype, buffer.shape):
            raise InputError(
                f"tensor {tensor.name!r} takes {buffer.dtype} of shape {list(buffer.shape)},"
                f" not {value.dtype} of shape {list(value.shape)}."
            )
        np.copyto(buffer, value)

    def invoke(self) -> None:
        if not self._buffers:
            raise RunError("the model is not ready; call allocate_tensors() before invoke().")
        inputs = {str(tensor.index): self._buffers[tensor] for tensor in self.subgraph.inputs}
        with _as_run_errors():
            results = self._runner.run_in_place(inputs)
        for key, result in results.items():
            tensor = self._results[key]
            if result.shape == self._shapes[tensor]:
                np.copyto(self._buffers[tensor], result)
            else:  # its shape depends on the data
                self._buffers[tensor], self._shapes[tensor] = result.copy(), result.shape

    def _graph(self, shapes: tuple[Shape, ...]) -> Graph:
        """The subgraph with these input shapes, and every axis of an input free to change."""
        free = {
            tensor: replace(tensor, shape=shape, shape_signature=(-1,) * len(shape))
            for tensor, shape in zip(self.subgraph.inputs, shapes, strict=True)
        }
        return Graph(
            [rewired(node, free) for node in self.subgraph.nodes],
            {str(tensor.index): tensor for tensor in free.values()},
            {key: free.get(tensor, tensor) for key, tensor in self._results.items()},
        )

    def _inferred_shapes(self, shapes: tuple[Shape, ...]) -> dict[Tensor, Shape]:
        tensors = specialize(self._graph(shapes)).tensors()
        listed = self.subgraph.tensors
        return {listed[t.index]: t.shape for t in tensors if t.index >= 0 and not t.dynamic}
