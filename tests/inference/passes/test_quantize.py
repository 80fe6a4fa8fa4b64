"""The quantising pass, against the float graph that it is given."""

import numpy as np
import pytest
from msgspec.structs import replace

import tercel
from tercel.inference.graph import Calibration
from tercel.inference.passes.pipeline import simplified
from tercel.inference.passes.specialize import specialize
from tercel.inference.run.plans import plan_network
from tercel.inference.run.runner import Runner
from tercel.models.recipe.settings import InputRecipe
from tercel.models.surgery.pixels import taking_pixels
from tests.support.calibration import calibrated, run_graph
from tests.support.kernels import ops_of
from tests.support.models import random_array

SIZES = np.logspace(-3, 3, 16, dtype="f4")  # one scale for all would round most channels to 0
WINDOW = {"filter_height": 3, "filter_width": 3}


class Net:
    """Its `features` have channels of very different sizes, and `head` weighs them alike."""

    def __init__(self):
        self.g, self.rng = tercel.GraphBuilder(), np.random.default_rng(0)
        self.image = self.rng.random((1, 12, 12, 3), "f4")
        self.features = self.conv(self.g.input("x", self.image.shape), 3, SIZES)

    def conv(self, x, size, sizes):
        weights = random_array(self.rng, (len(sizes), size, size, x.shape[3]), "f4")
        bias = random_array(self.rng, len(sizes), "f4")
        return self.g.conv_2d(x, weights * sizes[:, None, None, None], bias * sizes)

    def head(self, x):
        values = run_graph(self.g.build(y=x), self.image, ("reference",))["y"]
        weights = random_array(self.rng, (8, 3, 3, x.shape[3]), "f4")
        return self.g.conv_2d(x, weights / np.abs(values).max((0, 1, 2)))


def shuffle(g, x):
    mixed = g.transpose(g.reshape(x, [1, 12, 12, 2, 8]), [0, 1, 2, 4, 3])
    return g.slice(g.reshape(mixed, [1, 12, 12, 16]), [0, 0, 0, 3], [1, 12, 12, 9])


def padded_pool(g, x):
    padded = g.padv2(x, [[0, 0], [1, 1], [1, 1], [0, 0]], np.float32(-3e38))
    return g.max_pool_2d(padded, **WINDOW, stride=2, padding="valid")


MOVES = {
    "shuffle": shuffle,
    "pool and join": lambda g, x: g.concatenation(
        [g.max_pool_2d(x, **WINDOW, stride=1), x], axis=3
    ),
    "padded pool": padded_pool,
    "resize": lambda g, x: g.resize_nearest_neighbor(x, [24, 24]),
    "space to depth": lambda g, x: g.space_to_depth(x, block_size=2),
    "gather": lambda g, x: g.gather(x, np.array([15, 0, 0, 7], "i4"), axis=3),
}


def error_of(graph, inputs, expected, backend="native"):
    (found,) = tercel.load(graph, backend).session().run(inputs).values()
    return np.std(found - expected) / np.std(expected)


def assert_near_float(graph, image):
    quantized = calibrated(graph, image)
    (expected,) = run_graph(graph, image, ("reference",)).values()
    for backend in ("native", "reference"):
        assert 1e-4 < error_of(quantized, image, expected, backend) < 0.03
    return quantized


def weight_types(graph):
    nodes = simplified(specialize(graph)).nodes
    return [node.inputs[1].dtype.name for node in nodes if "CONV" in node.op]


@pytest.mark.parametrize("move", MOVES)
def test_a_channel_keeps_its_scale_when_it_is_moved(move):
    net = Net()
    graph = net.g.build(y=net.head(MOVES[move](net.g, net.features)))
    quantized = assert_near_float(graph, net.image)
    between = [placed.node.output.dtype for placed in plan_network(quantized).default.nodes[:-1]]
    assert {dtype.itemsize for dtype in between} == {1}


@pytest.mark.parametrize(
    "between",
    [
        lambda g, x: g.transpose(x, [0, 1, 3, 2]),
        lambda g, x: g.concatenation([x, g.reverse_v2(x, [3])], axis=1),
        lambda g, x: g.mul(x, g.logistic(g.mean(g.div(x, SIZES), [1, 2], keep_dims=True))),
        lambda g, x: g.max_pool_2d(g.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), **WINDOW),
        lambda g, x: g.resize_bilinear(x, [17, 17]),
    ],
    ids=["turned", "stacked", "gated", "padded with zeros", "blended"],
)
def test_what_mixes_channels_or_computes_is_measured_afresh(between):
    net = Net()
    graph = net.g.build(y=net.head(between(net.g, net.features)))
    assert weight_types(assert_near_float(graph, net.image)) == ["int8", "int8"]


def residual_block():
    net = Net()
    inner = net.g.depthwise_conv_2d(net.features, random_array(net.rng, (1, 3, 3, 16), "f4"))
    total = net.g.add(net.features, net.g.mul(inner, net.g.logistic(inner)))
    return net.g.build(y=net.head(total)), net.image


def test_activation_shortcut_and_rounding_are_one_layer():
    assert ops_of(assert_near_float(*residual_block())) == [
        "SCALE_CHANNELS",
        "CONV_2D+SCALE_CHANNELS",
        "DEPTHWISE_CONV_2D+QUICK_SILU+SCALE_CHANNELS+ADD+SCALE_CHANNELS",
        "CONV_2D",
    ]


def test_the_keys_of_stored_ranges_stay_as_they_are():
    ranges = calibrated(*residual_block()).calibration.ranges
    assert list(ranges) == ["input 0", "CONV_2D 0", "ADD 4"]


def test_signed_and_unsigned_bytes_give_the_same():
    graph, image = residual_block()
    quantized = calibrated(graph, image)
    first, second = (
        run_graph(simplified(specialize(quantized), dtype), image, ("reference",))["y"]
        for dtype in ("int8", "uint8")
    )
    np.testing.assert_array_equal(first, second)


def test_a_layer_stays_in_float_if_it_is_listed_or_its_ranges_do_not_fit():
    graph, image = residual_block()
    assert weight_types(calibrated(graph, image, [1])) == ["int8", "float32", "int8"]
    ranges = calibrated(graph, image).calibration.ranges
    unfit = Calibration({"CONV_2D 0": ranges["CONV_2D 0"], "ADD 4": ranges["ADD 4"][:, 1:]})
    assert weight_types(replace(graph, calibration=unfit)) == ["float32", "int8", "float32"]
    nothing = calibrated(graph, image, range(9))
    assert error_of(nothing, image, run_graph(graph, image)["y"]) == 0


def test_dead_channels_and_filters_give_their_bias():
    g, image = tercel.GraphBuilder(), np.zeros((1, 4, 4, 8), "f4")
    weights = np.ones((3, 1, 1, 8), "f4") * np.float32([0, 1, 1e-30])[:, None, None, None]
    graph = g.build(y=g.conv_2d(g.input("x", image.shape), weights, np.float32([0, 1e6, -2])))
    found = run_graph(calibrated(graph, image), image)["y"]
    np.testing.assert_allclose(found[0, 0, 0], [0, 1e6, -2], rtol=1e-6)


def test_weights_that_are_not_finite_stay_in_float():
    graph, image = residual_block()
    quantized = calibrated(graph, image)
    graph.nodes[-1].inputs[1].data = np.full_like(graph.nodes[-1].inputs[1].data, np.inf)
    assert weight_types(quantized) == ["int8", "int8", "float32"]


@pytest.mark.parametrize(
    ("mean", "float_layers", "conversions"), [(123.7, (), 0), (123.7, (0,), 1), (-200, (), 0)]
)
def test_a_picture_goes_in_as_its_own_bytes_if_it_can(mean, float_layers, conversions):
    net, spec = Net(), InputRecipe(mean=(mean, 116.3, 103.5), std=(58.4, 57.1, 57.4))
    graph, pixels = net.g.build(y=net.head(net.features)), (net.image * 256).astype("u1")
    real = ((pixels - np.array(spec.mean)) / spec.std).astype("f4")
    quantized = taking_pixels(calibrated(graph, real, float_layers), spec)
    assert error_of(quantized, pixels, run_graph(graph, real)["y"]) < 0.03
    assert ops_of(quantized).count("SCALE_CHANNELS") == conversions
    assert (weight_types(quantized)[0] == "int8") == (mean > 0 and not float_layers)


def test_a_deferred_branch_is_computed_only_where_it_is_wanted():
    net = Net()
    boxes = net.conv(net.head(net.features), 1, np.ones(4, "f4"))
    graph = calibrated(net.g.build(scores=net.head(net.features), boxes=boxes), net.image)
    runner, cells = Runner(plan_network(graph, deferred=["boxes"])), np.eye(12, dtype=bool)
    found = runner.run_in_place(net.image)["boxes"][0]
    found[...] = -1
    runner.complete({"boxes": cells})
    np.testing.assert_array_equal(found[cells], run_graph(graph, net.image)["boxes"][0][cells])
    assert (found[~cells] == -1).all()
