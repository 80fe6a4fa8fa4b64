"""A graph with fixed shapes, made ready to run. Plans are shared by sessions and never change."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from tercel.common.arrays import Array
from tercel.inference.graph import Graph, Node, Tensor
from tercel.inference.kernels.simd import Isa
from tercel.inference.limits import check_memory
from tercel.inference.memory.arena import find_lifetimes, place
from tercel.inference.memory.buffers import ALIGNMENT, Region, address_of, buffer_of, region_of
from tercel.inference.memory.views import assign_views
from tercel.inference.ops.fused import name_of
from tercel.inference.passes.pipeline import optimize
from tercel.inference.plan.deferral import plan_masks, split_nodes
from tercel.inference.plan.table import Entry
from tercel.inference.plan.tasks import Task, assign_tasks


class Job(Struct, frozen=True, eq=False):
    """A task once memory is placed. A native one runs by its `entries`, any other by its twin."""

    node: Node
    backend: str
    reason: str
    entries: list[Entry]

    @property
    def op(self) -> str:
        return name_of(self.node)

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
        masks, growth = plan_masks(graph, deferred if native else (), later, isa)
        tasks = assign_tasks(first + later, views, masks, backends, isa)

        inputs = [views[tensor] for tensor in graph.inputs.values()]
        kept = [views[t] for t in graph.outputs.values() if t in views] + list(masks.values())
        lifetimes = find_lifetimes(
            [inputs, *_moments(tasks[: len(first)], views)],
            _moments(tasks[len(first) :], views),
            kept,
        )
        self.arena_bytes = place(lifetimes)
        steps = [step for task in tasks for step in task.steps]
        scratch = max((step.scratch for step in steps), default=0)
        self.scratch_bytes = -(-scratch // ALIGNMENT) * ALIGNMENT
        check_memory(self.arena_bytes + threads * self.scratch_bytes, "running the model")

        self.regions: dict[Tensor, Region] = {
            tensor: region_of(view)
            for tensor, view in views.items()
            if buffer_of(view) in lifetimes
        }
        self.masks = {tensor: region_of(mask) for tensor, mask in masks.items()}
        self.growth = [Entry.of(step, 1) for step in growth]
        jobs = [
            Job(task.node, task.backend, task.reason, [Entry.of(s, threads) for s in task.steps])
            for task in tasks
        ]
        self.jobs, self.later_jobs = jobs[: len(first)], jobs[len(first) :]
        # Plans share packed weights through weak references, so each holds on to its own.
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


def _moments(tasks: list[Task], views: Mapping[Tensor, Array]) -> list[list[Array]]:
    """The arrays that each step, or twin, uses. A node's outputs all last until it is done."""
    moments = []
    for task in tasks:
        node = task.node
        if task.backend == "reference":
            moments.append([views[t] for t in (*node.inputs, *node.outputs) if t in views])
        elif task.steps:
            moments += [step.arrays for step in task.steps]
            moments[-1] += [views[tensor] for tensor in node.outputs]
    return moments
