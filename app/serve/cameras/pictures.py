"""A camera's newest picture as a JPEG, made only when someone asks for it."""

import threading
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from tercel.common.types import Array
from tercel.postprocess.detections import moved
from tercel.postprocess.result import Result
from tercel.preprocess.frame import Frame
from tercel.preprocess.tensor.feed import Placement

_LONG_SIDES = (640, 1280)  # the least and the most
_QUALITY = 80


def for_viewing(result: Result) -> Result:
    """At a size that suits a screen, and with square pixels.

    Scaling before drawing keeps text sharp on a small frame, and spares work on a large one.
    """
    frame, (least, most) = result.frame, _LONG_SIDES
    shown = np.array([frame.width * frame.pixel_aspect, frame.height], float)
    shown *= min(max(shown.max(), least), most) / shown.max()
    width, height = (max(1, round(side)) for side in shown.tolist())
    if (width, height) == (frame.width, frame.height):
        return result
    method = cv2.INTER_AREA if width < frame.width else cv2.INTER_CUBIC
    picture = cv2.resize(frame.image, (width, height), interpolation=method)

    to_view = Placement((0, 0, width, height), (0, 0, frame.width, frame.height)).to_frame
    return replace(result, frame=Frame(picture), detections=moved(result.detections, to_view))


def as_jpeg(picture: Array) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


class View:
    """One analysed frame. Viewers and snapshots share a single encoding of it."""

    def __init__(self, number: int, encode: Callable[[bool], bytes]) -> None:
        self.number, self._encode = number, encode
        self._made: dict[bool, bytes] = {}
        self._lock = threading.Lock()

    def jpeg(self, annotated: bool = True) -> bytes:
        with self._lock:
            if annotated not in self._made:
                self._made[annotated] = self._encode(annotated)
            return self._made[annotated]
