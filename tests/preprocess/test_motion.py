"""What the motion gate takes for a change, and what it does not."""

import cv2
import numpy as np
import pytest

import tercel
from tercel.preprocess.frame import picture_of
from tercel.preprocess.motion import MotionGate
from tests.support.clips import write_clip

RIGHT_HALF = [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]


def background(size=(640, 360), seed=0):
    coarse = np.random.default_rng(seed).integers(60, 160, (12, 20, 1), np.uint8).repeat(3, 2)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def with_object(x, y=100, side=12, contrast=60):
    picture = background()
    picture[y : y + side, x : x + side] += np.uint8(contrast)
    return picture


def looks(frames, ignore=()):
    """The indexes of the frames that need the network. Arrays come ten to the second."""
    gate = MotionGate(ignore)
    frames = (
        f if isinstance(f, tercel.Frame) else tercel.Frame(f, i, i / 10)
        for i, f in enumerate(frames)
    )
    return [frame.index for frame in frames if gate.needs_look(frame)]


STILL = [0, 1, 2, 22]  # of 30 frames: the start, and again after two seconds


def test_a_still_picture_is_looked_at_every_two_seconds():
    assert looks([background()] * 30) == STILL


@pytest.mark.parametrize("sigma", [3, 12])
def test_noise_is_no_motion_and_hides_none(sigma):
    rng = np.random.default_rng(0)
    pictures = [background()] * 30 + [with_object(100)]
    noisy = [
        np.clip(p + rng.normal(0, sigma, (360, 640, 1)), 0, 255).astype(np.uint8) for p in pictures
    ]
    assert looks(noisy) == [*STILL, 30]


def test_compression_flicker_is_no_motion(tmp_path):
    rng = np.random.default_rng(0)
    pictures = [background() + rng.integers(0, 12, (360, 640, 1), np.uint8) for _ in range(30)]
    options = {"crf": "30", "g": "5", "preset": "veryfast"}
    assert looks(tercel.frames(write_clip(tmp_path / "a.mp4", pictures, options=options))) == STILL


def test_drifting_light_is_no_motion_but_a_lamp_is():
    assert looks([background() + np.uint8(i // 2) for i in range(30)]) == STILL
    assert 10 in looks([background()] * 10 + [background() + np.uint8(40)])


def test_a_trembling_camera_is_no_motion_but_a_turning_one_is():
    sharp = cv2.resize(background((40, 24)), (640, 360), interpolation=cv2.INTER_NEAREST)
    assert looks([sharp[:, i % 2 :][:, :636] for i in range(30)]) == STILL
    assert looks([np.roll(background(), 12 * i, axis=1) for i in range(30)]) == list(range(30))


def test_a_small_faint_mover_is_never_missed_twice_running():
    seen = looks([with_object(50 + 5 * i, side=8, contrast=30) for i in range(30)])
    assert max(np.diff([*seen, 30])) <= 2


def test_a_slow_mover_is_seen_before_it_has_gone_far():
    seen = looks([with_object(50 + i // 2) for i in range(100)])
    assert max(np.diff([*seen, 100])) <= 10  # frames, which is five pixels


def test_ignored_areas():
    assert looks([with_object(330 + 5 * i) for i in range(30)], [RIGHT_HALF]) == STILL
    assert len(looks([with_object(50 + 5 * i) for i in range(30)], [RIGHT_HALF])) == 30
    everything = [(0, 0), (1, 0), (1, 1), (0, 1)]
    assert looks([with_object(50 + 5 * i) for i in range(30)], [everything]) == STILL


def test_ignored_areas_are_upright(tmp_path):
    pictures = [with_object(50 + 5 * i) for i in range(30)]  # on the right, once turned over
    path = write_clip(tmp_path / "a.mp4", pictures, rotation=(180, False), options={"crf": "10"})
    assert looks(tercel.frames(path), [RIGHT_HALF]) == STILL
    assert len(looks(tercel.frames(path))) == 30


def test_a_new_size_or_connection_is_looked_at():
    sizes = [(640, 360)] * 10 + [(1, 1)] * 10 + [(900, 1)] * 10
    frames = [tercel.Frame(background(size), i, i / 10) for i, size in enumerate(sizes)]
    picture_of(frames[-1]).connection = 1
    assert looks(frames) == [0, 1, 2, 10, 11, 12, 20, 21, 22, 29]


@pytest.mark.parametrize("clip", ["dashcam_540p.mp4", "pets09_s2l1_576p.avi"])
def test_busy_clips_lose_no_frame(corpus, clip):
    assert len(looks(tercel.frames(corpus / "video" / clip, max_frames=200))) == 200
