"""The table of each operator's lowering function, and what those functions work with."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct, field

from tercel.common.types import Array
from tercel.inference.graph import Node, Tensor
from tercel.inference.kernels.simd import Isa
from tercel.inference.kernels.specs import Spec
from tercel.inference.memory.buffers import aligned_copy
from tercel.inference.ops.window import Window


class NoKernelError(Exception):
    """The native backend cannot run this node. The message says why."""


def need(condition: object, reason: str) -> None:
    if not condition:
        raise NoKernelError(reason)


def window_fields(image: Array, window: Window) -> dict[str, Any]:
    """The parameters with which a kernel slides a window over an NHWC view."""
    names = "image_step", "row_step", "pixel_step", "height", "width", "channels"
    return {
        "input": image,
        **dict(zip(names, image.strides[:3] + image.shape[1:], strict=True)),
        "top": window.rows.before,
        "left": window.columns.before,
        "output_height": window.rows.count,
        "output_width": window.columns.count,
    }


class KernelCall(Struct):
    """One kernel over `units` of work, which threads may share in multiples of `grain`."""

    spec: Spec
    params: tuple[Any, ...]
    units: int
    cycles: int  # an estimate, which decides whether threads share the work
    grain: int = 1
    scratch: int = 0  # bytes for each thread
    batch: int = 1  # a chunk of fewer units wastes work, as each chunk may read all the weights

    @property
    def arrays(self) -> list[Array]:
        return [value for value in self.params if isinstance(value, np.ndarray)]


class Lowering(Struct):
    """Collects the calls of one node. Every view has the layout that `is_tensor_layout` checks."""

    isa: Isa
    views: Mapping[Tensor, Array]
    wanted: Array | None = None  # a deferred convolution's mask: a byte per output pixel
    calls: list[KernelCall] = field(default_factory=list)
    packed: list[object] = field(default_factory=list)  # shared weights, which a plan keeps alive

    def view(self, tensor: Tensor) -> Array:
        return self.views[tensor] if tensor.data is None else aligned_copy(tensor.data)

    def rows(self, tensor: Tensor) -> Array:
        """The tensor as a matrix whose rows run along its last axis."""
        return self.view(tensor).reshape(-1, *(tensor.shape[-1:] or (1,)), copy=False)


Lower = Callable[[Node, Lowering], None]

LOWERINGS: dict[str, Lower] = {}


def lowers(*ops: str) -> Callable[[Lower], Lower]:
    def register(lower: Lower) -> Lower:
        LOWERINGS.update(dict.fromkeys(ops, lower))
        return lower

    return register


def lower_node(node: Node, lowering: Lowering) -> None:
    tensors = (*node.inputs, *node.outputs)
    need(node.op in LOWERINGS, "it has no kernel")
    need(not any(tensor.dynamic for tensor in tensors), "a shape depends on data")
    need(all(tensor.size or tensor.data is not None for tensor in tensors), "a tensor is empty")
    LOWERINGS[node.op](node, lowering)
