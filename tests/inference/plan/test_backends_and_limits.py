"""Which backend each node gets, and how much memory a plan may take."""

import pytest

import tercel
from tercel.inference.run.plans import plan_network


def test_backends_are_an_order_of_preference_for_each_operator():
    g = tercel.GraphBuilder()
    graph = g.build(y=g.cos(g.neg(g.input("x", [2]))))

    def backends(order):
        return [row.backend for row in plan_network(graph, order).default.all_nodes]

    assert backends(["native", "reference"]) == ["native", "reference"]
    assert backends("reference,native") == ["reference", "reference"]
    with pytest.raises(tercel.TercelError, match=r"cannot run COS.*native,reference"):
        backends("native")
    with pytest.raises(tercel.TercelError, match=r"'npu'.*native, reference"):
        backends(["npu", "native"])


def test_a_model_past_the_memory_limit_is_refused_at_load(monkeypatch):
    g = tercel.GraphBuilder()
    x = g.input("x", [200_000])
    graph = g.build(a=g.neg(x), b=g.abs(x))
    monkeypatch.setenv("TERCEL_MEMORY_LIMIT_MB", "2")
    with pytest.raises(tercel.TercelError, match=r"needs 3 MB.*TERCEL_MEMORY_LIMIT_MB"):
        tercel.load(graph)
