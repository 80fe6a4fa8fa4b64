"""Sums of products that have no kernel: Einstein's notation, and exact ones of plain integers."""

from math import prod

import numpy as np

from tercel.common.types import Array
from tercel.inference.graph import Node, Shape
from tercel.inference.ops.checks import FLOAT, INTEGER, require_kind, require_workspace
from tercel.inference.ops.convolution import window_of
from tercel.inference.ops.registry import operator

_MOST_TERMS = 1 << 34  # products, which take NumPy about a minute


def _einsum_shape(node: Node) -> Shape:
    require_kind(node, [FLOAT, INTEGER], *node.inputs, node.output)
    terms, result = node.options["terms"], node.options["result"]
    misfit = f"{','.join(terms)}->{result} does not fit its inputs"
    extents: dict[str, int] = {}
    node.require(len(terms) == len(node.inputs) <= 8, misfit)
    for term, tensor in zip(terms, node.inputs, strict=True):
        node.require(len(term) == len(tensor.shape), misfit)
        own = dict(zip(term, tensor.shape, strict=True))
        for letter, extent in zip(term, tensor.shape, strict=True):
            known = extents.get(letter, 1)
            fits = own[letter] == extent and (1 in (known, extent) or known == extent)
            node.require(fits and letter.isascii() and letter.isalpha(), misfit)
            extents[letter] = known if extent == 1 else extent
    node.require(len(set(result)) == len(result) and extents.keys() >= set(result), misfit)
    node.require(prod(extents.values()) <= _MOST_TERMS, "it sums too many products")
    return tuple(extents[letter] for letter in result)


@operator("EINSUM", _einsum_shape, (1, None), onnx_only=True)
def einsum(node: Node, *operands: Array) -> Array:
    equation = f"{','.join(node.options['terms'])}->{node.options['result']}"
    return np.asarray(np.einsum(equation, *operands, optimize=True))


def _integer_conv_shape(node: Node) -> Shape:
    image, weights = node.inputs
    require_kind(node, [INTEGER], image, weights, node.output)
    window = window_of(node)
    groups, left = divmod(image.shape[3], max(weights.shape[3], 1))
    fits = weights.size and groups and not left and weights.shape[0] % groups == 0
    node.require(fits, f"weights {list(weights.shape)} do not fit input {list(image.shape)}")
    shape = image.shape[0], window.rows.count, window.columns.count, weights.shape[0]
    require_workspace(node, prod(shape) + image.size)
    return shape


@operator("INTEGER_CONV_2D", _integer_conv_shape, 2, onnx_only=True)
def integer_conv_2d(node: Node, image: Array, weights_ohwi: Array) -> Array:
    """float64 holds sums of bytes' products exactly, and reaches BLAS."""
    depth = weights_ohwi.shape[3]
    groups = image.shape[3] // depth
    by_group = weights_ohwi.reshape(groups, -1, *weights_ohwi.shape[1:]).astype(float)
    sums = sum(
        tap.reshape(-1, groups, depth).swapaxes(0, 1) @ by_group[:, :, row, column].swapaxes(1, 2)
        for row, column, tap in window_of(node).taps(image.astype(float))
    )
    return np.swapaxes(sums, 0, 1).astype(np.int64)
