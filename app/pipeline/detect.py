"""`tercel.detect`, and the pipeline that a user's options call for."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.detect_stage import Detect
from tercel.app.pipeline.pipeline import PathLike, Pipeline
from tercel.app.timing import StageTimes
from tercel.postprocess.result import Result


def detect(
    source: PathLike | int,
    model: PathLike | None = None,
    *,
    output: PathLike | Sequence[PathLike] = (),
    fps: float | None = None,
    max_frames: int | None = None,
    track: bool = False,
    scene: PathLike | Mapping[str, Any] | None = None,
    motion: bool = False,
    show: bool = False,
    camera_size: str | tuple[int, int] | None = None,
    camera_fps: float | None = None,
    camera_mode: str | tuple[int, int] | None = None,
    rotate: int | None = None,
    source_fps: float | None = None,
    timeout: float | None = None,
    verify_tls: bool = False,
    font: PathLike | None = None,
    threads: int | None = None,
    **detector_options: Any,
) -> Generator[Result, None, None]:
    """A `Result`, with its `frame`, `detections` and `events`, for each analysed frame of `source`.

    The keywords mirror the options of `tercel detect`; those not named here go to `Detector`.
    `scene` is a file, or a mapping of the same form. Files in `output` are written as the results
    are taken, and are finished when the loop ends.

    Raises:
        TercelError: at once, if the source, the model, the scene or an output is unusable.
    """
    options: dict[str, Any] = {"fps": fps, "max_frames": max_frames, "threads": threads}
    options.update(track=track, scene=scene, motion=motion, show=show, font=font)
    options.update(camera_size=camera_size, camera_fps=camera_fps, camera_mode=camera_mode)
    options.update(rotate=rotate, source_fps=source_fps, timeout=timeout, verify_tls=verify_tls)

    def run() -> Generator[Any, None, None]:
        with open_pipeline(source, model, output, options | detector_options) as pipeline:
            yield None
            yield from pipeline.results()

    results = run()
    next(results)  # from here on, dropping it releases the camera
    return results


def open_pipeline(
    source: PathLike | int,
    model: PathLike | None,
    output: PathLike | Sequence[PathLike],
    keywords: Mapping[str, Any],
    times: StageTimes | None = None,
) -> Pipeline:
    """From a user's options, those of the pipeline and of the detector together."""
    ours = {field.name for field in fields(PipelineOptions)} - {"watch", "appear"}
    options = PipelineOptions.as_given({k: v for k, v in keywords.items() if k in ours})

    def make_detector(threads: int, score: float) -> Detect:
        from tercel.app.detection.detector import Detector

        theirs = {k: v for k, v in keywords.items() if k not in ours}
        return Detector(model, threads=threads, score=score, **theirs)

    also_read = [model, keywords.get("labels"), keywords.get("scene")]
    return Pipeline(source, make_detector, options, output, also_read=also_read, times=times)
