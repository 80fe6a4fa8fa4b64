import numpy as np
import pytest

import tercel
from tests.support.agreement import assert_close, run
from tests.support.models import random_array, random_inputs, run_litert, to_tflite

RNG = np.random.default_rng(0)
WEIGHTS, BIAS = RNG.standard_normal((4, 3, 3, 2)), RNG.standard_normal(4)


def test_float_network_equals_its_file_on_litert():
    g = tercel.GraphBuilder()
    x = g.conv_2d(g.input("x", [1, 8, 6, 2]), WEIGHTS, BIAS, stride=(2, 1), activation="relu")
    left, right = g.split(3, g.max_pool_2d(x), num_splits=2)
    joined = g.concatenation([g.mul(left, 2), g.sub(1, right)], axis=-1)
    graph = g.build(y=g.softmax(g.reshape(joined, [1, -1])), best=g.arg_max(joined, 3))
    assert (x.shape, joined.shape) == ((1, 4, 6, 4), (1, 2, 3, 4))
    inputs = random_inputs(graph)
    assert list(tercel.load(graph).session().run(inputs)) == ["y", "best"]
    for ours, theirs in zip(run(graph, inputs), run_litert(to_tflite(graph), inputs), strict=True):
        assert_close(ours, theirs)


def test_quantised_network_approximates_the_float_one():
    g = tercel.GraphBuilder()
    x = g.input("x", [1, 5, 5, 2])
    scales = np.abs(WEIGHTS).max(axis=(1, 2, 3)) / 127
    stored = g.constant(np.rint(WEIGHTS / scales[:, None, None, None]), "int8", scale=scales)
    coarse = g.conv_2d(g.quantize(x, scale=0.03), stored, BIAS, scale=0.12, zero_point=2)
    graph = g.build(exact=g.tanh(g.conv_2d(x, WEIGHTS, BIAS)), near=g.dequantize(g.tanh(coarse)))
    exact, near = run(graph, random_inputs(graph))
    assert np.abs(exact - near).max() < 0.15


def test_axes_chosen_at_run_time():
    g = tercel.GraphBuilder()
    x = g.input("x", [-1, -1, -1, 2], example_shape=[1, 3, 3, 2])
    features = g.conv_2d(x, WEIGHTS, BIAS, padding="valid")
    batch = g.gather(g.shape(x), 0)
    graph = g.build(y=g.reshape(features, g.pack(batch, -1)))
    assert graph.outputs["y"].shape == (1, 4)
    session = tercel.load(graph).session()
    for shape in [(2, 5, 4, 2), (1, 3, 9, 2)]:
        image = random_array(RNG, shape, "float32")
        assert_close(session.run(image)["y"], *run_litert(to_tflite(graph), [image]))


def test_constants_are_copied():
    g, offsets = tercel.GraphBuilder(), np.ones(2, np.float32)
    graph = g.build(y=g.add(g.input("x", [2]), offsets))
    offsets[:] = 9
    assert run(graph, np.zeros(2, np.float32))[0].tolist() == [1, 1]


def test_an_option_may_repeat_what_the_tensors_say():
    g = tercel.GraphBuilder()
    best = g.arg_max(g.input("x", [1, 4]), 1, dtype="int32", output_type="int32")
    assert best.dtype == np.int32
    assert list(g.build(self=best).outputs) == ["self"]


def test_methods_are_discoverable():
    g = tercel.GraphBuilder()
    assert {"conv_2d", "topk_v2", "build"} <= set(dir(g))
    assert not hasattr(g, "table")
    with pytest.raises(AttributeError, match="did you mean conv_2d"):
        g.conv2d  # noqa: B018


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x, q: g.input("x", [1]), "already an input 'x'"),
        (lambda g, x, q: g.input("z", [1, None]), "with -1 for an axis"),
        (lambda g, x, q: g.input("z", 5), "list of whole numbers"),
        (lambda g, x, q: g.input("z", [-1, 2], example_shape=[3, 3]), "does not fit"),
        (lambda g, x, q: g.input("z", [1], "complex64"), "not a type of tensor"),
        (lambda g, x, q: g.input("z", [1], scale=0.1), "float32, which cannot have a scale"),
        (lambda g, x, q: g.input("z", [1], "int8", scale=0), "not a positive number"),
        (lambda g, x, q: g.input("z", [1], "int8", scale=1, zero_point=128), "outside the range"),
        (lambda g, x, q: g.input("z", [1], "int8", zero_point=1), "needs scale="),
        (lambda g, x, q: g.input("z", [2**20, 2**20]), "over the limit"),
        (lambda g, x, q: g.constant([0.5], "int8"), "int8 cannot hold"),
        (lambda g, x, q: g.constant([1, 2], "int8", scale=[1, 2, 3]), "3 scales on axis 0"),
        (lambda g, x, q: g.add(x, "one"), "str is not a tensor"),
        (lambda g, x, q: g.add(x, [[1], [2, 3]]), "list is not a tensor"),
        (lambda g, x, q: g.add(x), "takes 2 inputs, not 1"),
        (lambda g, x, q: g.add(x, q), "mixes float32 with int8"),
        (lambda g, x, q: g.add(x, [1, 2, 3]), r"\[1, 4, 4, 2\] and \[3\] do not match"),
        (lambda g, x, q: g.add(q, q), "give scale="),
        (lambda g, x, q: g.add(x, x, scale=0.1), "leave out scale="),
        (lambda g, x, q: g.max_pool_2d(q, scale=0.2), "keeps its input's scale"),
        (lambda g, x, q: g.conv_2d(x, WEIGHTS, strides=2), "did you mean stride"),
        (lambda g, x, q: g.conv_2d(x, WEIGHTS, stride=1.5), "give a whole number"),
        (lambda g, x, q: g.conv_2d(x, WEIGHTS, padding="full"), "one of SAME, VALID"),
        (lambda g, x, q: g.conv_2d(x, WEIGHTS.transpose(1, 2, 3, 0)), "do not fit input"),
        (lambda g, x, q: g.reshape(x, [5, -1]), "cannot become"),
        (lambda g, x, q: g.cast(x), "give dtype="),
        (lambda g, x, q: g.split(1, x), "needs num_splits="),
        (lambda g, x, q: g.neg(tercel.GraphBuilder().input("z", [1])), "another GraphBuilder"),
        (lambda g, x, q: g.arg_max(x, 3, output_type="int32"), "make it INT64; dtype= sets"),
        (lambda g, x, q: g.split_v(x, [1, 3], 1, num_splits=3), "make it 2; leave it out"),
        (lambda g, x, q: g.add(x, x, op=1), "no option op"),
        (lambda g, x, q: g.build(), "no output"),
    ],
)
def test_mistake_is_explained_at_once(mistake, message):
    g = tercel.GraphBuilder()
    x, q = g.input("x", [1, 4, 4, 2]), g.input("q", [1, 4, 4, 2], "int8", scale=0.1)
    with pytest.raises(tercel.TercelError, match=message):
        mistake(g, x, q)
