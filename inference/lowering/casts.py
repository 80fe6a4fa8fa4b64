"""Casts between float16, which a model's inputs and outputs may be, and float32."""

from tercel.inference.graph import Node
from tercel.inference.kernels.specs import Half, HalfParams
from tercel.inference.lowering.mapping import densely, emit_copy
from tercel.inference.lowering.registry import KernelCall, Lowering, lowers, need
from tercel.inference.memory.buffers import new_view


@lowers("CAST")
def _cast(node: Node, lowering: Lowering) -> None:
    old, new = node.inputs[0].dtype.name, node.output.dtype.name
    need({old, new} == {"float16", "float32"}, f"it has no kernel from {old} to {new}")
    source, target = densely(lowering, lowering.view(node.inputs[0])), lowering.view(node.output)
    dense = target if target.flags.c_contiguous else new_view(target.shape, target.dtype)
    params = HalfParams(source, dense)
    lowering.calls.append(KernelCall(Half(new), params, dense.size, dense.size // 2, grain=256))
    emit_copy(lowering, dense, target)
