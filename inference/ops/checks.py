"""The checks that shape rules have in common."""

from collections.abc import Collection

import numpy as np

from tercel.common.errors import InputError
from tercel.common.types import Array
from tercel.inference.arithmetic import ACTIVATION_BOUNDS
from tercel.inference.graph import Node, Shape, Tensor
from tercel.inference.limits import check_memory

# The kinds of value that an operator may accept.
FLOAT, QUANTIZED, INTEGER, BOOL = "float32", "quantised", "integer", "bool"
NUMBERS = (FLOAT, QUANTIZED, INTEGER)

_MOST_PARAMETERS = 1 << 16


def is_quantized(tensor: Tensor) -> bool:
    """Wider integers may carry a scale, as biases do, but operators treat them as plain."""
    return tensor.quantization is not None and tensor.dtype.itemsize <= 2


def kind_of(tensor: Tensor) -> str:
    if tensor.dtype.kind in "iu":
        return QUANTIZED if is_quantized(tensor) else INTEGER
    return tensor.type_name


def require_kind(node: Node, kinds: Collection[str], *tensors: Tensor) -> None:
    """Check that tensors have one type, of one of the `kinds`, and at most one scale each."""
    require_same_type(node, *tensors)
    first = kind_of(tensors[0])
    for tensor in tensors:
        kind = kind_of(tensor)
        if kind not in kinds:
            described = f"{tensor.dtype} without a scale" if kind == INTEGER else tensor.dtype
            raise node.error(f"tensor {tensor.name!r} is {described}, not {' or '.join(kinds)}")
        node.require(kind == first, "only some of its tensors have a scale")
        require_one_scale(node, tensor)


def require_one_scale(node: Node, tensor: Tensor) -> None:
    if tensor.quantization and tensor.quantization.scales.size > 1:
        raise node.error(f"tensor {tensor.name!r} has several scales")


def require_same_type(node: Node, *tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype != tensors[0].dtype:
            raise node.error(f"it mixes {tensors[0].dtype} with {tensor.dtype}")


def require_rank(node: Node, tensor: Tensor, fewest: int, most: int | None = None) -> None:
    rank = len(tensor.shape)
    if rank < fewest or (most is not None and rank > most):
        raise node.error(f"tensor {tensor.name!r} cannot have shape {list(tensor.shape)}")


def require_indices(node: Node, tensor: Tensor) -> None:
    if tensor.dtype.kind != "i":
        raise node.error(f"tensor {tensor.name!r} is {tensor.dtype}, not a signed integer")


def require_workspace(node: Node, elements: int) -> None:
    """Check the memory limit for a twin that holds this many temporary 8-byte values."""
    check_memory(elements * 8, f"op {node.index} ({node.op})")


def integers(node: Node, position: int, count: int | None = None) -> list[int]:
    """The values of an input that is a parameter, such as axes or sizes."""
    tensor = node.inputs[position]
    require_indices(node, tensor)
    if tensor.size > _MOST_PARAMETERS or count not in (None, tensor.size):
        raise node.error(f"tensor {tensor.name!r} cannot have {tensor.size} values")
    values: list[int] = tensor.value.reshape(-1).tolist()
    return values


def integer(node: Node, position: int) -> int:
    return integers(node, position, 1)[0]


def checked_axis(node: Node, axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    node.require(-rank <= axis < rank, f"axis {axis} is not one of {rank} axes")
    return axis % rank


def checked_activation(node: Node) -> str:
    activation = str(node.options.get("fused_activation_function", "NONE"))
    node.require(activation in ACTIVATION_BOUNDS, f"activation {activation} is not supported")
    return activation


def broadcast(node: Node, *shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True):
        wide = set(extents) - {1}
        if len(wide) > 1:
            raise node.error(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not match")
        result.append(wide.pop() if wide else 1)
    return tuple(result)


def check_in_range(node: Node, indices: Array, extents: int | Shape) -> None:
    """Check indices that are data, at run time. `extents` broadcasts along their last axis."""
    limits = np.broadcast_to(np.array(extents, np.int64), indices.shape)
    outside = (indices < 0) | (indices >= limits)
    if outside.any():
        raise InputError(
            f"op {node.index} ({node.op}) was given index {indices[outside][0]}, outside 0 to"
            f" {limits[outside][0] - 1}; check the values of the inputs."
        )
