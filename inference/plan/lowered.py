"""Gives each node a backend, and lowers the native nodes to kernel calls."""

from collections.abc import Mapping

from msgspec import Struct, field

from tercel.common.errors import ModelError
from tercel.common.types import Array
from tercel.inference.graph import Node, Tensor
from tercel.inference.kernels.simd import Isa
from tercel.inference.limits import check_memory
from tercel.inference.lowering.registry import KernelCall, Lowering, NoKernelError, lower_node
from tercel.inference.memory.buffers import buffer_of
from tercel.inference.ops.fused import name_of


class LoweredNode(Struct):
    """A node and how it runs, before memory is placed. A native node with no calls is a view."""

    node: Node
    backend: str
    reason: str
    calls: list[KernelCall] = field(default_factory=list)
    packed: list[object] = field(default_factory=list)


def lower_nodes(
    nodes: list[Node],
    views: Mapping[Tensor, Array],
    masks: Mapping[Tensor, Array],
    backends: tuple[str, ...],
    isa: Isa,
) -> list[LoweredNode]:
    lowered, constant_bytes = [], 0
    for node in nodes:
        if backends[0] == "reference":
            lowered.append(LoweredNode(node, "reference", "it is the first choice"))
            continue
        lowering = Lowering(isa, views, masks.get(node.output))
        try:
            lower_node(node, lowering)
        except NoKernelError as refusal:
            lowered.append(LoweredNode(node, "reference", str(refusal)))
        else:
            reason = (
                "it is the first choice" if lowering.calls else "it needs no work: it is a view"
            )
            lowered.append(LoweredNode(node, "native", reason, lowering.calls, lowering.packed))
            arrays = (array for call in lowering.calls for array in call.arrays)
            constant_bytes += sum(array.nbytes for array in arrays if not buffer_of(array))
            check_memory(constant_bytes, "packing the model's weights")

    refused = {
        f"{name_of(each.node)} ({each.reason})" for each in lowered if each.backend not in backends
    }
    if refused:
        raise ModelError(
            f"The native backend cannot run {', '.join(sorted(refused))};"
            " use the backends native,reference."
        )
    return lowered
