"""Sizes and rectangles, in whole pixels."""

Size = tuple[int, int]  # width, height
Region = tuple[int, int, int, int]  # x1, y1, x2, y2; the far edges are not part of it
