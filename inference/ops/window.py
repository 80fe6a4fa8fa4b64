"""The geometry of a window that slides over an NHWC image, for convolutions and pools."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from tercel.common.types import Array
from tercel.inference.graph import Node
from tercel.inference.limits import check_memory


class Slide(Struct, frozen=True):
    """A window's movement along one axis."""

    extent: int  # of the input
    size: int
    stride: int
    dilation: int
    before: int  # padding
    count: int  # of positions, which is the extent of the output

    @classmethod
    def padded(
        cls, extent: int, size: int, stride: int, dilation: int, padding: str | tuple[int, int]
    ) -> "Slide":
        reach = (size - 1) * dilation + 1
        if isinstance(padding, tuple):
            before, after = padding
        elif padding == "SAME":
            total = max(0, (-(-extent // stride) - 1) * stride + reach - extent)
            before, after = total // 2, total - total // 2
        else:
            before = after = 0
        count = (extent + before + after - reach) // stride + 1
        return cls(extent, size, stride, dilation, before, count)

    @classmethod
    def of(
        cls, node: Node, letter: str, extent: int, size: int, padding: str | tuple[int, int]
    ) -> "Slide":
        """With the stride and dilation that `node` has for the axis `letter`: d, h or w."""
        stride = node.options[f"stride_{letter}"]
        dilation = node.options.get(f"dilation_{letter}_factor", 1)
        node.require(min(size, stride, dilation) > 0, "a size, stride or dilation is under 1")
        return cls.padded(extent, size, stride, dilation, padding)

    @property
    def reach(self) -> int:
        """The distance that one window covers."""
        return (self.size - 1) * self.dilation + 1

    @property
    def span(self) -> int:
        """The distance that all the windows cover, padding included."""
        return (self.count - 1) * self.stride + self.reach

    @property
    def after(self) -> int:
        return max(0, self.span - self.before - self.extent)

    def positions(self, tap: int) -> slice:
        """Where `tap` falls in the padded input, for every window."""
        start = tap * self.dilation
        return slice(start, start + (self.count - 1) * self.stride + 1, self.stride)


class Window(Struct, frozen=True):
    rows: Slide
    columns: Slide

    @classmethod
    def of(cls, node: Node, height: int, width: int) -> "Window":
        """The checked window of `node` over its first input.

        The option `padding` is "SAME", "VALID", or ((top, bottom), (left, right)) from a pass.
        """
        image, padding = node.inputs[0], node.options["padding"]
        if len(image.shape) != 4:
            raise node.error(f"its input has shape {list(image.shape)}, not NHWC")
        if not isinstance(padding, tuple):
            node.require(padding in ("SAME", "VALID"), f"padding {padding} is unknown")
            padding = padding, padding
        rows = Slide.of(node, "h", image.shape[1], height, padding[0])
        columns = Slide.of(node, "w", image.shape[2], width, padding[1])
        if min(rows.count, columns.count) < 1:
            raise node.error(f"its window does not fit its input, {list(image.shape)}")
        padded = max(image.shape[0], 1) * rows.span * columns.span * max(image.shape[3], 1)
        check_memory(padded * image.dtype.itemsize, f"the padded input of op {node.index}")
        return cls(rows, columns)

    @classmethod
    def along_row(cls, extent: int, size: int = 1) -> "Window":
        """A window of `size` pixels over an image that is one row of `extent`."""
        return cls(Slide.padded(1, 1, 1, 1, "VALID"), Slide.padded(extent, size, 1, 1, "VALID"))

    @property
    def is_pointwise(self) -> bool:
        """Whether each output pixel reads just the input pixel at its own position."""
        return all(
            slide.size == slide.stride == 1 and slide.count == slide.extent
            for slide in (self.rows, self.columns)
        )

    def taps(self, image: Array) -> Iterator[tuple[int, int, Array]]:
        """For each (row, column) of the window, the [N, out H, out W, C] values under it."""
        rows, columns = self.rows, self.columns
        margins = ((0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0))
        if np.any(margins):
            image = np.pad(image, margins)
        for row in range(rows.size):
            for column in range(columns.size):
                yield row, column, image[:, rows.positions(row), columns.positions(column)]
