"""Things that programs did with a release, which no line of surface.txt shows."""

import sys
from fractions import Fraction

import numpy as np
import pytest

import tercel
from tercel.app.options.pipeline import PipelineOptions
from tercel.postprocess.scene.files import parse_scene
from tests.support.tracks import GATE, found, standing


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("track", "yes", True),
        ("track", ["person"], True),
        ("motion", "", False),
        ("tiles", np.True_, True),
        ("score", Fraction(1, 4), 0.25),
        ("score", np.float32(0.5), 0.5),
        ("max_frames", sys.maxsize, sys.maxsize),
        ("max_detections", np.int8(3), 3),
        ("classes", {0: "person"}, (0,)),
        ("classes", np.array([2, 7]), (2, 7)),
        ("classes", 0, (0,)),
        ("backend", "native,", ("native",)),
    ],
)
def test_a_keyword_means_what_it_meant(name, given, meant):
    assert getattr(PipelineOptions.given({name: given}), name) == meant


def test_a_scene_may_name_the_class_null():
    line = {"points": GATE["lines"]["gate"], "classes": "null"}
    assert parse_scene({"lines": {"gate": line}}, "").lines[0].classes == ("null",)


@pytest.mark.parametrize("rows", [[1], [1, 0]])
def test_trails_stay_with_their_tracks_when_the_fields_are_edited(rows):
    tracker, picture = tercel.Tracker(), np.zeros((480, 640, 3), np.uint8)
    for step in range(10):
        objects = found(standing(100 + 9 * step), standing(500 - 9 * step, 400))
        tracked = tracker.update(objects, step / 10)
    expected = tercel.draw(picture, tracked[rows])
    for name in ("boxes", "scores", "class_ids", "labels", "track_ids"):
        setattr(tracked, name, getattr(tracked, name)[rows])
    np.testing.assert_array_equal(tercel.draw(picture, tracked), expected)


def test_a_subclass_of_detections_is_kept():
    class Mine(tercel.Detections):
        pass

    mine = Mine([[0, 0, 9, 9]], [0.9], [0])
    assert type(mine[:1]) is type(tercel.Tracker().update(mine, 0)) is Mine
