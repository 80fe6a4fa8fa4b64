"""The eight ways in which a stored picture can be turned and mirrored to stand upright."""

from typing import NamedTuple

import cv2

from tercel.common.types import Array, Region, Size


class Orientation(NamedTuple):
    """First swap the axes if `transpose`, then mirror the result's x and y."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of_display_matrix(cls, matrix: Array) -> "Orientation":
        """The nearest to FFmpeg's 3x3 matrix, which shows (x, y) at (ax + cy, bx + dy)."""
        a, b, _, c, d = matrix[:5].tolist()
        if abs(b) + abs(c) > abs(a) + abs(d):
            return cls(True, c < 0, b < 0)
        return cls(False, a < 0, d < 0)

    def then(self, other: "Orientation") -> "Orientation":
        """The one orientation that does this and then `other`."""
        x, y = (self.flip_y, self.flip_x) if other.transpose else (self.flip_x, self.flip_y)
        return Orientation(self.transpose != other.transpose, x != other.flip_x, y != other.flip_y)

    def turn_size(self, size: Size) -> Size:
        """The upright size of a stored picture, or the reverse."""
        return (size[1], size[0]) if self.transpose else size

    def upright(self, stored: Array) -> Array:
        picture = cv2.transpose(stored) if self.transpose else stored
        if self.flip_x or self.flip_y:
            picture = cv2.flip(picture, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return picture

    def stored_region(self, region: Region, upright_size: Size) -> Region:
        """Where a region of the upright picture lies in the stored one."""
        x1, y1, x2, y2 = region
        width, height = upright_size
        if self.flip_x:
            x1, x2 = width - x2, width - x1
        if self.flip_y:
            y1, y2 = height - y2, height - y1
        return (y1, x1, y2, x2) if self.transpose else (x1, y1, x2, y2)


UPRIGHT = Orientation()
CLOCKWISE = {  # by degrees
    0: UPRIGHT,
    90: Orientation(transpose=True, flip_x=True),
    180: Orientation(flip_x=True, flip_y=True),
    270: Orientation(transpose=True, flip_y=True),
}
