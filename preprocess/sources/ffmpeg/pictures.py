"""From a video stream to frames: what files and live sources do alike."""

import logging
import re
from datetime import datetime

import av
import numpy as np

from tercel.common.types import Array
from tercel.preprocess.frame import Frame
from tercel.preprocess.pixels.orientation import UPRIGHT, Orientation
from tercel.preprocess.sources.ffmpeg.container import pixel_limit
from tercel.preprocess.sources.ffmpeg.pyav_quirks import display_matrix

log = logging.getLogger(__name__)

_HDR_TRANSFERS = {16, 18}  # PQ and HLG
# The pixel formats in which sensors' raw counts are kept.
_DEEP_FORMATS = re.compile(r"(gray(10|12|14|16)|rgb48)[bl]e")
_NARROW_SHARE = 1 / 8  # of a format's range: 32 of the 256 levels that a model is given
_STUCK_PERCENT = 0.1  # of a sensor's pixels, which may be stuck at either end


def decoder_of(stream: av.VideoStream, threads: int, may_hold_back: bool) -> av.VideoCodecContext:
    """`may_hold_back` allows a thread for each frame, whose delay would make a live source lag."""
    decoder = stream.codec_context
    decoder.options = pixel_limit()
    decoder.thread_count = threads
    decoder.thread_type = "AUTO" if may_hold_back else "SLICE"
    return decoder


class FrameMaker:
    """Wraps pictures as frames. Keeps the rotation and pixel aspect, which not all state."""

    def __init__(
        self, stream: av.VideoStream, name: str, quiet: bool = False, told: set[str] | None = None
    ) -> None:
        """`told` holds the warnings given so far. A folder's photos share it, to warn only once."""
        self._decoder, self._name = stream.codec_context, name
        self._pixel_aspect = float(stream.sample_aspect_ratio or 0)
        self._orientation = UPRIGHT
        self._size: tuple[int, int] | None = None
        self._quiet, self._told = quiet, set() if told is None else told
        self._has_seen_range = False

    def __call__(
        self,
        picture: av.VideoFrame,
        index: int = 0,
        time: float = 0.0,
        timestamp: datetime | None = None,
        duration: float = 0.0,
    ) -> Frame:
        size = (picture.width, picture.height)
        if not self._pixel_aspect or self._size not in (None, size):
            self._pixel_aspect = float(self._decoder.sample_aspect_ratio or 1)
        self._size = size
        if matrix := display_matrix(picture):
            self._orientation = Orientation.of_display_matrix(np.frombuffer(matrix, np.int32))
        if not self._quiet:
            self._warn_of_hdr(picture)
            self._warn_of_narrow_range(picture)
        return Frame(
            picture,
            index,
            time,
            timestamp,
            orientation=self._orientation,
            pixel_aspect=self._pixel_aspect,
            duration=duration,
        )

    def _warn_of_hdr(self, picture: av.VideoFrame) -> None:
        if picture.color_trc in _HDR_TRANSFERS and "hdr" not in self._told:
            self._told.add("hdr")
            log.warning(
                "%s is HDR, which Tercel does not tone-map: it will look washed out, and"
                " fewer objects may be found. Convert it to SDR for the best results.",
                self._name,
            )

    def _warn_of_narrow_range(self, picture: av.VideoFrame) -> None:
        """Judge by the first picture that is not blank, since a shutter may start closed."""
        if self._has_seen_range or "range" in self._told:
            return
        if not _DEEP_FORMATS.fullmatch(picture.format.name):
            return
        values, bits = picture.to_ndarray(), picture.format.components[0].bits
        self._has_seen_range = bool(values.min() < values.max())
        if self._has_seen_range and (used := _narrow_range(values, _NARROW_SHARE * 2**bits)):
            self._told.add("range")
            log.warning(
                "%s has %d-bit values from only %d to %d, as a thermal camera gives, so it will"
                " look nearly black or blank and little will be found. Stretch them to 8 bits"
                " first, as `ffmpeg -i IN -vf normalize OUT` does.",
                self._name,
                bits,
                *used,
            )


def _narrow_range(values: Array, span: float) -> tuple[int, int] | None:
    """The lowest and the highest value, stuck pixels aside, if nearly all lie within `span`."""
    low, high = np.percentile(values, [_STUCK_PERCENT, 100 - _STUCK_PERCENT])
    if high - low >= span:
        return None
    near = values[(values >= high - span) & (values <= low + span)]
    return (int(near.min()), int(near.max())) if near.size else None
