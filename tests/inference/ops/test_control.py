import numpy as np
import pytest

from tercel.common.errors import ModelError
from tercel.inference.formats import read_model
from tercel.inference.ops import control
from tests.support import nested
from tests.support.agreement import assert_close, run
from tests.support.models import pack, random_inputs, run_litert, to_schema, to_tflite


def check(graph, **given):
    content, inputs = to_tflite(graph), random_inputs(graph) | given
    for ours, theirs in zip(run(content, inputs), run_litert(content, inputs), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("start", [0, 4, 5])
def test_while(start):
    check(nested.recurrence(), x0=np.array(start, np.int32))


@pytest.mark.parametrize("flag", [False, True])
def test_if(flag):
    check(nested.choice(), x0=np.array([flag]))


def test_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(control, "MAX_ITERATIONS", 20)
    graph = nested.recurrence(step=0)
    with pytest.raises(ModelError, match="not ended after 20 rounds"):
        run(to_tflite(graph), random_inputs(graph) | {"x0": np.array(0, np.int32)})


def test_composite_is_replaced_by_its_decomposition():
    graph = nested.composite(nested.root_mean_square_norm())
    check(graph)
    ops = [node.op for node in read_model(to_tflite(graph)).graph.nodes]
    assert ops == ["SQUARE", "MEAN", "RSQRT", "MUL"]


def test_composite_that_returns_its_input():
    graph = nested.composite(nested.function(lambda g, x: [x, g.neg(x)], x=([3],)))
    x = np.array([1, 2, 3], np.float32)
    np.testing.assert_array_equal(run(to_tflite(graph), x), [x, -x])


def test_subgraph_that_calls_itself_is_refused():
    model = to_schema(nested.root_mean_square_norm())
    model.subgraphs[0].operators[0].builtinOptions2.decompositionSubgraphIndex = 0
    with pytest.raises(ModelError, match="nested over"):
        read_model(pack(model))


def test_missing_operator_inside_a_loop_is_refused_at_load():
    graph = nested.recurrence()
    graph.nodes[0].options["body"].nodes[1].op = "SVDF"
    with pytest.raises(ModelError, match="lacks: SVDF"):
        read_model(to_tflite(graph))
