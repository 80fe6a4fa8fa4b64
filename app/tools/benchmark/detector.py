"""The time of a whole detector call: scaling a frame, the network as it is cut, and its boxes."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from tercel.app.detection.finder import Finder
from tercel.app.options.detector import DetectorOptions
from tercel.app.pipeline.opencv_threads import single_threaded_opencv
from tercel.app.timing import STAGES, StageTimes
from tercel.app.tools.benchmark import timing
from tercel.common.errors import UsageError
from tercel.common.types import Size
from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.capture import frames
from tercel.preprocess.sources.ffmpeg import container


def time_detector(
    options: DetectorOptions, size: Size, runs: int, picture: Path | None, profile: bool
) -> dict[str, Any]:
    """On noise, or on the photo or first frame of `picture`, stretched to `size`."""
    pixels = _video_frame(size, picture)
    finder = Finder.load(options, options)
    plans = finder.model.engine(finder.model.variants.size_for(*size)).plans
    shapes = dict(zip(plans.graph.inputs, plans.default_shapes, strict=True))
    with single_threaded_opencv():
        report = timing.describe(plans, runs, shapes)
        report |= {"frame": list(size), "detections": len(finder(Frame(pixels)))}
        # A new `Frame` for each call, since one keeps what it has converted.
        report |= timing.race({"tercel": lambda: finder(Frame(pixels))}, runs, plans.threads)
        if profile:
            report["layers"] = timing.profile_layers(
                plans, timing.sample_inputs(plans.graph, shapes), runs
            )
            report["stages"] = _stages(finder, options, pixels, runs)
    return report


def _video_frame(size: Size, picture: Path | None) -> av.VideoFrame:
    """In YUV 4:2:0, as a video decoder gives it."""
    width, height = size
    if width * height > container.MAX_PIXELS:
        raise UsageError(container.too_large("--frame"))
    if picture is None:
        image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    else:
        (frame,) = frames(picture.absolute(), max_frames=1)
        image = np.asarray(cv2.resize(frame.image, size), np.uint8)
    return av.VideoFrame.from_ndarray(image, format="bgr24").reformat(format="yuv420p")


def _stages(
    finder: Finder, options: DetectorOptions, pixels: av.VideoFrame, runs: int
) -> dict[str, float]:
    """The median milliseconds that a call spends in each."""
    times, samples = StageTimes(), defaultdict(list)
    call = times.timed("boxes", Finder(finder.model, options, times.timed))
    for _ in range(runs):
        times.seconds.clear()
        call(Frame(pixels))
        for stage, seconds in times.seconds.items():
            samples[stage].append(seconds)
    return {stage: 1e3 * float(np.median(samples[stage])) for stage in STAGES if stage in samples}
