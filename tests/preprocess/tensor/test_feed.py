"""Resizing, padding and quantising, and the way back to frame pixels."""

import itertools

import av
import cv2
import numpy as np
import pytest

import tercel
from tercel.models.recipe.settings import InputRecipe
from tercel.preprocess.frame import Frame, picture_of
from tercel.preprocess.pixels.orientation import Orientation
from tercel.preprocess.tensor.feed import Feeder
from tests.support.clips import noise


def feeder(size=(32, 32), dtype="uint8", scale=None, zero_point=0, **recipe):
    spec = InputRecipe(**{"std": (1.0,)} | recipe)
    graph = tercel.GraphBuilder()
    quantization = {"scale": scale, "zero_point": zero_point} if scale else {}
    x = graph.input("x", spec.shape_for(size), dtype, **quantization)
    return Feeder(spec, x)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("colour", ["rgb", "bgr", "grey"])
@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point", "mean", "std"),
    [
        ("uint8", 1 / 255, 0, [0], [255]),
        ("int8", 1 / 255, -128, [0], [255]),
        ("uint8", 1 / 128, 128, [128], [128]),
        ("int8", 0.0187, -14, [103.5, 116.3, 123.7], [57.4, 57.1, 58.4]),
        ("int16", 1 / 32767, 0, [0], [255]),
        ("float32", None, 0, [127.5], [127.5]),
        ("float32", None, 0, [103.5, 116.3, 123.7], [57.4, 57.1, 58.4]),
    ],
)
def test_an_array_is_resized_and_quantised_by_the_book(
    layout, colour, dtype, scale, zero_point, mean, std
):
    (image,) = noise(1, (71, 45))
    untouched = image.copy()
    if colour == "grey":
        mean, std = mean[:1], std[:1]
    recipe = {"layout": layout, "colour": colour, "mean": tuple(mean), "std": tuple(std)}
    fed, _ = feeder((40, 24), dtype, scale, zero_point, **recipe)(image)

    pixels = cv2.resize(image, (40, 24), interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)[..., None]
    expected = (
        {"rgb": pixels[..., ::-1], "bgr": pixels, "grey": grey}[colour] - np.array(mean, float)
    ) / std
    if scale:
        steps = np.rint(expected.astype(np.float32) / np.float32(scale)) + zero_point
        expected = np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max)
    expected = expected if layout == "NHWC" else expected.transpose(2, 0, 1)
    assert fed.dtype == dtype
    assert fed.flags.c_contiguous
    np.testing.assert_array_equal(fed, expected[None].astype(dtype))
    np.testing.assert_array_equal(image, untouched)


def test_an_array_of_the_models_size_is_not_overwritten():
    (image,) = noise(1, (32, 32))
    untouched = image.copy()
    feeder(dtype="int8", scale=1.0, zero_point=-128, colour="bgr")(image)
    np.testing.assert_array_equal(image, untouched)


@pytest.mark.parametrize(
    ("fit", "pixel_aspect", "target"),
    [
        ("stretch", 1, (0, 0, 32, 32)),
        ("letterbox", 1, (0, 8, 32, 23)),
        ("top-left", 1, (0, 0, 32, 15)),
        ("letterbox", 0.25, (7, 0, 24, 32)),
    ],
)
def test_padding_and_the_way_back(fit, pixel_aspect, target):
    frame = Frame(np.full((47, 100, 3), 9, np.uint8), pixel_aspect=pixel_aspect)
    fed, placement = feeder(fit=fit, pad=114)(frame)
    expected = np.full((32, 32, 3), 114)
    expected[target[1] : target[3], target[0] : target[2]] = 9
    np.testing.assert_array_equal(fed[0], expected)
    np.testing.assert_allclose(placement.to_frame([target]), [[0, 0, 100, 47]], atol=1e-5)


def test_a_sliver_still_fills_one_row():
    fed, _ = feeder(fit="letterbox")(np.full((1, 4000, 3), 9, np.uint8))
    assert (fed == 9).sum() == 32 * 3


def centre_of_brightness(plane):
    weights = plane / plane.sum()
    y, x = np.mgrid[: plane.shape[0], : plane.shape[1]] + 0.5
    return [(weights * x).sum(), (weights * y).sum()]


@pytest.mark.parametrize("turn", list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize("crop", [None, (20, 30, 180, 150), (21, 31, 178, 149)])
@pytest.mark.parametrize("size", [(200, 160), (201, 163)])
def test_decoder_planes_scale_to_the_same_place_as_the_full_picture(turn, crop, size):
    """A soft red spot, so that chroma has to be in the right place too."""
    y, x = np.mgrid[: size[1], : size[0]]
    spot = np.exp(-((x - 90) ** 2 + (y - 85) ** 2) / 200)
    planes = [60 + 40 * spot, np.full(spot.shape, 128), 128 + 60 * spot]
    picture = av.VideoFrame(*size, "yuv420p")
    for plane, values in zip(picture.planes, planes, strict=True):
        if plane.width < size[0]:
            values = np.pad(values, [(0, size[1] % 2), (0, size[0] % 2)], "edge")
            values = values.reshape(plane.height, 2, plane.width, 2).mean(axis=(1, 3))
        np.asarray(plane).reshape(plane.height, -1)[:, : plane.width] = values.round()
    orientation = Orientation(*turn)
    frame = Frame(picture, orientation=orientation)
    if crop and orientation.transpose:
        crop = (crop[1], crop[0], crop[3], crop[2])

    fed, placement = feeder((96, 64), fit="letterbox", pad=51)(frame, crop=crop)
    assert picture_of(frame)._image is None
    found = placement.to_frame(centre_of_brightness(np.maximum(fed[0, ..., 0] - 55.0, 0)))
    assert found == pytest.approx(centre_of_brightness(orientation.upright(spot)), abs=0.15)


def test_decoder_planes_give_nearly_the_same_pixels_on_real_video(corpus):
    feed = feeder((300, 300))
    for clip in sorted((corpus / "video").iterdir()):
        frame = next(tercel.frames(clip))
        difference = np.abs(feed(frame)[0].astype(int) - feed(frame.image)[0])
        assert difference.mean() < 1.6, clip.name


@pytest.mark.parametrize(
    "image",
    [None, "a.jpg", np.zeros((4, 4, 3)), np.zeros((0, 4, 3), "u1"), np.zeros((3, 8, 8), "u1")],
)
def test_what_is_no_picture_is_refused(image):
    with pytest.raises(tercel.TercelError, match="BGR"):
        Frame(image)


def test_grey_alpha_and_strided_arrays_are_accepted():
    (image,) = noise(1)
    grey, with_alpha = image[..., 0], np.dstack([image, image[..., 0]])
    feed = feeder()
    np.testing.assert_array_equal(feed(grey)[0], feed(np.dstack([grey] * 3))[0])
    np.testing.assert_array_equal(feed(with_alpha)[0], feed(image)[0])
    np.testing.assert_array_equal(
        feed(image[::-1, :, ::-1])[0], feed(image[::-1, :, ::-1].copy())[0]
    )
