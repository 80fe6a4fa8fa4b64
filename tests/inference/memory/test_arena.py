"""Tensors share the arena when their lifetimes allow."""

import tercel
from tests.support.kernels import assert_matches_twins
from tests.support.models import random_inputs


def test_a_long_chain_needs_room_for_two_tensors():
    g = tercel.GraphBuilder()
    y = g.input("x", [1024])
    for _ in range(20):
        y = g.neg(y)
    graph = g.build(y=y)
    network = assert_matches_twins(graph, random_inputs(graph))
    assert (network.arena_bytes, network.tensor_bytes) == (2 * 4096, 21 * 4096)
