"""Reductions and softmax."""

from math import prod
from typing import Any

import numpy as np

from tercel.common.types import Array
from tercel.inference.arithmetic import multiplier
from tercel.inference.graph import Node
from tercel.inference.kernels.specs import ARGMAX_BITS, SLACK, Rows, RowsParams
from tercel.inference.lowering.elementwise import output_fields, stored_type
from tercel.inference.lowering.mapping import emit_copy, in_shape
from tercel.inference.lowering.registry import KernelCall, Lowering, lowers, need
from tercel.inference.lowering.spatial import emit_pool
from tercel.inference.memory.buffers import aligned_copy, new_view
from tercel.inference.ops.normalization import softmax_table
from tercel.inference.ops.reduction import reduced_axes
from tercel.inference.ops.window import Window

_GROUP_BYTES = 16 << 10  # of float32 rows, which stay in the first-level cache between passes


def emit_rows(
    lowering: Lowering, kind: str, rows: Array, output: Array, pixels: int = 1, **fields: Any
) -> None:
    """`output` has a row, or one value, for each of `rows`."""
    count, columns = rows.shape
    group = min(max(_GROUP_BYTES // (4 * columns * pixels), 1), 16)
    pitch = 64 + (-(-columns // 16) * 64 if kind == "softmax" else 0)
    params = RowsParams(
        rows, rows.strides[0], output, output.strides[0], columns, group, pitch, pixels, **fields
    )
    cycles = rows.size // (1 if kind == "softmax" else 6) + 20 * count
    spec = Rows(kind, rows.dtype.name)
    lowering.calls.append(
        KernelCall(spec, params, count // pixels, cycles, scratch=group * pitch + SLACK)
    )


@lowers("MEAN", "SUM", "REDUCE_MAX")
def _reduce(node: Node, lowering: Lowering) -> None:
    source, axes = node.inputs[0], reduced_axes(node)
    dtype = stored_type(source)
    need(axes and axes[-1] - axes[0] == len(axes) - 1, "its axes are not neighbours")
    outer, inner = prod(source.shape[: axes[0]]), prod(source.shape[axes[-1] + 1 :])
    count = source.size // (outer * inner)
    kind, divisor = "max" if node.op == "REDUCE_MAX" else "sum", count if node.op == "MEAN" else 1
    target = lowering.view(node.output)
    dense = target if target.flags.c_contiguous else new_view(target.shape, target.dtype)
    output = dense.reshape(outer, inner)

    # Float sums are kept in float32, whose error grows with the number of terms.
    need(dtype != "float32" or kind == "max" or count <= 1 << 16, "its sums are very long")
    if inner == 1 and dtype == "float32":
        rows = in_shape(lowering, lowering.view(source), (outer, count))
        emit_rows(lowering, kind, rows, output, multiplier=1 / divisor)
    else:
        ratio = 1 / divisor if dtype == "float32" else source.scale / (node.output.scale * divisor)
        emit_pool(
            lowering,
            kind,
            Window.along_row(count, size=count),
            in_shape(lowering, lowering.view(source), (outer, 1, count, inner)),
            output,
            input_zero=source.zero_point,
            multiplier=multiplier(ratio).item(),
            **output_fields(node.output),
        )
    emit_copy(lowering, dense, target)


@lowers("ARG_MAX")
def _arg_max(node: Node, lowering: Lowering) -> None:
    source, target = node.inputs[0], lowering.view(node.output)
    need(source.dtype in (np.int8, np.uint8), f"it has no kernel for {source.dtype}")
    need(reduced_axes(node) == (len(source.shape) - 1,), "its axis is not the last")
    need(source.shape[-1] < 1 << ARGMAX_BITS, "its axis is very long")
    rows = lowering.rows(source)
    dense = target if target.flags.c_contiguous else new_view(target.shape, target.dtype)
    emit_rows(lowering, f"argmax{8 * dense.itemsize}", rows, dense.reshape(-1))
    emit_copy(lowering, dense, target)


@lowers("L2_NORMALIZATION")
def _normalize(node: Node, lowering: Lowering) -> None:
    need(node.output.dtype == np.float32, f"it has no kernel for {node.output.dtype}")
    emit_rows(lowering, "normalize", lowering.rows(node.inputs[0]), lowering.rows(node.output))


@lowers("SOFTMAX")
def _softmax(node: Node, lowering: Lowering) -> None:
    dtype = stored_type(node.inputs[0])
    need(dtype != "int16", "it has no kernel for int16")
    rows, output = lowering.rows(node.inputs[0]), lowering.rows(node.output)
    if dtype == "float32":
        emit_rows(lowering, "softmax", rows, output, multiplier=node.options["beta"])
    else:
        # Lanes past the end of a row may read up to 255 entries before the table.
        table = aligned_copy(np.pad(softmax_table(node), (255, 0)))[255:]
        fields, ratio = output_fields(node.output), multiplier(1 / node.output.scale).item()
        emit_rows(lowering, "softmax", rows, output, table=table, multiplier=ratio, **fields)
