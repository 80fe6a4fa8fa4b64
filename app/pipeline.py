"""The one way from a source's frames to results and files.

Decoding and detection run ahead on all threads. What needs frames in their order, which is
drawing and writing, happens in the caller's thread just before each result is handed over.
"""

import atexit
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2

from tercel.app.interrupts import uninterrupted
from tercel.app.stages import StageTimes
from tercel.app.summary import Summary
from tercel.app.workers import Workers
from tercel.inference.cores import available_cores
from tercel.inference.errors import UsageError
from tercel.postprocess.detections import Detections
from tercel.postprocess.font import load_font
from tercel.postprocess.overlay import draw
from tercel.postprocess.writers.outputs import Outputs, check_outputs, writer_for
from tercel.postprocess.writers.video import VideoWriter
from tercel.preprocess.capture import Selection, open_source
from tercel.preprocess.frame import Frame

PathLike = str | os.PathLike[str]
Detect = Callable[[Frame], Detections]


@dataclass(frozen=True, slots=True)
class Result:
    frame: Frame
    detections: Detections


def detect(
    source: PathLike,
    model: PathLike | None = None,
    *,
    output: PathLike | Sequence[PathLike] = (),
    fps: float | None = None,
    max_frames: int | None = None,
    font: PathLike | None = None,
    threads: int | None = None,
    **detector_options: Any,
) -> Generator[Result, None, None]:
    """A `Result`, with its `frame` and `detections`, for each analysed frame of `source`.

    The keywords mirror the options of `tercel detect`; those not named here go to `Detector`.
    Files in `output` are written as the results are taken, and are finished when the loop ends.

    Raises:
        TercelError: at once, if the source, the model or an output is unusable.
    """
    make_detector = detector_maker(model, detector_options)
    also_read = [model, detector_options.get("labels")]
    selection = Selection(fps, max_frames)
    return Pipeline(source, make_detector, output, selection, font, threads, also_read).results()


def detector_maker(model: PathLike | None, options: dict[str, Any]) -> Callable[[int], Detect]:
    def make(threads: int) -> Detect:
        from tercel.app.detector import Detector

        return Detector(model, threads=threads, **options)

    return make


class Pipeline:
    """Everything that can be refused is refused here, the cheapest first, before a file changes.

    Args:
        make_detector: Given the threads that one frame may use, returns what detects.
        also_read: Further files that no output may overwrite.
        name: What records and messages call the source, if not its path.
    """

    def __init__(
        self,
        source: PathLike,
        make_detector: Callable[[int], Detect],
        output: PathLike | Sequence[PathLike] = (),
        selection: Selection = Selection(),  # noqa: B008 (it is frozen)
        font: PathLike | None = None,
        threads: int | None = None,
        also_read: Sequence[object] = (),
        times: StageTimes | None = None,
        name: str | None = None,
    ) -> None:
        paths = [Path(p) for p in ([output] if isinstance(output, str | os.PathLike) else output)]
        writers = [writer_for(path) for path in paths]
        if font is not None and not any(writer.needs_picture for writer in writers):
            raise UsageError("A font is given but nothing is drawn; add a video or picture output.")
        if threads is not None and not (isinstance(threads, int) and threads > 0):
            raise UsageError(f"threads is {threads!r}; give a whole number above 0.")
        cores = available_cores()
        self.threads = min(threads or cores, cores)
        # A codec's own threads run beside ours, so it gets some only if every core is allowed.
        # On two cores a single decoding thread keeps up, and is cheaper.
        codec_threads = self.threads if self.threads == cores else 1

        with ExitStack() as on_failure:
            self.source = open_source(
                source,
                name=name,
                sound=VideoWriter in writers,
                threads=codec_threads if codec_threads > 2 else 1,
            )
            on_failure.callback(self.source.close)
            others = [p for p in (font, *also_read) if isinstance(p, str | os.PathLike)]
            check_outputs(paths, [*self.source.files, *others])
            self._outputs = Outputs(paths, self.source, selection, codec_threads)
            if font is not None:
                load_font(font)
            one_frame = self.source.is_still or selection.max_frames == 1
            self._detect = make_detector(self.threads if one_frame else 1)
            on_failure.pop_all()

        self.expected_frames = selection.expected_frames(self.source)
        self.summary = Summary()
        self._font = font
        self._max_frames = selection.max_frames
        self._draw, self._write = draw, self._outputs.write
        self._convert: Callable[[Frame], object] = lambda frame: frame.image
        frames = selection.apply(self.source)
        if times is not None:
            frames = times.timed_items("decode", frames)
            if hasattr(self._detect, "_time_stages"):
                self._detect._time_stages(times.timed)
            self._detect = times.timed("boxes", self._detect)
            self._convert = times.timed("draw", self._convert)
            self._draw = times.timed("draw", self._draw)
            if paths:
                self._write = times.timed("write", self._write)
        workers = 1 if one_frame else self.threads
        self._workers = Workers(frames, self._analyse, workers, self.source.may_stall)
        self._cleanup = ExitStack()
        self._source_ended = self._closed = False

    def results(self) -> Generator[Result, None, None]:
        with self:
            # A loop that is abandoned must still leave finished files, and no thread at work.
            atexit.register(self.close)
            self._cleanup.callback(atexit.unregister, self.close)
            self._cleanup.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            for result in self._workers:
                picture = None
                if self._outputs.need_picture:
                    picture = self._draw(result.frame.image, result.detections, font=self._font)
                with uninterrupted:
                    self._write(result.frame, result.detections, picture)
                    self.summary.add(result.frame, result.detections)
                yield result
            self._source_ended = self.summary.frames != self._max_frames

    def close(self) -> None:
        with uninterrupted, self._cleanup:
            if self._closed:
                return
            self._closed = True
            with self.source:
                self.source.interrupt()
                self._workers.stop()
                self._outputs.close(self._source_ended)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _analyse(self, frame: Frame) -> Result:
        detections = self._detect(frame)
        if self._outputs.need_picture:
            self._convert(frame)  # here rather than in the one thread that draws
        return Result(frame, detections)
