"""A script: runs a detector on random frames with random options. Prints the sizes that ran."""

import json
import logging
import sys

import av
import numpy as np

import tercel

PIXEL_FORMATS = ("bgr24", "yuv420p", "yuvj422p", "yuv444p", "nv12", "gray", "yuv420p10le")


def random_frame(rng, shape=None):
    width, height = shape or (2 * int(2 ** rng.uniform(4, 9)) for _ in range(2))
    pixels = av.VideoFrame.from_ndarray(rng.integers(0, 256, (height, width, 3), np.uint8), "bgr24")
    aspect = 1 if shape else rng.choice([1, 1, 0.5, 4 / 3])
    return tercel.Frame(pixels.reformat(format=rng.choice(PIXEL_FORMATS)), pixel_aspect=aspect)


def main(model, named_size):
    logging.basicConfig(level=logging.INFO)
    logging.getLogger("tercel.app.detection.guesses").disabled = True
    rng, sizes = np.random.default_rng(0), set()
    for options, shapes in [
        ({}, [None] * 12),
        ({"tiles": True}, [None] * 4),
        ({"input_size": int(named_size)}, [None] * 6),
        ({"input_size": 512}, [(1280, 720), (640, 480)]),
        ({"as_exported": True}, [None]),
    ]:
        # At a score of 0 every deferred branch runs.
        detector = tercel.Detector(model, score=0, threads=int(rng.integers(1, 5)), **options)
        for shape in shapes:
            assert len(detector(random_frame(rng, shape)))
            sizes.update(detector._finder.model._engines)
    print(json.dumps(sorted(sizes)))


if __name__ == "__main__":
    main(*sys.argv[1:])
