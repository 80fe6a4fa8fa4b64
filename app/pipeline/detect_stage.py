"""The work that can run ahead of the results: choosing frames, gating them, and detecting."""

from collections.abc import Callable, Iterator

import numpy as np

from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.ordered_pool import OrderedPool
from tercel.app.timing import StageTimes, untimed
from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.source import Source

Detect = Callable[[Frame], Detections]


class DetectStage:
    """Gives, in order, each frame, its detections, and whether it is known to be the last.

    The detections are None where the motion gate spared the network. The gate is part of reading,
    which is done in order and knows no results, so it decides alike on any number of threads.
    """

    def __init__(
        self,
        source: Source,
        make_detector: Callable[[int, float], Detect],
        options: PipelineOptions,
        threads: int,
        needs_image: bool,
        times: StageTimes | None,
    ) -> None:
        is_live = source.is_live
        one_at_a_time = is_live or source.is_still or options.max_frames == 1
        detect = make_detector(threads if one_at_a_time else 1, options.detector_score)
        if options.scene and hasattr(detect, "labels"):
            options.scene.check_classes(detect.labels, getattr(detect, "_classes", None))

        timed = times.timed if times else untimed
        if times and hasattr(detect, "_time_stages"):
            detect._time_stages(timed)
        self._detect = timed("boxes", detect)
        self._convert = timed("draw", lambda frame: frame.image) if needs_image else None
        self._score = np.float32(options.detector_score)
        self._max_frames = options.max_frames
        # The exits at the end of a video belong in its last record. A camera cannot wait for that.
        self._looks_ahead = bool(options.scene and options.scene.zones) and not is_live

        frames = options.selection.apply(source)
        if times:
            frames = times.timed_items("wait" if is_live else "decode", frames)
        needs_look = timed("motion", _motion_gate(options)) if options.motion else lambda _: True
        gated = ((frame, needs_look(frame)) for frame in frames)
        self._workers = OrderedPool(
            gated, self._analyse, 1 if one_at_a_time else threads, source.may_stall
        )

    def __iter__(self) -> Iterator[tuple[Frame, Detections | None, bool]]:
        if not self._looks_ahead:
            for number, analysed in enumerate(self._workers, 1):
                yield *analysed, number == self._max_frames
            return
        held = next(self._workers, None)
        while held is not None:
            try:
                following = next(self._workers, None)
            except Exception:
                yield *held, True
                raise
            yield *held, following is None
            held = following

    def stop(self) -> None:
        self._workers.stop()

    def _analyse(self, gated: tuple[Frame, bool]) -> tuple[Frame, Detections | None]:
        frame, needs_look = gated
        found = self._detect(frame) if needs_look else None
        if found and found.scores.min() < self._score:  # a shared detector may keep weaker ones
            found = found[found.scores >= self._score]
        if self._convert:
            self._convert(frame)  # here rather than in the one thread that draws
        return frame, found


def _motion_gate(options: PipelineOptions) -> Callable[[Frame], bool]:
    from tercel.preprocess.motion import MotionGate

    # Where only some classes are ignored, the movement of the others still matters.
    areas = options.scene.ignore if options.scene else ()
    return MotionGate([area.points for area in areas if not area.classes]).needs_look
