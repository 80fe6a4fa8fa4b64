"""Operators that reduce, rank or accumulate along axes."""

from collections.abc import Sequence

import numpy as np

from tercel.inference.formats.onnx.emitter import TO_NCHW, Emitter, axes_in, axis_in, integers
from tercel.inference.formats.onnx.operators.shapes import flatten
from tercel.inference.formats.onnx.refusals import require
from tercel.inference.formats.onnx.translation import translates
from tercel.inference.graph import Tensor

# What is done to each element, the reduction, and what is done to its result.
_REDUCTIONS = {
    "ReduceL1": ("ABS", "SUM", ""),
    "ReduceL2": ("SQUARE", "SUM", "SQRT"),
    "ReduceMax": ("", "REDUCE_MAX", ""),
    "ReduceMean": ("", "MEAN", ""),
    "ReduceMin": ("", "REDUCE_MIN", ""),
    "ReduceProd": ("", "REDUCE_PROD", ""),
    "ReduceSum": ("", "SUM", ""),
    "ReduceSumSquare": ("SQUARE", "SUM", ""),
}


def reduced(g: Emitter, op: str, x: Tensor, axes: Sequence[int], keep: bool = True) -> Tensor:
    if x not in g.images:
        return g.emit(op, x, axes, keep_dims=keep)
    kept = g.nchw(g.emit(op, g.nhwc(x), [TO_NCHW[axis] for axis in axes], keep_dims=True))
    return kept if keep else g.emit("SQUEEZE", kept, squeeze_dims=tuple(axes))


def _reduction(name: str, before: str, op: str, after: str) -> None:
    @translates(name)
    def translate(
        g: Emitter,
        x: Tensor,
        axes: Tensor | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        rank = len(x.shape)
        along = axes_in(rank, integers(axes, "axes")) if axes else []
        x = g.each(before, x) if before else x
        if along or not noop_with_empty_axes:
            x = reduced(g, op, x, along or range(rank), bool(keepdims))
        return g.each(after, x) if after else x


for _name, _steps in _REDUCTIONS.items():
    _reduction(_name, *_steps)


def _global_pool(name: str, op: str) -> None:
    @translates(name)
    def translate(g: Emitter, x: Tensor) -> Tensor:
        return reduced(g, op, x, range(2, len(x.shape)))


_global_pool("GlobalAveragePool", "MEAN")
_global_pool("GlobalMaxPool", "REDUCE_MAX")


def _arg_extreme(name: str, op: str) -> None:
    @translates(name)
    def translate(
        g: Emitter, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        axis = axis_in(len(x.shape), axis)
        searched = g.emit("REVERSE_V2", x, [axis]) if select_last_index else x
        found = g.emit(op, searched, axis, dtype=np.int64)
        if select_last_index:
            found = g.each("SUB", g.each("SUB", g.extent(x, axis), 1), found)
        return g.emit("EXPAND_DIMS", found, axis) if keepdims else found


_arg_extreme("ArgMax", "ARG_MAX")
_arg_extreme("ArgMin", "ARG_MIN")


def _to_last(rank: int, axis: int) -> tuple[list[int], list[int]]:
    """The order that makes an axis the last, and the order that undoes it."""
    axis = axis_in(rank, axis)
    order = [*range(axis), *range(axis + 1, rank), axis]
    return order, [order.index(position) for position in range(rank)]


def _softmax(name: str, op: str) -> None:
    @translates(name)
    def translate(g: Emitter, x: Tensor, *, axis: int | None = None) -> Tensor:
        """Before opset 13, all axes from `axis` on count as one."""
        rank, is_old = len(x.shape), g.opset < 13
        axis = axis_in(rank, (1 if is_old else -1) if axis is None else axis)
        if is_old and axis < rank - 1:
            return g.emit("RESHAPE", g.emit(op, flatten(g, x, axis=axis), beta=1.0), g.shape(x))
        there, back = _to_last(rank, axis)
        return g.transpose(g.emit(op, g.transpose(x, there), beta=1.0), back)


_softmax("Softmax", "SOFTMAX")
_softmax("LogSoftmax", "LOG_SOFTMAX")


@translates("TopK")
def top_k(
    g: Emitter, x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    require(x.dtype.kind != "b", "it cannot rank bools")

    def ranked(values: Tensor) -> Tensor:
        """The values in a form whose largest are wanted. A second use undoes the first."""
        if largest:
            return values
        if x.dtype.kind == "f":
            return g.each("NEG", values)
        return g.each("BITWISE_XOR", values, ~np.zeros((), x.dtype))

    there, back = _to_last(len(x.shape), axis)
    rows = ranked(g.transpose(x, there))
    values, indices = g.emit_several("TOPK_V2", [rows, k], [x.dtype, np.int64])
    return [g.transpose(ranked(values), back), g.transpose(indices, back)]


@translates("CumSum")
def cumulative_sum(
    g: Emitter, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return g.emit("CUMSUM", x, axis, exclusive=bool(exclusive), reverse=bool(reverse))
