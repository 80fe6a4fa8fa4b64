"""The decoding kernel must find what its twins find, or leave the work to them."""

import numpy as np
import pytest

from tercel.inference.graph import Quantization, Tensor
from tercel.inference.jit.library import load_kernel
from tercel.inference.kernels.simd import supported_isas
from tercel.inference.memory.buffers import aligned_copy
from tercel.models.recipe.output_layout import fit_layout
from tercel.models.recipe.settings import NmsRecipe, OutputRecipe, OutputTensor
from tercel.postprocess.decode import self_check
from tercel.postprocess.decode.decode_spec import BOX_FORMS, MOST_CANDIDATES, Decode
from tercel.postprocess.decode.decoder import Decoder
from tercel.postprocess.decode.native import NativeDecoder, can_decode
from tercel.postprocess.decode.nms import best_in_frame
from tercel.preprocess.tensor.feed import Placement

SIZE, GRIDS = (64, 48), [(6, 8), (3, 4)]
PLACEMENTS = [Placement((0, 0, 640, 360), (0, 6, 64, 42)), Placement((9, 7, 90, 80), (0, 0, *SIZE))]
PER_CLASS = NmsRecipe(iou=0.2)


def heads(dtype="float32", classes=5, objectness=False, **settings):
    """A layout of two levels, each with a tensor of boxes and one of scores, and its outputs."""
    columns = [("box",), ("objectness", "scores") if objectness else ("scores",)]
    spec = OutputRecipe(
        tensors=tuple(OutputTensor(index, columns[index % 2]) for index in range(4)),
        strides=(8, 16),
        anchors=(((9.0, 14.0),), ((30.0, 20.0),)),
        **{"activation": "sigmoid", "box": "distances", "units": "pixels"} | settings,
    )
    random, tensors, outputs = np.random.default_rng(0), {}, {}
    for grid in GRIDS:
        shape = (1, *grid, classes + objectness)
        scores = random.normal(-1, 1.5, shape)
        if spec.activation == "none":
            scores = random.random(shape) ** 3 * spec.score_scale
        for real in (random.uniform(-0.2, 2, (1, *grid, 4 * spec.bins)), scores):
            name, quantization = str(len(outputs)), None
            if dtype != "float32":
                zero_point = 130 if dtype == "uint8" else 2
                quantization = Quantization.per_tensor(1 / 16, zero_point)
                real = np.rint(real * 16) + zero_point
            outputs[name] = aligned_copy(real.astype(dtype))
            tensors[name] = Tensor(name, real.shape, np.dtype(dtype), quantization)
    return fit_layout(spec, tensors, SIZE), outputs


def native_decoder(decoder, outputs, nms=PER_CLASS, limit=300, kernel=None):
    assert can_decode(decoder, nms, outputs)
    return NativeDecoder(kernel or self_check.decoding_kernel(), decoder, nms, limit, outputs)


def matched(decoder, outputs, nms=PER_CLASS, limit=300, kernel=None):
    """How many were found, all of them with the twins' very bits."""
    native, count = native_decoder(decoder, outputs, nms, limit, kernel), 0
    for placement in PLACEMENTS:
        found = native(placement, None)
        with np.errstate(over="ignore"):
            expected = best_in_frame(decoder(outputs), nms, placement, limit)
        for name in ("class_ids", "scores", "boxes"):
            np.testing.assert_array_equal(
                getattr(found, name), getattr(expected, name), strict=True
            )
        count += len(found)
    return count


@pytest.mark.parametrize("order", ["xy", "yx"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
@pytest.mark.parametrize("form", BOX_FORMS)
def test_every_form_of_box(form, dtype, order):
    settings = {"box_scales": (10, 8, 5, 4), "units": "fractions", "order": order}
    layout, outputs = heads(dtype, box=form, bins=16 if form == "distances" else 1, **settings)
    assert matched(Decoder(layout, 0.3), outputs)


@pytest.mark.parametrize("objectness", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
@pytest.mark.parametrize("classes", [1, 3, 4, 15, 16, 17, 33])
def test_thresholds_that_scores_meet_exactly(classes, dtype, objectness):
    layout, outputs = heads(dtype, classes, objectness)
    for score in (0, *np.sort(Decoder(layout, 0)(outputs).scores)[[-1, -3, -20]].tolist()):
        for multi_label in (False, True):
            assert matched(Decoder(layout, score, multi_label=multi_label), outputs)
    assert not matched(Decoder(layout, 1), outputs)


@pytest.mark.parametrize("method", ["per-class", "across-classes", "none"])
@pytest.mark.parametrize("iou", [0, 1 / 3, 0.5, 1])
def test_suppression_among_equal_scores_and_overlaps(method, iou):
    layout, outputs = heads("uint8", classes=2, activation="none", score_scale=0.25)
    outputs["0"][...] = outputs["2"][...] = 130 + 16  # neighbours have an IoU of a third
    decoder, nms = Decoder(layout, 0.2), NmsRecipe(method=method, iou=iou)
    assert matched(decoder, outputs, nms) > 4
    assert matched(decoder, outputs, nms, limit=2) == 4


def test_only_wanted_classes_are_kept():
    layout, outputs = heads()
    assert matched(Decoder(layout, 0.3, classes=[0, 2]), outputs)


@pytest.mark.parametrize("form", BOX_FORMS)
def test_boxes_that_are_not_finite_are_dropped(form):
    layout, outputs = heads(box=form)
    odd = [np.nan, np.inf, -np.inf, 3e38, -3e38, 800, -800, 200, -730, 0]
    outputs["0"].flat[::5] = np.resize(odd, outputs["0"].flat[::5].shape)
    assert matched(Decoder(layout, 0.3), outputs)


@pytest.mark.parametrize("score", [np.nan, 1.0001, 50, np.inf])
def test_it_gives_up_on_a_score_that_is_no_probability(score):
    layout, outputs = heads(activation="none")
    outputs["3"][0, 1, 1, :2] = 0.9, score
    assert native_decoder(Decoder(layout, 0.3), outputs)(PLACEMENTS[0], None) is None


def test_it_gives_up_before_its_list_overflows():
    layout, outputs = heads(classes=40, box="anchor-exp")
    scores = np.sort(Decoder(layout, 0, multi_label=True)(outputs).scores)[::-1].tolist()
    full, over = (Decoder(layout, scores[MOST_CANDIDATES + n], multi_label=True) for n in (-1, 0))
    assert matched(full, outputs)
    assert native_decoder(over, outputs)(PLACEMENTS[0], None) is None


def test_deferred_boxes_are_asked_for_where_the_twin_asks():
    layout, outputs = heads()
    decoder = Decoder(layout, 0.7, classes=[1], deferred=["0", "2"])
    native = native_decoder(decoder, outputs)
    for _ in range(2):  # the second frame must not keep the first one's cells
        asked, expected = {}, {}
        native(PLACEMENTS[0], asked.update)
        decoder(outputs, expected.update)
        assert expected["0"].any()
        for name, cells in asked.items():
            np.testing.assert_array_equal(cells, expected.get(name, False))
        outputs["1"][...] = outputs["1"][:, ::-1]


def test_what_the_kernel_cannot_read_is_refused():
    layout, outputs = heads()
    decoder = Decoder(layout, 0.3)
    no_room_after = outputs["1"].copy()
    sparse_columns = aligned_copy(outputs["1"].repeat(2, axis=3))[..., ::2]
    uneven_rows = aligned_copy(outputs["1"].repeat(2, axis=1))[:, ::2]
    for scores in (no_room_after, sparse_columns, uneven_rows, aligned_copy(outputs["3"])):
        assert not can_decode(decoder, PER_CLASS, outputs | {"1": scores})
    assert not can_decode(decoder, NmsRecipe(method="weighted"), outputs)
    assert not native_decoder(decoder, outputs).reads(outputs | {"1": no_room_after})
    for other in ({"dtype": "int16"}, {"activation": "softmax"}, {"score_power": 0.5}):
        layout, outputs = heads(**other)
        assert not can_decode(Decoder(layout, 0.3), PER_CLASS, outputs)


def test_the_least_instruction_set_gives_the_same_bits():
    kernel = load_kernel(Decode(), supported_isas()[-1], self_check.check_kernel)
    for dtype in ("int8", "float32"):
        layout, outputs = heads(dtype, 17, objectness=True, box="anchor-exp")
        assert matched(Decoder(layout, 0.3), outputs, kernel=kernel)


def test_a_kernel_that_differs_from_its_twins_is_refused(monkeypatch):
    kernels = {Decode(): self_check.decoding_kernel()}
    monkeypatch.setattr("tercel.postprocess.decode.native.CLASS_SPACING", 0)
    with pytest.raises(self_check.WrongKernelError):
        self_check.check_kernel(kernels, [Decode()])
