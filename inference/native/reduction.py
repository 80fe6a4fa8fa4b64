"""Reductions and softmax."""

from math import prod

import numpy as np

from tercel.inference.arithmetic import multiplier
from tercel.inference.graph import Array, Node
from tercel.inference.kernels.specs import SLACK, Rows, RowsParams
from tercel.inference.native.elementwise import output_fields, stored_type
from tercel.inference.native.lowering import Lowering, Step, lowers, need
from tercel.inference.native.mapping import in_shape
from tercel.inference.native.movement import copy_in_order
from tercel.inference.native.spatial import emit_pool
from tercel.inference.ops.normalization import softmax_table
from tercel.inference.ops.reduction import reduced_axes
from tercel.inference.ops.window import Slide, Window
from tercel.inference.plan.buffers import aligned_copy, new_view


@lowers("MEAN", "SUM", "REDUCE_MAX")
def _reduce(node: Node, lowering: Lowering) -> None:
    source, axes = node.inputs[0], reduced_axes(node)
    dtype = stored_type(source)
    need(axes and axes[-1] - axes[0] == len(axes) - 1, "its axes are not neighbours")
    outer, inner = prod(source.shape[: axes[0]]), prod(source.shape[axes[-1] + 1 :])
    count = source.size // (outer * inner)
    kind, divisor = "max" if node.op == "REDUCE_MAX" else "sum", count if node.op == "MEAN" else 1
    target = lowering.view(node.output)
    output = (
        target.reshape(outer, inner)
        if target.flags.c_contiguous
        else new_view((outer, inner), dtype)
    )

    # Float sums are kept in float32, whose error grows with the number of terms.
    need(dtype != "float32" or kind == "max" or count <= 1 << 16, "its sums are very long")
    if inner == 1 and dtype == "float32":
        rows = in_shape(lowering, lowering.view(source), (outer, count))
        params = RowsParams(rows, rows.strides[0], output, 4, count, multiplier=1 / divisor)
        lowering.steps.append(Step(Rows(kind, dtype), params, outer, source.size // 8 + 20 * outer))
    else:
        ratio = 1 / divisor if dtype == "float32" else source.scale / (node.output.scale * divisor)
        emit_pool(
            lowering,
            kind,
            Window(Slide.padded(1, 1, 1, 1, "VALID"), Slide.padded(count, count, 1, 1, "VALID")),
            in_shape(lowering, lowering.view(source), (outer, 1, count, inner)),
            output,
            input_zero=source.zero_point,
            multiplier=multiplier(ratio).item(),
            **output_fields(node.output),
        )
    copy_in_order(lowering, output, target)


@lowers("SOFTMAX")
def _softmax(node: Node, lowering: Lowering) -> None:
    dtype = stored_type(node.inputs[0])
    need(dtype != "int16", "it has no kernel for int16")
    rows, output = lowering.rows(node.inputs[0]), lowering.rows(node.output)
    params = RowsParams(rows, rows.strides[0], output, output.strides[0], rows.shape[1])
    if dtype == "float32":
        params = params._replace(multiplier=node.options["beta"])
    else:
        table: Array = aligned_copy(np.pad(softmax_table(node), (255, 0)))[255:]
        ratio = multiplier(1 / node.output.scale).item()
        params = params._replace(table=table, multiplier=ratio, **output_fields(node.output))
    cycles, scratch = rows.size + 60 * len(rows), 4 * rows.shape[1] + SLACK
    lowering.steps.append(Step(Rows("softmax", dtype), params, len(rows), cycles, scratch=scratch))
