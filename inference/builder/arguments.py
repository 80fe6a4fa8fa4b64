"""Converts what a caller passes to the builder, or says what is wrong with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tercel.common.errors import UsageError
from tercel.common.types import Array
from tercel.inference.formats.tflite.tensors import DTYPES
from tercel.inference.graph import Quantization


def as_extents(name: str, shape: Sequence[int], lowest: int) -> tuple[int, ...]:
    extents = np.array(shape, object)
    if extents.ndim != 1 or not all(
        isinstance(extent, int | np.integer) and extent >= lowest for extent in extents
    ):
        raise UsageError(
            f"input {name!r} has shape {shape!r}; give a list of whole numbers,"
            " with -1 for an axis that is chosen at run time."
        )
    return tuple(map(int, extents))


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        return DTYPES[np.dtype(dtype).name.upper()]
    except (KeyError, TypeError):
        names = ", ".join(DTYPES).lower()
        raise UsageError(f"{dtype!r} is not a type of tensor; use one of {names}.") from None


def as_array(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A copy. Unless `dtype` says otherwise, floats become float32 and Python integers int32."""
    try:
        array = np.array(values)
    except ValueError:  # ragged
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{type(values).__name__} is not a tensor or an array of numbers.")
    if dtype is None:
        dtype = np.float32 if array.dtype == np.float64 else array.dtype
        is_python = not isinstance(values, np.ndarray | np.generic)
        if is_python and (array.dtype.kind == "i" or not array.size):
            dtype = np.int32 if (array.astype(np.int32) == array).all() else np.int64
    with np.errstate(all="ignore"):
        converted = array.astype(as_dtype(dtype), order="C")
    if converted.dtype.kind != "f" and (converted != array).any():
        raise UsageError(f"a constant has values that {converted.dtype} cannot hold.")
    return converted


def as_quantization(
    scale: ArrayLike | None, zero_point: ArrayLike, axis: int = 0
) -> Quantization | None:
    if scale is None:
        if np.any(zero_point):
            raise UsageError("zero_point= needs scale= too.")
        return None
    scales = as_array(scale, np.float32).reshape(-1)
    zero_points = as_array(zero_point, np.int64).reshape(-1)
    if zero_points.size == 1:
        zero_points = zero_points.repeat(scales.size)
    return Quantization(scales, zero_points, axis if scales.size > 1 else 0)
