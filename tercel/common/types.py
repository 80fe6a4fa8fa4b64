"""The types that all folders share: arrays, and sizes and rectangles in whole pixels."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # width, height
Region = tuple[int, int, int, int]  # x1, y1, x2, y2; the far edges are not part of it
