"""What a pipeline is asked to do, beyond finding objects."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from tercel.app.options.values import DEFAULT_SCORE, check_counts, check_fractions
from tercel.common.errors import UsageError
from tercel.preprocess.sources.capture import Selection
from tercel.preprocess.sources.options import SourceOptions

if TYPE_CHECKING:
    from tercel.postprocess.scene.shapes import Scene

WEAK_SCORE = 0.1  # the lowest at which a detection is worth having, to continue a track
_SLOWEST_TRACKING_FPS = 0.2


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    """The options of `tercel detect` under their own names, and two that `serve` sets.

    Attributes:
        watch: Wait for a camera that is not there yet, and loop a file in real time.
        appear: Track, and raise `appear` events unless the scene has lines or zones.
    """

    fps: float | None = None
    max_frames: int | None = None
    score: float | None = None
    track: bool = False
    scene: "Scene | None" = None
    motion: bool = False
    show: bool = False
    camera_size: str | tuple[int, int] | None = None
    camera_fps: float | None = None
    camera_mode: str | tuple[int, int] | None = None
    rotate: int | None = None
    source_fps: float | None = None
    timeout: float | None = None
    verify_tls: bool = False
    font: str | os.PathLike[str] | None = None
    threads: int | None = None
    watch: bool = False
    appear: bool = False

    @staticmethod
    def as_given(keywords: Mapping[str, Any]) -> "PipelineOptions":
        """From keywords in which the scene is still a path or a mapping."""
        scene = keywords.get("scene")
        if scene is None:
            return PipelineOptions(**keywords)
        from tercel.postprocess.scene.files import parse_scene, read_scene

        is_path = isinstance(scene, str | os.PathLike)
        scene = read_scene(scene) if is_path else parse_scene(scene, "scene")
        return PipelineOptions(**{**keywords, "scene": scene})

    def __post_init__(self) -> None:
        Selection(self.fps, self.max_frames)
        if not self.source.rotate:  # so that 0 and None are the same job to `batch`
            object.__setattr__(self, "rotate", None)
        check_fractions(score=self.score)
        check_counts(threads=self.threads)
        if self.tracks and self.fps is not None and self.fps < _SLOWEST_TRACKING_FPS:
            raise UsageError(
                f"fps is {self.fps}, too few frames to track anything; give"
                f" {_SLOWEST_TRACKING_FPS} or more, and 5 or more for good counts."
            )
        if self.tracks and self.source_fps is not None and self.source_fps < _SLOWEST_TRACKING_FPS:
            raise UsageError(
                f"source_fps is {self.source_fps}, and tracking needs {_SLOWEST_TRACKING_FPS}"
                " frames a second or more; detect without tracks, lines and zones."
            )

    @property
    def source(self) -> SourceOptions:
        return SourceOptions(**{f.name: getattr(self, f.name) for f in fields(SourceOptions)})

    @property
    def selection(self) -> Selection:
        return Selection(self.fps, self.max_frames)

    @property
    def tracks(self) -> bool:
        return bool(self.track or self.appear or (self.scene and self.scene.counts))

    @property
    def strong_score(self) -> float:
        return DEFAULT_SCORE if self.score is None else float(self.score)

    @property
    def detector_score(self) -> float:
        return min(self.strong_score, WEAK_SCORE) if self.tracks else self.strong_score

    @property
    def needs_video(self) -> str | None:
        """The flag, if any, that means nothing for a single picture."""
        if self.tracks:
            return "--track" if self.track else "--scene with lines or zones"
        if self.motion:
            return "--motion"
        if self.source_fps is not None:
            return "--source-fps"
        return None if self.fps is None else "--fps"

    def for_photos(self) -> "PipelineOptions":
        """Without all that needs a video."""
        scene = self.scene and replace(self.scene, lines=(), zones=())
        return replace(self, fps=None, source_fps=None, track=False, motion=False, scene=scene)
