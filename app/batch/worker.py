"""One file's work, the same in a local process and on a cluster."""

import errno
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from tercel.app.batch.findings import Findings, Observer
from tercel.app.batch.inputs import Input
from tercel.app.batch.layout import DRAWN
from tercel.app.batch.replay import Replay, write_csv
from tercel.app.batch.settings import Settings
from tercel.app.batch.state import KEPT
from tercel.app.detection.loaded_model import LoadedModel
from tercel.app.options.pipeline import PipelineOptions
from tercel.app.pipeline.pipeline import Pipeline
from tercel.app.timing import StageTimes
from tercel.common.atomic import flush_to_disk
from tercel.common.errors import TercelError
from tercel.common.text import printable
from tercel.postprocess.detections import Detections
from tercel.postprocess.writers.writer import UNFINISHED, writing_to
from tercel.preprocess.frame import Frame

_NO_FILE_COULD_SUCCEED = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Task:
    """Make `extensions` for an input, from `saved` records if there are any, or by detecting."""

    item: Input
    extensions: tuple[str, ...]
    saved: Path | None
    draft: Path
    attempt: int = 1

    @property
    def drafts(self) -> dict[str, Path]:
        """Named so that a search of the folder for `*.jsonl` finds no half-written file."""
        return {
            e: self.draft.with_suffix(f".{'jsonl' if e == KEPT else e}{UNFINISHED}")
            for e in self.extensions
        }


@dataclass(frozen=True)
class Done:
    findings: Findings | None  # None where the records were saved ones
    stage_seconds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed:
    message: str
    stops_job: bool = False

    @staticmethod
    def because(error: Exception) -> "Failed":
        if not isinstance(error, TercelError):
            return Failed(printable(f"Unexpected {type(error).__name__}: {error}"))
        code = getattr(error.__cause__, "errno", None)
        return Failed(printable(str(error)), code in _NO_FILE_COULD_SUCCEED)


@dataclass(frozen=True)
class Lost:
    """The worker died."""

    how: str


Outcome = Done | Failed | Lost


class Worker:
    """Loads the model once, when a file first needs it, and tells the user nothing itself."""

    def __init__(self, settings: Settings, threads: int = 1) -> None:
        self._settings, self._threads = settings, threads
        self._position: Callable[[], int] | None = None

    def position(self) -> int | None:
        """For any thread: a number that grows with each frame, or None while no input is open."""
        position = self._position
        return position() if position else None

    def __call__(self, task: Task, tell: Callable[[float], None] = lambda share: None) -> Outcome:
        """`tell` is given the share of the file that is done, after each frame."""
        try:
            if not task.draft.parent.is_dir():
                raise TercelError(
                    f"A worker cannot see {printable(task.draft.parent)}; keep the output folder"
                    " on storage that every machine has at the same path."
                )
            with _collecting_warnings():  # the parent has given those about the model
                model = self._model if task.saved is None else None
        except TercelError as error:
            return Failed(printable(str(error)), stops_job=True)
        try:
            with _collecting_warnings() as warnings:
                done = self._detect(task, model, tell) if model else self._remake(task, tell)
            for extension, draft in task.drafts.items():
                with writing_to(Path(task.item.output(extension))):
                    flush_to_disk(draft)
        except Exception as error:
            return Failed.because(error)
        if done.findings is not None:
            done.findings.warnings = warnings
        return done

    @cached_property
    def _model(self) -> LoadedModel:
        model = LoadedModel(self._settings.options)
        if model.labels != self._settings.labels:
            raise TercelError("The labels changed while the job was starting; run it again.")
        return model

    def _detect(self, task: Task, model: LoadedModel, tell: Callable[[float], None]) -> Done:
        observer = Observer()
        times = StageTimes() if self._settings.profile else None
        options = replace(self._options(task.item, task.drafts), threads=self._threads)
        drafts = list(task.drafts.values())
        with self._reading(task.item, options, drafts, model=model, times=times) as pipeline:
            for result in pipeline.results():
                observer.add(result.frame, result.detections)
                tell(_share_done(pipeline))
        stage = pipeline.track_stage
        totals = stage.totals() if stage else {"lines": {}, "zones": {}}
        return Done(observer.findings(pipeline.summary, totals), times.seconds if times else {})

    def _remake(self, task: Task, tell: Callable[[float], None]) -> Done:
        assert task.saved is not None
        for extension, draft in task.drafts.items():
            if extension in DRAWN:
                self._redraw(task.item, task.saved, extension, draft, tell)
                continue
            with writing_to(Path(task.item.output(extension))):
                (write_csv if extension == "csv" else shutil.copyfile)(task.saved, draft)
        return Done(None)

    def _redraw(
        self, item: Input, saved: Path, extension: str, draft: Path, tell: Callable[[float], None]
    ) -> None:
        options = replace(self._options(item, [extension]), motion=False, threads=1)
        with saved.open("rb") as records:
            replay = Replay(records, item.source, options)
            with self._reading(
                item, options, draft, model=_find_nothing, track_stage=replay
            ) as run:
                for _ in run.results():
                    tell(_share_done(run))

    @contextmanager
    def _reading(self, item: Input, *arguments: Any, **keywords: Any) -> Iterator[Pipeline]:
        self._position = lambda: 0  # opening can hang too
        try:
            with Pipeline(item.path, *arguments, name=item.source, **keywords) as pipeline:
                # Both count, since --fps passes over frames, and results go on after the last read.
                self._position = lambda: pipeline.source.frames_given + pipeline.summary.frames
                yield pipeline
        finally:
            self._position = None

    def _options(self, item: Input, extensions: Iterable[str]) -> PipelineOptions:
        options = self._settings.options
        if set(extensions).isdisjoint(DRAWN):
            options = replace(options, font=None)
        return options.for_photos() if item.is_photo else options


def _find_nothing(frame: Frame) -> Detections:
    return Detections()


def _share_done(pipeline: Pipeline) -> float:
    expected = pipeline.expected_frames
    return min(1.0, pipeline.summary.frames / expected) if expected else 0.0


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Yields a list that holds, afterwards, what was logged as a warning."""
    logger, handler = logging.getLogger("tercel"), BufferingHandler(capacity=1 << 30)
    handler.setLevel(logging.WARNING)
    messages: list[str] = []
    before, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        logger.propagate = before
        messages += [printable(record.getMessage()) for record in handler.buffer[:_MOST_WARNINGS]]
