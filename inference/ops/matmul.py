"""Matrix products."""

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.product import check_product, run_product
from tercel.inference.ops.registry import operator


def _fully_connected_shape(node: Node) -> Shape:
    data, weights = node.inputs[:2]
    node.require(len(weights.shape) == 2, f"its weights have shape {list(weights.shape)}")
    node.require(node.options.get("weights_format", "DEFAULT") == "DEFAULT", "shuffled weights")
    check_product(node, channel_axis=0)
    channels, depth = weights.shape
    misfit = f"weights of shape {list(weights.shape)} do not fit input {list(data.shape)}"
    if node.options.get("keep_num_dims"):
        node.require(data.shape[-1:] == (depth,), misfit)
        return *data.shape[:-1], channels
    node.require(data.size % depth == 0, misfit)
    return data.size // depth, channels


@operator("FULLY_CONNECTED", _fully_connected_shape, (2, 3))
def fully_connected(node: Node, data: Array, weights_oi: Array, bias: Array | None = None) -> Array:
    rows = data.reshape(-1, weights_oi.shape[1])
    return run_product(node, lambda x, w: x @ w.T, rows, weights_oi, bias)


def _batch_matmul_shape(node: Node) -> Shape:
    left, right = node.inputs
    misfit = f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied"
    node.require(min(len(left.shape), len(right.shape)) >= 2, misfit)
    adj_x, adj_y = node.options.get("adj_x"), node.options.get("adj_y")
    rows, depth = left.shape[-2:][:: -1 if adj_x else 1]
    right_depth, columns = right.shape[-2:][:: -1 if adj_y else 1]
    node.require(depth == right_depth, misfit)
    check_product(node, channel_axis=len(right.shape) - (2 if adj_y else 1))
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise node.error(misfit) from None
    return *batch, rows, columns


@operator("BATCH_MATMUL", _batch_matmul_shape, 2)
def batch_matmul(node: Node, left: Array, right: Array) -> Array:
    left = left.swapaxes(-1, -2) if node.options.get("adj_x") else left
    batch = node.output.shape[:-2]
    left = np.broadcast_to(left, batch + left.shape[-2:])

    def multiply(rows: Array, w: Array) -> Array:
        w = w.swapaxes(-1, -2) if node.options.get("adj_y") else w
        product = rows.reshape(left.shape) @ w
        return np.asarray(product.reshape(-1, product.shape[-1]))

    rows = left.reshape(-1, left.shape[-1])
    return run_product(node, multiply, rows, right, None)
