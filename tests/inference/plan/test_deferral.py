"""Outputs that a run leaves out, and that are then computed at chosen cells."""

import numpy as np
import pytest

import tercel
from tercel.inference.run.plans import plan_network
from tercel.inference.run.runner import Runner
from tests.support.kernels import random_weights, scale_for
from tests.support.models import random_inputs


@pytest.mark.parametrize("scheme", ["int8", "float32", "dynamic"])
def test_deferred_outputs_are_right_at_the_wanted_cells(scheme):
    rng, g = np.random.default_rng(0), tercel.GraphBuilder()
    dtype = "float32" if scheme == "dynamic" else scheme

    def conv(x, size):
        weights = random_weights(g, rng, (32, *size, 32), scheme)
        return g.conv_2d(x, weights, padding="same", **scale_for(rng, dtype, 40))

    body = conv(g.input("x", [1, 20, 19, 32], dtype, **scale_for(rng, dtype)), (1, 1))
    boxes = conv(conv(conv(body, (3, 3)), (2, 5)), (1, 1))
    graph = g.build(boxes=boxes, scores=conv(body, (1, 1)))
    plans = plan_network(graph, deferred=["boxes"])
    assert len(plans.default.deferred_nodes) == 3
    assert len(plans.default.masks) == (0 if scheme == "dynamic" else 3)
    runner, whole = Runner(plans), tercel.load(graph).session()
    for seed, share in enumerate([0.02, 0, 0.3, 1, 0.01]):
        inputs = random_inputs(graph, seed)
        found, expected = runner.run_in_place(inputs), whole.run(inputs)
        for _ in range(2):
            cells = rng.random((20, 19)) < share
            runner.complete({"boxes": cells})
            limit = 1e-5 * np.abs(expected["boxes"]).max() if dtype == "float32" else 0
            np.testing.assert_allclose(
                found["boxes"][0, cells], expected["boxes"][0, cells], 0, limit
            )
        np.testing.assert_array_equal(found["scores"], expected["scores"])
