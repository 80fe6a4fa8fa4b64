"""Collects the nodes that ONNX's operators become, and works out shapes and constants on the way.

A free axis has an example extent here, so that every tensor has a rank. The nodes must still fit
any extent, so what depends on one is computed by nodes, from `shape`. For a fixed input those fold
into constants at once, and for a free one when a plan is made.

ONNX's images are NCHW and the executor's are NHWC. `nchw` gives ONNX's view of an image, through a
TRANSPOSE. An operator that can work in either order takes the image behind that view, from `nhwc`,
and a TRANSPOSE that nothing reads is dropped in the end.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, DTypeLike

from tercel.common.types import Array
from tercel.inference.formats.onnx.refusals import UnsupportedError, require
from tercel.inference.graph import Node, Quantization, Shape, Tensor, ValueNeededError
from tercel.inference.limits import MAX_RANK, check_memory
from tercel.inference.ops.registry import infer_shapes, run_twin

Operand = Tensor | ArrayLike

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
END = 2**63 - 1  # of a slice that takes all that is left
_NCHW_ORDER = Tensor.constant(np.array(TO_NCHW, np.int64))


def constant(values: Operand, dtype: DTypeLike = np.int64) -> Tensor:
    return values if isinstance(values, Tensor) else Tensor.constant(np.array(values, dtype))


def integers(tensor: Tensor, what: str) -> list[int]:
    """The values of a short list that has to be constant, such as axes."""
    require(tensor.data is not None, f"its {what} must be constant")
    fits = tensor.dtype.kind == "i" and tensor.size <= 2 * MAX_RANK
    require(fits, f"its {what} cannot be {tensor.type_name} {list(tensor.shape)}")
    values: list[int] = tensor.value.reshape(-1).tolist()
    return values


def scalar(tensor: Tensor) -> float | None:
    """The value of a constant that has just one."""
    return None if tensor.data is None or tensor.size != 1 else tensor.data.item()


def axis_in(rank: int, axis: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is not one of {rank} axes")
    return axis % rank


def axes_in(rank: int, axes: Sequence[int]) -> list[int]:
    checked = [axis_in(rank, axis) for axis in axes]
    require(len(set(checked)) == len(checked), f"{list(axes)} repeats an axis")
    return checked


class Emitter:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Node] = []
        self.index = -1  # of the file's node that is being translated
        self.output_count = 1  # of that node
        self.values: dict[str, Tensor] = {}  # by the file's names
        self.varying: set[Tensor] = set()  # their shapes are only examples
        self.data_shaped: set[Tensor] = set()  # of those, the ones whose shapes depend on data
        self.examples: dict[Tensor, Array] = {}  # values that follow from shapes alone
        self.images: dict[Tensor, Tensor] = {}  # the NHWC tensor behind an NCHW one
        self.stored: dict[Tensor, Tensor] = {}  # the int8 constant behind a dequantised one
        self.rounded: dict[Tensor, Tensor] = {}  # the quantised tensor behind plain integers
        self._computed_bytes = 0

    def emit(
        self,
        op: str,
        *inputs: Operand,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Tensor:
        """Add a node with one output, by default of its first input's type. Lists are int64."""
        tensors = [constant(operand) for operand in inputs]
        output = Tensor(
            "", (), tensors[0].dtype if dtype is None else np.dtype(dtype), quantization
        )
        self._add(Node(op, tensors, [output], options, self.index))
        return output

    def emit_several(
        self, op: str, inputs: Sequence[Operand], dtypes: Sequence[DTypeLike], **options: Any
    ) -> list[Tensor]:
        outputs = [Tensor("", (), np.dtype(dtype)) for dtype in dtypes]
        self._add(Node(op, [constant(x) for x in inputs], outputs, options, self.index))
        return outputs

    def emit_data_shaped(
        self, op: str, inputs: list[Tensor], example: Shape, **options: Any
    ) -> Tensor:
        """Add a node that lists indices, where only a run shows how many."""
        node = Node(op, inputs, [Tensor("", example, np.dtype(np.int64))], options, self.index)
        try:
            self._add(node)
        except UnsupportedError:
            self.add_unchecked(node)
        return node.output

    def add_unchecked(self, node: Node) -> None:
        """Add a node whose outputs already have example shapes. A run shows the real ones."""
        self.nodes.append(node)
        self.varying.update(node.outputs)
        self.data_shaped.update(node.outputs)

    def _add(self, node: Node) -> None:
        bound = node
        if self.varying:
            inputs = [
                replace(t, data=self.examples[t]) if t in self.examples else t for t in node.inputs
            ]
            bound = replace(node, inputs=inputs)
        try:
            infer_shapes(bound)
        except ValueNeededError:
            raise UnsupportedError("its shape depends on the values of an input") from None
        if all(tensor.data is not None for tensor in bound.inputs):
            self._computed_bytes += sum(tensor.nbytes for tensor in node.outputs)
            check_memory(self._computed_bytes, "computing the model's constants")
            results = run_twin(bound, [tensor.value for tensor in bound.inputs])
            if all(tensor.data is not None for tensor in node.inputs):
                for tensor, result in zip(node.outputs, results, strict=True):
                    tensor.data = result
                return
            self.examples.update(zip(node.outputs, results, strict=True))
        self._append(node)

    def _append(self, node: Node) -> None:
        self.nodes.append(node)
        for marked in (self.varying, self.data_shaped):
            if marked and not marked.isdisjoint(node.inputs):
                marked.update(node.outputs)

    def shape(self, tensor: Tensor) -> Tensor:
        if tensor not in self.varying:
            return constant(tensor.shape)
        output = self.emit("SHAPE", tensor, dtype=np.int64)
        self.examples[output] = np.array(tensor.shape, np.int64)
        return output

    def extent(self, tensor: Tensor, axis: int | Sequence[int]) -> Tensor:
        return self.emit("GATHER", self.shape(tensor), axis, axis=0, batch_dims=0)

    def join(self, *lists: Operand) -> Tensor:
        return self.emit("CONCATENATION", *lists, axis=0)

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return tensor if tensor.dtype == dtype else self.each("CAST", tensor, dtype=dtype)

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        if tensor in self.images and len(order) == 4:
            tensor, order = self.images[tensor], [TO_NCHW[axis] for axis in axes_in(4, order)]
        if list(order) == list(range(len(tensor.shape))):
            return tensor
        result = self.emit("TRANSPOSE", tensor, order)
        if (stored := self.stored.get(tensor)) and stored.quantization:
            moved = replace(stored.quantization, axis=list(order).index(stored.quantization.axis))
            self.stored[result] = Tensor.constant(stored.value.transpose(order), moved)
        return result

    def nhwc(self, tensor: Tensor) -> Tensor:
        """An NCHW tensor as NHWC. One with fewer axes gains them as in broadcasting."""
        if tensor in self.images:
            return self.images[tensor]
        if tensor.size == 1 and tensor.data is not None:
            return tensor
        while len(tensor.shape) < 4:
            tensor = self.emit("EXPAND_DIMS", tensor, 0)
        image = self.transpose(tensor, TO_NHWC)
        if tensor.data is None:
            self.images[tensor] = image
        return image

    def nchw(self, image: Tensor) -> Tensor:
        if image.data is not None or image in self.examples:
            return self.transpose(image, TO_NCHW)
        batch, height, width, channels = image.shape
        view = Tensor("", (batch, channels, height, width), image.dtype, image.quantization)
        self._append(Node("TRANSPOSE", [image, _NCHW_ORDER], [view], {}, self.index))
        self.images[view] = image
        return view

    def each(self, op: str, *operands: Operand, **keywords: Any) -> Tensor:
        """As `emit`, for an elementwise operator. Numbers take the type of the last tensor."""
        dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Tensor))
        tensors = [constant(operand, dtype) for operand in operands]
        if any(t in self.images for t in tensors) and all(len(t.shape) <= 4 for t in tensors):
            return self.nchw(self.emit(op, *map(self.nhwc, tensors), **keywords))
        return self.emit(op, *tensors, **keywords)

    def spread(self, values: Tensor, axes: Sequence[int], rank: int, default: int) -> Tensor:
        """A list with a number for each of `rank` axes, from one with `values` for some `axes`."""
        require(values.shape == (len(axes),), f"it has {values.size} values for {len(axes)} axes")
        require(values.dtype.kind == "i", f"it has {values.type_name} where integers belong")
        places = [list(axes).index(axis) if axis in axes else len(axes) for axis in range(rank)]
        padded = self.join(self.cast(values, np.int64), [default])
        return self.emit("GATHER", padded, places, axis=0, batch_dims=0)

    def slice(self, tensor: Tensor, starts: Operand, ends: Operand, steps: Operand) -> Tensor:
        masks = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
        options: dict[str, Any] = dict.fromkeys(masks, 0)
        return self.emit("STRIDED_SLICE", tensor, starts, ends, steps, **options)
