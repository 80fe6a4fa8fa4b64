"""The whole pipeline, tried on a clip of a moving red square and a model that finds red."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np

import tercel
from tercel.app.tools.doctor.finding import Finding
from tercel.app.tools.doctor.red_detector import CELL, SIDE, red_detector
from tercel.common.errors import UsageError
from tercel.inference.kernels.simd import usable_isas

# The clip is twice the model's size, so that boxes must be mapped back. The square covers whole
# cells, and moves by one in each frame.
_CLIP_SIDE, _STEP = 2 * SIDE, 2 * CELL
_SQUARES = [[_STEP * n, _STEP, _STEP * (n + 3), _STEP * 4] for n in range(4)]
_REMEDY = "Install Tercel again, in a new virtual environment, so that pip picks fitting libraries."


def run_trial() -> Finding:
    try:
        isa = usable_isas()[0]
    except UsageError:
        return Finding("skipped", "It needs an instruction set that this CPU has.")
    # An empty cache makes the trial compile, and leaves the user's cache as it was.
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, TERCEL_CACHE_DIR=name):
        try:
            boxes, written = _detect_in(Path(name))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}".rstrip(".")
            return Finding("fault", f"Detecting in a tiny clip ends in {problem}.", _REMEDY)
    if boxes != [[square] for square in _SQUARES]:
        return Finding("fault", "The square in a tiny clip is found where it is not.", _REMEDY)
    if written != len(_SQUARES):
        return Finding("fault", f"A video of {len(_SQUARES)} frames has {written}.", _REMEDY)
    return Finding("ok", f"a tiny clip was decoded, searched with {isa.name}, drawn on and written")


def _detect_in(folder: Path) -> tuple[list[list[list[float]]], int]:
    """The boxes in each frame, and how many frames the written video has."""
    clip, model, video = folder / "square.mp4", folder / "red.tflite", folder / "found.mp4"
    _write_clip(clip)
    model.write_bytes(red_detector())
    results = tercel.detect(clip, model, output=[video, folder / "found.jsonl"], backend="native")
    boxes = [result.detections.boxes.round().tolist() for result in results]
    return boxes, sum(1 for _ in tercel.frames(video))


def _write_clip(path: Path) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 10, width=_CLIP_SIDE, height=_CLIP_SIDE)
        for left, top, right, bottom in _SQUARES:
            picture = np.zeros((_CLIP_SIDE, _CLIP_SIDE, 3), np.uint8)
            picture[top:bottom, left:right, 0] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
