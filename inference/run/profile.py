"""Timing each layer of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from tercel.inference.graph import Shape
from tercel.inference.kernels.conv.specs import Convolution
from tercel.inference.ops.product import multiply_adds
from tercel.inference.plan.placed import PlacedNode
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


def timed_actions(
    instance: Instance, times: list[LayerTime], nodes: Sequence[PlacedNode]
) -> list[Action]:
    """An action for each node that does any work. Each action adds its time to `times`."""

    def timed(placed: PlacedNode, action: Action) -> Action:
        schemes = (call.spec.scheme for call in placed.calls if isinstance(call.spec, Convolution))
        layer_time = partial(
            LayerTime,
            index=placed.node.index,
            op=placed.op,
            backend=placed.backend,
            kernel=placed.kernel,
            shape=placed.node.output.shape,
            macs=multiply_adds(placed.node),
            arithmetic=next(schemes, ""),
        )

        def run() -> None:
            start = perf_counter()
            action()
            times.append(layer_time(seconds=perf_counter() - start))

        return run

    return [timed(placed, action) for placed in nodes for action in instance.actions([placed])]
