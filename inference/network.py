"""Loading a network, and what a caller can learn about it."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tercel.common.arrays import Array
from tercel.common.cores import available_cores
from tercel.common.errors import TercelError, UsageError
from tercel.inference import arithmetic
from tercel.inference.backends import BACKENDS, checked_backends
from tercel.inference.formats.tflite import read_model
from tercel.inference.graph import Graph, Shape, Tensor
from tercel.inference.ops.support import check_operators
from tercel.inference.passes.free_axes import example_shapes, has_free_axes
from tercel.inference.passes.specialize import fold_constants
from tercel.inference.plan.plan import Job, Plan
from tercel.inference.run.plans import Plans
from tercel.inference.session import Session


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
        """Real values as the tensor stores them. Integers are rounded, and stop at their limits."""
        values = np.asarray(real)
        if self.scale:
            return arithmetic.quantize(values, self._tensor)
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            if values.dtype.kind in "fb":  # the highest int64 is not a float
                highest = np.nextafter(float(limits.max + 1), 0)
                values = np.clip(np.rint(values, dtype=np.float64), limits.min, highest)
            else:
                values = np.clip(values, limits.min, limits.max)
        return np.array(values, self.dtype)

    def dequantize(self, stored: ArrayLike) -> Array:
        """Stored values as real ones, in float32."""
        return arithmetic.dequantize(np.asarray(stored), self._tensor)


def _describe(tensors: Mapping[str, Tensor]) -> list[TensorInfo]:
    return [TensorInfo(n, t.shape, t.dtype, t.scale, t.zero_point, t) for n, t in tensors.items()]


class Network:
    """A model made ready to run. Any number of threads may share it, each with its own session."""

    def __init__(
        self,
        graph: Graph,
        backend: str | Sequence[str] = BACKENDS,
        threads: int | None = None,
        deferred: Collection[str] = (),
    ) -> None:
        backends = checked_backends(backend)
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise UsageError(f"threads is {threads!r}; give a whole number of 1 or more.")
        check_operators({node.op for node in graph.nodes}, "the model")
        cores = available_cores()
        threads = min(int(threads or cores), cores)
        if has_free_axes(graph):
            graph = fold_constants(graph)  # once, so that the plans of all shapes share them
        self._plans = Plans(graph, backends, threads, deferred)
        try:
            plan = self._plan
        except TercelError:  # free axes may be too small as the file gives them
            larger = example_shapes(graph)
            if tuple(larger.values()) == self._plans.default_shapes:
                raise
            for name, shape in larger.items():
                graph.inputs[name].shape = shape
            self._plans = Plans(graph, backends, threads, deferred)
            plan = self._plan
        self.inputs = _describe(plan.graph.inputs)
        self.outputs = _describe(plan.graph.outputs)

    def session(self, profile: bool = False) -> Session:
        """A new session. The first one on a machine compiles the network's kernels."""
        return Session(self._plans, profile)

    @property
    def _plan(self) -> Plan:
        return self._plans.plan(self._plans.default_shapes)

    @property
    def isa(self) -> str:
        """The instruction set that native kernels use."""
        return self._plan.isa.name

    @property
    def arena_bytes(self) -> int:
        """What each session holds for the tensors of a run, at the shapes of `inputs`."""
        return self._plan.arena_bytes

    @property
    def tensor_bytes(self) -> int:
        """What those tensors would take if each had memory of its own."""
        return self._plan.tensor_bytes

    @property
    def weight_bytes(self) -> int:
        """The packed weights and other constants, which sessions share."""
        return self._plan.weight_bytes

    def _placements(self) -> list[Job]:
        """Where each operator runs, and why."""
        return self._plan.all_jobs


def load(
    model: str | os.PathLike[str] | bytes | Graph,
    backend: str | Sequence[str] = BACKENDS,
    threads: int | None = None,
) -> Network:
    """Load a `.tflite` file, its bytes, or a graph from `GraphBuilder`.

    Each operator goes to the first of `backend` that can run it. One run uses up to `threads`
    cores; the default is all of them.
    """
    return Network(model if isinstance(model, Graph) else read_model(model).graph, backend, threads)
