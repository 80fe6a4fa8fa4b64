"""Picks the pictures to calibrate on, and others to check on, from videos, photos and folders."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import av
import cv2
import numpy as np

from tercel.common.errors import UsageError
from tercel.common.text import counted, printable
from tercel.common.types import Array
from tercel.preprocess.frame import Frame, picture_of
from tercel.preprocess.sources.address import public
from tercel.preprocess.sources.capture import is_path
from tercel.preprocess.sources.ffmpeg import container as header
from tercel.preprocess.sources.ffmpeg.pictures import FrameMaker, decoder_of
from tercel.preprocess.sources.files.media_file import MediaFile
from tercel.preprocess.sources.source import SourceError

logger = logging.getLogger(__name__)

MOST_PICTURES = 96
ENOUGH_PICTURES = 20
MOST_DECODED = 3000  # frames, of all videos together; longer ones are sampled at key frames
_MOST_BYTES = 200 << 20  # of pictures
_ENOUGH_VIEWS = 5
_OTHER_VIEW = 10  # levels of 255, on average over a thumbnail

_Item = TypeVar("_Item")


class Footage(NamedTuple):
    """BGR pictures with the network's long side. None to check on was among those to measure."""

    to_measure: list[Array]
    to_check: list[Array]


def read_footage(sources: Sequence[str], long_side: int, advance: Callable[[], None]) -> Footage:
    """A quarter is kept for the check: every fourth photo, and the end of each video."""
    paths = dict.fromkeys(path for source in sources for path in _files_of(source))
    photos = [path for path in paths if path.suffix.lower() in header.PHOTO_SUFFIXES]
    videos = [path for path in paths if path.suffix.lower() not in header.PHOTO_SUFFIXES]
    most = min(max(_MOST_BYTES // (3 * long_side**2), 4), MOST_PICTURES)
    photos = _evenly(photos, most // 2 if videos else most)
    videos = _evenly(videos, most - len(photos))

    def shrunk(frame: Frame) -> Array:
        width, height = frame.width * frame.pixel_aspect, frame.height
        across, down = (max(round(n * long_side / max(width, height)), 1) for n in (width, height))
        advance()
        return picture_of(frame).scaled((across, down))

    footage, singles = Footage([], []), []
    for path in photos + videos:
        count = (most - len(photos)) // len(videos) if path in videos else 1
        try:
            pictures = _sample(path, count, shrunk, MOST_DECODED // max(len(videos), 1))
        except SourceError as error:
            if path in map(Path, sources):
                raise
            logger.warning("Skipping a file. %s", error)
            continue
        if len(pictures) < 4:
            singles += pictures
        else:
            footage.to_measure.extend(pictures[: -(len(pictures) // 4)])
            footage.to_check.extend(pictures[-(len(pictures) // 4) :])
    for number, picture in enumerate(singles):
        (footage.to_check if number % 4 == 1 else footage.to_measure).append(picture)
    if not footage.to_measure:
        raise SourceError("None of the files for --calibrate can be read; give videos or photos.")
    return footage


def _files_of(source: str) -> list[Path]:
    if not is_path(source):
        raise UsageError(
            f"--calibrate takes files and folders, and {printable(public(source))} is a camera or a"
            " stream; record some of it first, as `ffmpeg -i SOURCE -t 600 -c copy clip.mkv` does."
        )
    if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return [Path(source)]
    suffixes, files = header.PHOTO_SUFFIXES | header.VIDEO_SUFFIXES, []
    for folder, folders, names in os.walk(source):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        files += [path for path in paths if path.suffix.lower() in suffixes and path.is_file()]
    if not files:
        raise SourceError(f"The folder {printable(source)} holds no photos or videos; check it.")
    return files


def _evenly(items: list[_Item], most: int) -> list[_Item]:
    return items if len(items) <= most else [items[i * len(items) // most] for i in range(most)]


def _sample(
    path: Path, count: int, shrunk: Callable[[Frame], Array], most_decoded: int
) -> list[Array]:
    """At most `count` pictures, from all over a file."""
    with MediaFile(path, printable(path)) as media:
        expected = media.expected_frames or 0
        if expected > most_decoded:
            pictures = list(map(shrunk, _key_frames(path, count)))
            if len(pictures) >= min(count, ENOUGH_PICTURES):
                return pictures
        stride = max(min(expected, most_decoded) // count, 1)
        return _evenly(_spaced(islice(media, most_decoded), stride, count, shrunk), count)


def _spaced(
    frames: Iterable[Frame], stride: int, count: int, shrunk: Callable[[Frame], Array]
) -> list[Array]:
    """Every `stride`-th frame. The stride doubles while the video goes on longer than expected."""
    pictures: list[Array] = []
    for number, frame in enumerate(frames):
        if number % stride == 0:
            pictures.append(shrunk(frame))
            if len(pictures) >= count * 3 // 2 + 1:
                pictures, stride = pictures[::2], 2 * stride
    return pictures


def _key_frames(path: Path, count: int) -> Iterator[Frame]:
    """Those nearest to `count` evenly spaced times, for as long as the file can be sought in."""
    with ExitStack() as resources, suppress(av.FFmpegError, OSError):
        container, _ = header.open_container(path, printable(path), resources)
        stream = header.picture_stream(container, printable(path))
        decoder_of(stream, 1, may_hold_back=False)
        make_frame, seen = FrameMaker(stream, printable(path), quiet=True), set()
        start, duration = container.start_time or 0, container.duration or 0
        for number in range(count if duration else 0):
            container.seek(start + duration * number // count)
            picture = next(container.decode(stream), None)
            if picture is not None and picture.pts not in seen:
                seen.add(picture.pts)
                yield make_frame(picture)


def shortcoming(footage: Footage) -> str | None:
    """A warning, if the footage is too little or too alike."""
    pictures = footage.to_measure + footage.to_check
    remedy = (
        "so the int8 model may be less accurate in other scenes or other light; add videos or"
        " photos of those with --calibrate."
    )
    if len(pictures) < ENOUGH_PICTURES:
        given = counted(len(pictures), "picture")
        return f"The footage is too little ({given}, where {ENOUGH_PICTURES} are wanted), {remedy}"
    views: list[Array] = []
    for picture in pictures:
        thumbnail = cv2.resize(picture, (16, 16), interpolation=cv2.INTER_AREA).astype(np.int16)
        if all(np.abs(thumbnail - view).mean() > _OTHER_VIEW for view in views):
            views.append(thumbnail)
    if len(views) < _ENOUGH_VIEWS:
        shown = counted(len(views), "distinct view")
        return f"The footage is too alike ({shown} in {len(pictures)} pictures), {remedy}"
    return None
