"""Packs weights once, in the order that the register tile reads. See `specs.HEADER_ROWS`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from tercel.inference.graph import Array
from tercel.inference.kernels.simd.portable import Operands
from tercel.inference.kernels.specs import BIAS_ROW, HEADER_ROWS, SCALE_ROW, START_ROW, Product
from tercel.inference.plan.buffers import address_of, aligned_zeros


@dataclass(frozen=True)
class Filters:
    """A layer's weights as stored, and what each output channel needs besides."""

    ohwi: Array
    zero_point: int
    scales: Array  # what the sums are multiplied by
    bias: Array

    def channels(self, chosen: slice) -> "Filters":
        return replace(
            self, ohwi=self.ohwi[chosen], scales=self.scales[chosen], bias=self.bias[chosen]
        )


class Layout(NamedTuple):
    spec: Product
    columns: int  # output channels in a block
    segments: int  # runs of neighbouring inputs in a window
    zero: int  # the input's zero point as staged; 1 for dynamic range, where a run supplies it


@dataclass(eq=False)
class Packed:
    blocks: Array  # uint8 [blocks, bytes]
    source: Array  # kept alive, since its address is part of the key
    row_factor: int = 0  # the true weights, less the packed ones
    terms: int = 1  # depthwise weights too wide for their type are a sum of this many


_PACKED: WeakValueDictionary[Hashable, Packed] = WeakValueDictionary()


def shared(filters: Filters, layout: Hashable, pack: Callable[[], Packed]) -> Packed:
    """Shared by every plan, of any network, that has the same weights in the same layout."""
    weights = filters.ohwi
    identity = address_of(weights), weights.shape, weights.strides, weights.dtype
    key = identity, filters.zero_point, filters.scales.tobytes(), filters.bias.tobytes(), layout
    return _PACKED.get(key) or _PACKED.setdefault(key, pack())


def packed(filters: Filters, layout: Layout) -> Packed:
    return shared(filters, layout, lambda: _pack(filters, layout))


def storage_shift(filters: Filters, layout: Layout) -> int:
    """What to take from stored weights so that any of them fits the operand's type."""
    if layout.spec.operands.weights != "int8":
        return filters.zero_point
    return 128 if filters.ohwi.dtype == np.uint8 else 0


def headers(filters: Filters, scheme: str, columns: int, corrections: Array) -> Array:
    """uint8 [blocks, bytes]. `corrections` are the sums of the true weights times the staged zero."""
    count = len(filters.scales)
    blocks = -(-count // columns)
    rows = np.zeros((blocks, HEADER_ROWS * columns), np.int32)

    def put(row: int, values: Array, dtype: str) -> None:
        spread = np.zeros(blocks * columns, dtype)
        spread[:count] = values.astype(dtype)  # integers wrap, as the sums do
        words = spread.reshape(blocks, columns).view(np.int32)
        rows[:, row * columns :][:, : words.shape[1]] = words

    put(SCALE_ROW, filters.scales, "float32")
    if scheme == "f32":
        put(START_ROW, filters.bias, "float32")
    elif scheme == "i8":
        put(START_ROW, filters.bias - corrections, "int32")
    else:
        put(START_ROW, -corrections, "int32")
        put(BIAS_ROW, filters.bias, "float32" if scheme == "dynamic" else "float64")
    return rows.view(np.uint8)


def _pack(filters: Filters, layout: Layout) -> Packed:
    spec, weights = layout.spec, filters.ohwi
    row_factor, terms = 0, [weights]
    column_sums = np.zeros(len(weights), np.int64)
    if weights.dtype.kind != "f":
        as_stored = weights.dtype.kind == "i" and not filters.zero_point
        centred = weights if as_stored else weights.astype(np.int16) - filters.zero_point
        column_sums = centred.sum((1, 2, 3), np.int64)
        terms, limits = [centred], np.iinfo(spec.operands.weights)
        while not limits.min <= terms[-1].min() <= terms[-1].max() <= limits.max:
            if spec.depthwise:
                fitted = terms[-1].clip(limits.min, limits.max)
                terms[-1:] = fitted, terms[-1] - fitted
            else:
                row_factor = storage_shift(filters, layout) - filters.zero_point
                terms = [centred - row_factor]

    group = spec.operands.group
    if spec.depthwise:
        runs = _by_planes(np.stack(terms, 1)[..., 0], spec.interleave)
        padded_length = group
    else:
        runs = terms[0].reshape(len(weights), layout.segments, -1)
        padded_length = -(-runs.shape[2] // (group * spec.tile.depth)) * group * spec.tile.depth
    header = headers(filters, spec.scheme, layout.columns, layout.zero * column_sums)
    blocks = in_blocks(header, runs, layout.columns, padded_length, spec.operands)
    return Packed(blocks, weights, row_factor, len(terms))


def in_blocks(header: Array, runs: Array, columns: int, length: int, operands: Operands) -> Array:
    """Blocks from their headers and [channel, run, weight], with each run padded to `length`."""
    matrix = np.zeros((len(header) * columns, runs.shape[1], length), operands.weights)
    matrix[: len(runs), :, : runs.shape[2]] = runs
    # A group moves as one integer.
    groups = matrix.reshape(len(header), columns, -1).view(f"u{operands.group * matrix.itemsize}")
    blocks = aligned_zeros((len(header), header.shape[1] + groups[0].nbytes), np.uint8)
    blocks[:, : header.shape[1]] = header
    body = blocks[:, header.shape[1] :].view(groups.dtype)
    body.reshape(len(header), -1, columns, copy=False)[...] = groups.swapaxes(1, 2)
    return blocks


def _by_planes(weights: Array, interleave: int) -> Array:
    """From [channel, term, row, column] to [channel, (term, plane, column), row in the plane]."""
    channels, terms, rows, columns = weights.shape
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -rows % interleave), (0, 0)])
    planes = padded.reshape(channels, terms, -1, interleave, columns)
    return planes.swapaxes(3, 4).reshape(channels, -1, interleave)
