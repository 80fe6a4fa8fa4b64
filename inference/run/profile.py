"""Timing each layer of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from tercel.inference.graph import Shape
from tercel.inference.kernels.conv.specs import Depthwise, Product, Winograd
from tercel.inference.ops.product import multiply_adds
from tercel.inference.plan.plan import Job
from tercel.inference.run.instance import Action, Instance


@dataclass(frozen=True)
class LayerTime:
    """A layer of the last run. `index` is its position in the file, or -1 if a pass made it."""

    index: int
    op: str
    backend: str
    kernel: str
    shape: Shape  # of its output
    macs: int  # multiply-adds, by the operator's definition
    arithmetic: str  # of a native product: f32, i8, i16 or dynamic; otherwise empty
    seconds: float


def timed_actions(instance: Instance, times: list[LayerTime], jobs: Sequence[Job]) -> list[Action]:
    """An action for each job that does any work, which also adds its time to `times`."""

    def timed(job: Job, action: Action) -> Action:
        schemes = (
            entry.spec.scheme
            for entry in job.entries
            if isinstance(entry.spec, Product | Winograd | Depthwise)
        )
        layer_time = partial(
            LayerTime,
            index=job.node.index,
            op=job.op,
            backend=job.backend,
            kernel=job.kernel,
            shape=job.node.output.shape,
            macs=multiply_adds(job.node),
            arithmetic=next(schemes, ""),
        )

        def run() -> None:
            start = perf_counter()
            action()
            times.append(layer_time(seconds=perf_counter() - start))

        return run

    return [timed(job, action) for job in jobs for action in instance.actions([job])]
