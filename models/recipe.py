"""A recipe: plain data that says how to feed a detector and how to read what it returns."""

import math
from typing import Annotated, Literal

import msgspec

Layout = Literal["NHWC", "NCHW"]
Colour = Literal["rgb", "bgr", "grey"]
Fit = Literal["stretch", "letterbox", "top-left"]


class InputRecipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a picture becomes the network's input.

    A pixel p of 0 to 255 has the real value (p - mean) / std, which is then quantised with the
    tensor's own scale and zero point. `mean` and `std` hold one number, or one per channel in the
    order of `colour`. `letterbox` centres the picture and `top-left` does not; both keep its shape
    and fill the rest with the pixel value `pad`.
    """

    layout: Layout = "NHWC"
    colour: Colour = "rgb"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)
    fit: Fit = "stretch"
    pad: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0

    def __post_init__(self) -> None:
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.channels) or not all(map(math.isfinite, values)):
                raise ValueError(f"{name} needs one finite number, or one for each channel")
        if 0 in self.std:
            raise ValueError("std cannot be 0")

    @property
    def channels(self) -> int:
        return 1 if self.colour == "grey" else 3

    def size_of(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The (width, height) of an input tensor of this shape."""
        return (shape[2], shape[1]) if self.layout == "NHWC" else (shape[3], shape[2])

    def shape_for(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The shape of the input tensor for a picture of (width, height)."""
        width, height = size
        if self.layout == "NHWC":
            return (1, height, width, self.channels)
        return (1, self.channels, height, width)
