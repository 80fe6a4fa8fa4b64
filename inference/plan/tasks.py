"""Decides where each node runs."""

from collections.abc import Mapping

from msgspec import Struct, field

from tercel.common.arrays import Array
from tercel.common.errors import ModelError
from tercel.inference.graph import Node, Tensor
from tercel.inference.kernels.simd import Isa
from tercel.inference.limits import check_memory
from tercel.inference.lowering.registry import Lowering, NoKernelError, Step, lower_node
from tercel.inference.memory.buffers import buffer_of
from tercel.inference.ops.fused import name_of


class Task(Struct):
    """A node and how it runs, before memory is placed. With no steps, a native one is a view."""

    node: Node
    backend: str
    reason: str
    steps: list[Step] = field(default_factory=list)
    packed: list[object] = field(default_factory=list)


def assign_tasks(
    nodes: list[Node],
    views: Mapping[Tensor, Array],
    masks: Mapping[Tensor, Array],
    backends: tuple[str, ...],
    isa: Isa,
) -> list[Task]:
    tasks, constant_bytes = [], 0
    for node in nodes:
        if backends[0] == "reference":
            tasks.append(Task(node, "reference", "it is the first choice"))
            continue
        lowering = Lowering(isa, views, masks.get(node.output))
        try:
            lower_node(node, lowering)
        except NoKernelError as refusal:
            tasks.append(Task(node, "reference", str(refusal)))
        else:
            reason = (
                "it is the first choice" if lowering.steps else "it needs no work: it is a view"
            )
            tasks.append(Task(node, "native", reason, lowering.steps, lowering.packed))
            arrays = (array for step in lowering.steps for array in step.arrays)
            constant_bytes += sum(array.nbytes for array in arrays if not buffer_of(array))
            check_memory(constant_bytes, "packing the model's weights")

    refused = {
        f"{name_of(task.node)} ({task.reason})" for task in tasks if task.backend not in backends
    }
    if refused:
        raise ModelError(
            f"The native backend cannot run {', '.join(sorted(refused))};"
            " use the backends native,reference."
        )
    return tasks
