"""Deciding whether a frame differs enough from the last analysed one to need the network.

Frames are compared as small luma pictures in which each cell is the mean of its pixels, which
averages noise away. The reference is the last frame that was analysed, not the previous one, so
however slowly something moves, its change adds up until it is noticed.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from tercel.common.types import Array
from tercel.preprocess.frame import Frame, picture_of

LOOK_AGAIN_SECONDS = 2.0
LINGER_SECONDS = 0.25  # after a change, so that tracks see their objects come to rest
CELLS_ACROSS = 160  # at least, along the longer side
LEAST_CHANGE = 10.0  # in levels of luma, out of 255
NOISE_FACTOR = 8.0  # times the median change; over 5 standard deviations of Gaussian noise
LEAST_CELLS = 2
SWAY = 0.75  # cells by which an edge may shift, as when a pole shakes or a person breathes
_LARGEST_NOISE = 40.0  # levels; where all of the picture changes more, the camera is moving
_LARGEST_DRIFT = 12.0  # levels; more than this is a light going on, which may show something new
_NEIGHBOURS = np.ones((3, 3), np.uint8)

Polygon = Sequence[tuple[float, float]]


class MotionGate:
    """Call `needs_look` on frames in order. `ignore` holds polygons in fractions of the frame."""

    def __init__(self, ignore: Sequence[Polygon] = ()) -> None:
        self._ignore = ignore
        self._watched: Array | None = None
        self._reference: Array | None = None
        self._view: tuple[int, ...] = ()
        self._looked = self._changed = -math.inf

    def needs_look(self, frame: Frame) -> bool:
        cells = _cells(frame)
        view = (frame.width, frame.height, *cells.shape, picture_of(frame).connection)
        if view != self._view:
            self._view, self._changed = view, frame.time
            self._watched = _watched(cells.shape, self._ignore) if self._ignore else None
        elif self._differs(cells):
            self._changed = frame.time
        elif (
            frame.time - self._changed > LINGER_SECONDS
            and self._looked > self._changed
            and frame.time - self._looked < LOOK_AGAIN_SECONDS
        ):
            return False
        self._reference, self._looked = cells, frame.time
        return True

    def _differs(self, cells: Array) -> bool:
        assert self._reference is not None
        reference = self._reference
        change = np.subtract(cells, reference, dtype=np.int16)
        watched = change.ravel() if self._watched is None else change[self._watched]
        if not watched.size:
            return False
        # Most of a picture is background, so medians give the drift in light, and the noise.
        sample = np.sort(watched[:: watched.size // 1000 | 1])
        drift = int(sample[len(sample) // 2])
        if abs(drift) > _LARGEST_DRIFT:
            return True
        noise = float(np.sort(np.abs(sample - drift))[len(sample) // 2])
        limit = min(max(LEAST_CHANGE, NOISE_FACTOR * noise), _LARGEST_NOISE)
        change -= drift
        if np.count_nonzero(np.abs(change) > limit) < LEAST_CELLS:
            return False

        # A slight shift turns a cell part of the way into one of its neighbours.
        rise = np.float32(SWAY) * (cv2.dilate(reference, _NEIGHBOURS) - reference)
        fall = np.float32(SWAY) * (reference - cv2.erode(reference, _NEIGHBOURS))
        changed = (change > limit + rise) | (change < -limit - fall)
        if self._watched is not None:
            changed &= self._watched
        return bool(np.count_nonzero(changed) >= LEAST_CELLS)


def _cells(frame: Frame) -> Array:
    """The upright luma, halved until it is small. Halving is OpenCV's fastest way to average."""
    luma, orientation = picture_of(frame).luma()
    while max(luma.shape) >= 2 * CELLS_ACROSS and min(luma.shape) >= 2:
        height, width = luma.shape[0] // 2, luma.shape[1] // 2
        even = luma[: 2 * height, : 2 * width]
        luma = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    return np.array(orientation.upright(luma))


def _watched(shape: tuple[int, ...], ignore: Sequence[Polygon]) -> Array:
    """The cells that no ignored area touches."""
    covered = np.zeros(shape, np.uint8)
    for polygon in ignore:
        corners = np.floor(np.array(polygon) * shape[::-1]).astype(np.int32)
        cv2.fillPoly(covered, [corners], (1,))
    return np.asarray(cv2.dilate(covered, _NEIGHBOURS) == 0)
