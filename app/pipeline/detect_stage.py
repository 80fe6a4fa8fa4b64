"""The work that can run ahead of the results: choosing frames, gating them, and detecting."""

from collections.abc import Callable, Iterator

from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.ordered_pool import OrderedPool
from tercel.app.timing import StageTimes, untimed
from tercel.postprocess.detections import Detections
from tercel.preprocess.frame import Frame
from tercel.preprocess.sources.selection import chosen_frames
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
        detect: Detect,
        options: PipelineOptions,
        threads: int,
        needs_image: bool,
        times: StageTimes | None,
    ) -> None:
        is_live = source.is_live
        timed = times.timed if times else untimed
        self._detect = timed("boxes", detect)
        self._convert = timed("draw", lambda frame: frame.image) if needs_image else None
        self._max_frames = options.max_frames
        # The exits at the end of a video belong in its last record. A camera cannot wait for that.
        self._looks_ahead = bool(options.scene and options.scene.zones) and not is_live

        frames = chosen_frames(source, options)
        if times:
            frames = times.timed_items("wait" if is_live else "decode", frames)
        needs_look = timed("motion", _motion_gate(options)) if options.motion else lambda _: True
        gated = ((frame, needs_look(frame)) for frame in frames)
        self._pool = OrderedPool(gated, self._analyse, threads, source.may_stall)

    def __iter__(self) -> Iterator[tuple[Frame, Detections | None, bool]]:
        if not self._looks_ahead:
            for number, analysed in enumerate(self._pool, 1):
                yield *analysed, number == self._max_frames
            return
        held = next(self._pool, None)
        while held is not None:
            try:
                following = next(self._pool, None)
            except Exception:
                yield *held, True
                raise
            yield *held, following is None
            held = following

    def stop(self) -> None:
        self._pool.stop()

    def _analyse(self, gated: tuple[Frame, bool]) -> tuple[Frame, Detections | None]:
        frame, needs_look = gated
        found = self._detect(frame) if needs_look else None
        if self._convert:
            self._convert(frame)  # here rather than in the one thread that draws
        return frame, found


def _motion_gate(options: PipelineOptions) -> Callable[[Frame], bool]:
    from tercel.preprocess.motion import MotionGate

    # Where only some classes are ignored, the movement of the others still matters.
    areas = options.scene.ignore if options.scene else ()
    return MotionGate([area.points for area in areas if not area.classes]).needs_look
