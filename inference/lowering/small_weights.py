"""Weights for a dot product that adds neighbouring products in 16 bits, and saturates there.

With inputs up to 255, a pair of weights is safe if its positive parts add up to at most 128, and
its negative parts to at least -128. Where one scale serves a whole layer, few pairs are unsafe.
Their excess goes into extra steps, which read the same inputs again, so sums stay exact.
"""

import numpy as np

from tercel.common.types import Array

_MOST_UNSAFE = 0.004  # of the pairs; a step has some 40 pairs, so this makes about 15% more steps
_SAMPLE = 16_384


def are_small(ohwi: Array, zero_point: int) -> bool:
    """Whether the extra steps would cost less than the instruction saves."""
    rows = ohwi[:: -(-ohwi.size // _SAMPLE)].astype(np.int16).ravel() - np.int16(zero_point)
    pairs = rows[: len(rows) // 2 * 2].reshape(-1, 2)
    return int(np.count_nonzero(_safe_part(pairs) != pairs)) <= _MOST_UNSAFE * len(pairs)


def _safe_part(weights: Array) -> Array:
    part = weights.clip(-128, 127)
    first = part[..., ::2]
    part[..., 1::2] = part[..., 1::2].clip(-128 - first.clip(max=0), 128 - first.clip(min=0))
    return np.asarray(part)


def spread_excess(weights: Array) -> tuple[Array, Array]:
    """Safe weights from int16 [block, column, step, 4], and the steps that each block repeats."""
    blocks, columns, steps, group = weights.shape
    block, step = (np.abs(weights).max(axis=1).max(axis=2) > 64).nonzero()
    rest = weights[block, :, step]
    first = _safe_part(rest)
    counts, extras = np.zeros(blocks, np.intp), []
    where, rest = np.column_stack([block, step]), rest - first
    while (left := rest.any(axis=(1, 2))).any():
        where, rest = where[left], rest[left]
        owners = where[:, 0]  # in order
        places = counts[owners] + np.arange(len(owners)) - owners.searchsorted(owners)
        counts += np.bincount(owners, minlength=blocks)
        part = _safe_part(rest)
        extras.append((owners, places, where[:, 1], part))
        rest = rest - part

    # Blocks with fewer extra steps are filled up with zeros.
    safe = np.zeros((blocks, columns, steps + counts.max(), group), np.int8)
    repeated = np.zeros((blocks, counts.max()), np.intp)
    safe[:, :, :steps] = weights
    safe[block, :, step] = first
    for owners, places, sources, part in extras:
        safe[owners, :, steps + places] = part
        repeated[owners, places] = sources
    return safe, repeated
