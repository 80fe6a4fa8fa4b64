"""A graph with fixed shapes, made ready to run. Plans are shared by sessions and never change."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from tercel.inference.graph import Array, Graph, Node, Tensor
from tercel.inference.kernels.simd import Isa
from tercel.inference.limits import check_memory
from tercel.inference.native.lowering import Step
from tercel.inference.passes.pipeline import optimize
from tercel.inference.plan.arena import place
from tercel.inference.plan.buffers import Buffer, Region, address_of, buffer_of, region_of
from tercel.inference.plan.deferral import plan_masks, split_nodes
from tercel.inference.plan.table import Entry
from tercel.inference.plan.tasks import Task, assign_tasks
from tercel.inference.plan.views import assign_views


@dataclass(frozen=True, eq=False)
class Job:
    """A node as it runs: by `entries` if its backend is native, otherwise by its twin."""

    node: Node
    op: str
    backend: str
    reason: str
    entries: list[Entry]

    @property
    def kernel(self) -> str:
        return ", ".join(dict.fromkeys(entry.spec.name for entry in self.entries))


class Plan:
    def __init__(
        self,
        special: Graph,
        backends: tuple[str, ...],
        isa: Isa,
        threads: int,
        deferred: Collection[str] = (),
    ) -> None:
        """`special` is a graph from `specialize`, which this uses up."""
        native = backends[0] == "native"
        self.tensor_bytes = sum(
            t.nbytes for t in special.tensors() if t.data is None and not t.dynamic
        )
        self.graph = graph = optimize(special) if native else special
        self.isa, self.threads = isa, threads

        first, later = split_nodes(graph, deferred)
        views = assign_views(graph, share=native)
        masks, growth = plan_masks(graph, deferred if native else (), isa)
        tasks = assign_tasks(first + later, views, masks, backends, isa)

        uses = [_uses(task, views) for task in tasks]
        inputs = [views[tensor] for tensor in graph.inputs.values()]
        outputs = [views[tensor] for tensor in graph.outputs.values() if tensor in views]
        lifetimes = _lifetimes(
            [inputs, *uses[: len(first)]], uses[len(first) :], [*outputs, *masks.values()]
        )
        self.arena_bytes = place(lifetimes)
        steps = [step for task in tasks for step in task.steps]
        self.scratch_bytes = -(-max((step.scratch for step in steps), default=0) // 64) * 64
        check_memory(self.arena_bytes + threads * self.scratch_bytes, "running the model")

        self.regions: dict[Tensor, Region] = {
            tensor: region_of(view)
            for tensor, view in views.items()
            if buffer_of(view) in lifetimes
        }
        self.masks = {tensor: region_of(mask) for tensor, mask in masks.items()}
        self.growth = [Entry.of(step, 1) for step in growth]
        jobs = [
            Job(
                task.node,
                task.op,
                task.backend,
                task.reason,
                [Entry.of(s, threads) for s in task.steps],
            )
            for task in tasks
        ]
        self.jobs, self.later_jobs = jobs[: len(first)], jobs[len(first) :]
        self._packed = [task.packed for task in tasks]

    @property
    def all_jobs(self) -> list[Job]:
        return self.jobs + self.later_jobs

    @property
    def weight_bytes(self) -> int:
        """The constants that a run reads, as they are held."""
        arrays = [array for job in self.all_jobs for e in job.entries for array in e.constants]
        for job in self.all_jobs:
            if job.backend == "reference":
                arrays += [tensor.data for tensor in job.node.inputs if tensor.data is not None]
        return sum({address_of(array): array.nbytes for array in arrays}.values())


def _arrays(step: Step) -> list[Array]:
    return [value for value in step.params if isinstance(value, np.ndarray)]


def _uses(task: Task, views: Mapping[Tensor, Array]) -> list[Array]:
    if task.backend == "native":
        return [array for step in task.steps for array in _arrays(step)]
    return [views[t] for t in (*task.node.inputs, *task.node.outputs) if t in views]


def _lifetimes(
    first: list[list[Array]], later: list[list[Array]], kept: Iterable[Array]
) -> dict[Buffer, tuple[int, int]]:
    """The first and last moment of each buffer, from the views that each moment uses."""
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    end = len(first) + len(later)
    for moment, views in enumerate([*first, *later, kept]):
        for buffer in filter(None, map(buffer_of, views)):
            start = lifetimes.get(buffer, (moment, moment))[0]
            # The deferred part may run many times, so it must leave the first part's results.
            lifetimes[buffer] = start, end if start < len(first) <= moment else moment
    for buffer in filter(None, map(buffer_of, kept)):
        lifetimes[buffer] = min(lifetimes[buffer][0], len(first)), end
    return lifetimes
