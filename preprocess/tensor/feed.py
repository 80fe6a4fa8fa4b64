"""From a frame to a network's input tensor, and from that tensor's pixels back to the frame's."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tercel.common.types import Array, Region, Size
from tercel.inference.arithmetic import as_stored
from tercel.inference.graph import Tensor
from tercel.models.recipe.settings import InputRecipe
from tercel.preprocess.frame import Frame, picture_of


class Placement(NamedTuple):
    """The `source` region of a frame was resized to fill the `target` region of the input."""

    source: Region
    target: Region

    def to_frame(self, points: ArrayLike) -> Array:
        """Input pixels as frame pixels, in float32 and not clipped.

        The last axis holds (x, y) pairs: one for a point, two for a box.
        """
        sx1, sy1, sx2, sy2 = self.source
        tx1, ty1, tx2, ty2 = self.target
        across, down = (sx2 - sx1) / (tx2 - tx1), (sy2 - sy1) / (ty2 - ty1)
        given = np.asarray(points)
        origin = (sx1 - tx1 * across, sy1 - ty1 * down)
        mapped: Array = given.reshape(-1, 2) * (across, down) + origin
        return mapped.astype(np.float32).reshape(given.shape)


class Feeder:
    """Resizes, pads and quantises frames for one input tensor. Threads may share it."""

    def __init__(self, spec: InputRecipe, tensor: Tensor) -> None:
        self._spec = spec
        self._size = spec.size_of(tensor.shape)
        self._table = _stored_values(spec, tensor)
        # Most 8-bit models take a pixel as it is, or with its top bit flipped (p - 128), and
        # flipping is many times faster than looking up.
        self._flip: int | None = None
        if self._table.itemsize == 1:
            changed = self._table.view(np.uint8) ^ np.arange(256, dtype=np.uint8)[:, None]
            if (changed == changed[0, 0]).all():
                self._flip = int(changed[0, 0])

    def __call__(
        self, frame: Frame | Array, size: Size | None = None, crop: Region | None = None
    ) -> tuple[Array, Placement]:
        """A new input array of `size` (by default the tensor's) for the frame or for `crop`."""
        if not isinstance(frame, Frame):
            frame = Frame(frame)
        width, height = size or self._size
        source = crop or (0, 0, frame.width, frame.height)
        x1, y1, x2, y2 = target = self._place(source, frame.pixel_aspect, (width, height))
        pixels = picture_of(frame).scaled((x2 - x1, y2 - y1), self._spec.colour, source)
        if target != (0, 0, width, height):
            margins = (y1, height - y2, x1, width - x2)
            pad = (self._spec.pad,) * 3
            pixels = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=pad)
        stored = self._store(pixels.reshape(height, width, -1))
        return stored[None], Placement(source, target)

    def _place(self, source: Region, pixel_aspect: float, size: Size) -> Region:
        width, height = size
        if self._spec.fit == "stretch":
            return (0, 0, width, height)
        shown = ((source[2] - source[0]) * pixel_aspect, source[3] - source[1])
        ratio = min(width / shown[0], height / shown[1])
        across, down = (max(1, round(side * ratio)) for side in shown)
        if self._spec.fit == "top-left":
            return (0, 0, across, down)
        left, top = (width - across) // 2, (height - down) // 2
        return (left, top, left + across, top + down)

    def _store(self, pixels: Array) -> Array:
        """[height, width, channels] pixels, which may be overwritten, as the tensor holds them."""
        table = self._table
        if self._spec.layout == "NCHW":
            stored = np.empty((pixels.shape[2], *pixels.shape[:2]), table.dtype)
            for channel, plane in enumerate(cv2.split(pixels)):
                stored[channel] = _look_up(plane, table[:, channel % table.shape[1], None])
            return stored
        if self._flip is None:
            return _look_up(pixels, table)
        if self._flip:
            pixels ^= self._flip
        return pixels.view(table.dtype)


def _stored_values(spec: InputRecipe, tensor: Tensor) -> Array:
    """What the tensor holds for each pixel value: [256, 1], or [256, 3] if channels differ."""
    real = (np.arange(256.0)[:, None] - spec.mean) / spec.std
    table = as_stored(real, tensor)
    return np.ascontiguousarray(table[:, :1] if (table == table[:, :1]).all() else table)


def _look_up(pixels: Array, table: Array) -> Array:
    if table.dtype == np.float16:  # which older versions of OpenCV lack
        return _look_up(pixels, table.view(np.uint16)).view(np.float16)
    return cv2.LUT(pixels, table[None]).reshape(pixels.shape)
