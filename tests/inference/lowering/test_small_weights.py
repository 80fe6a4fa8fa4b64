"""The saturating dot product, which must never saturate."""

import numpy as np
import pytest

import tercel
from tercel.inference.kernels.simd import every_isa
from tercel.inference.lowering import layer
from tercel.inference.lowering.small_weights import are_small, spread_excess
from tests.support.kernels import (
    AWKWARD,
    assert_matches_twins,
    emulated,
    input_for,
    kernels_of,
    runnable,
    scale_for,
    use_isa,
)

SATURATING = dict.fromkeys(
    form(isa) for isa in every_isa() if isa.for_small_bytes for form in (runnable, emulated)
)


@pytest.mark.parametrize("share_large", [0, 0.01, 1])
def test_spread_weights_are_safe_and_add_up_to_the_true_ones(share_large):
    rng = np.random.default_rng(0)
    shape = 3, 16, 20, 4
    large = rng.choice([-255, -129, -128, -65, -64, 64, 65, 127, 128, 255], shape)
    weights = np.where(rng.random(shape) < share_large, large, rng.integers(-64, 65, shape))

    safe, repeated = spread_excess(weights.astype(np.int16))

    pairs = safe.astype(int).reshape(-1, 2)
    assert 255 * pairs.clip(min=0).sum(1).max() <= 32767
    assert 255 * pairs.clip(max=0).sum(1).min() >= -32768
    total = safe[:, :, :20].astype(int)
    for block, place in np.ndindex(repeated.shape):
        total[block, :, repeated[block, place]] += safe[block, :, 20 + place]
    np.testing.assert_array_equal(total, weights)
    assert (repeated.size > 0) == (share_large > 0)


def test_weights_are_small_unless_many_pairs_are_unsafe():
    rng = np.random.default_rng(0)
    shared_scale = rng.normal(150, 12, (64, 1, 1, 256)).astype(np.uint8)
    shared_scale[3, 0, 0, 7] = 0
    assert are_small(shared_scale, 150)
    assert not are_small(rng.normal(0, 45, (64, 1, 1, 256)).clip(-127, 127).astype(np.int8), 0)


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("isa", SATURATING, ids=lambda isa: isa.name)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_any_weights_give_exact_sums(isa, dtype, monkeypatch):
    use_isa(monkeypatch, isa)
    monkeypatch.setattr(layer, "are_small", lambda *_: True)
    rng = np.random.default_rng(1)
    limits = np.iinfo("uint8" if dtype == "uint8" else "int8")
    for trial in range(12):
        g = tercel.GraphBuilder()
        depth, count = rng.choice(AWKWARD, 2).tolist()
        size, zero_point = [1, 3, 2][trial % 3], int(rng.integers(256)) * (dtype == "uint8")
        shape = count, size, size, depth
        stored = np.where(
            rng.random(shape) < [0.01, 0.9][trial % 2],
            rng.choice([limits.min, limits.max], shape),
            (rng.integers(-30, 31, shape) + zero_point).clip(limits.min, limits.max),
        )
        x = input_for(g, rng, [1, 6, 7, depth], dtype)
        weights = g.constant(stored.astype(limits.dtype), scale=0.01, zero_point=zero_point)
        result = scale_for(rng, dtype, 3 * size * depth**0.5)
        graph = g.build(y=g.conv_2d(x, weights, padding="same", stride=2, **result))
        extremes = (-1, 1) if dtype == "float32" else (limits.min, limits.max)
        image = rng.choice(extremes, graph.inputs["x"].shape, p=[0.2, 0.8]).astype(dtype)
        assert any("small" in name for name in kernels_of(assert_matches_twins(graph, image)))
