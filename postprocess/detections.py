"""The objects found in one frame, as parallel arrays."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tercel.common.errors import UsageError

Trail = tuple[tuple[float, float, float], ...]  # time, x and y, oldest first


class Detections:
    """The objects found in one frame. Row i of every field describes object i.

    Attributes:
        boxes: float32 [n, 4], as x1, y1, x2, y2 in pixels of the frame.
        scores: float32 [n].
        class_ids: int64 [n], counted from the model's first real class.
        labels: n strings, in an array so that `labels == "cat"` is a mask. Where none are given,
            they are the class ids as text.
        keypoints: float32 [n, k, 2], as x, y in pixels, or None.
        track_ids: int64 [n], with -1 for an object that has no confirmed track, or None.

    Indexing with a mask, a slice, a position or a list of positions gives a new `Detections`.

    Raises:
        UsageError: if the fields do not fit together.
    """

    __slots__ = ("_trails", "boxes", "class_ids", "keypoints", "labels", "scores", "track_ids")

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        class_ids: ArrayLike = (),
        labels: Sequence[str] | NDArray[Any] | None = None,
        keypoints: ArrayLike | None = None,
        track_ids: ArrayLike | None = None,
    ) -> None:
        corners = _numbers("boxes", boxes, np.float32)
        if corners.shape == (0,):
            corners = corners.reshape(0, 4)
        if corners.ndim != 2 or corners.shape[1] != 4:
            raise UsageError(f"boxes has shape {list(corners.shape)}; give an [n, 4] array.")
        if (corners[:, 2:] < corners[:, :2]).any():
            raise UsageError("A box ends before it starts; give boxes as x1, y1, x2, y2.")
        count = len(corners)

        self.boxes: NDArray[np.float32] = corners
        self.scores: NDArray[np.float32] = _column("scores", scores, np.float32, count)
        self.class_ids: NDArray[np.int64] = _column("class_ids", class_ids, np.int64, count)
        names = self.class_ids.tolist() if labels is None else labels
        if isinstance(names, str) or len(names) != count:
            raise UsageError(f"labels must hold one name for each of the {count} boxes.")
        self.labels: NDArray[np.object_] = np.array([str(name) for name in names], object)
        self.keypoints: NDArray[np.float32] | None = None
        if keypoints is not None:
            self.keypoints = points = _numbers("keypoints", keypoints, np.float32)
            if points.ndim != 3 or points.shape[::2] != (count, 2):
                raise UsageError(
                    f"keypoints has shape {list(points.shape)}; give a [{count}, k, 2] array."
                )
        self.track_ids: NDArray[np.int64] | None = None
        if track_ids is not None:
            self.track_ids = _column("track_ids", track_ids, np.int64, count)
        self._trails: dict[int, Trail] | None = None  # by track id, from a tracker

    @classmethod
    def _unchecked(cls, *fields: Any) -> Self:
        """From all six fields, in the constructor's order and already in their final form."""
        self = cls.__new__(cls)
        self.boxes, self.scores, self.class_ids, self.labels = fields[:4]
        self.keypoints, self.track_ids = fields[4:]
        self._trails = None
        return self

    def _fields(self) -> tuple[NDArray[Any] | None, ...]:
        return self.boxes, self.scores, self.class_ids, self.labels, self.keypoints, self.track_ids

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: int | slice | ArrayLike) -> "Detections":
        if isinstance(index, list) and not index:
            index = slice(0)
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        if rows.ndim != 1:
            raise IndexError("Index detections with a mask, a slice or a flat list of positions.")
        chosen = self._unchecked(*(None if f is None else f[rows] for f in self._fields()))
        chosen._trails = self._trails
        return chosen

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return NotImplemented
        return all(
            ours is theirs if ours is None or theirs is None else np.array_equal(ours, theirs)
            for ours, theirs in zip(self._fields(), other._fields(), strict=True)
        )

    def __repr__(self) -> str:
        shown = [
            f"{label} {score:.2f} at {[round(float(edge)) for edge in box]}"
            for label, score, box in zip(self.labels[:5], self.scores, self.boxes, strict=False)
        ]
        if len(self) > len(shown):
            shown.append(f"and {len(self) - len(shown)} more")
        return f"<Detections: {', '.join(shown) or 'none'}>"


def _numbers(name: str, values: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    try:
        given = np.asarray(values)
    except ValueError:
        raise UsageError(f"{name} has rows of different lengths; give a plain array.") from None
    if given.dtype.kind not in "iuf":
        raise UsageError(f"{name} holds {given.dtype} values; give numbers.")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    if not (np.isfinite(given).all() and np.isfinite(converted).all()):
        raise UsageError(f"{name} holds NaN or infinity; leave those detections out.")
    if converted.dtype.kind == "i" and (converted != given).any():
        raise UsageError(f"{name} holds fractions; give whole numbers.")
    return converted


def _column(name: str, values: ArrayLike, dtype: DTypeLike, count: int) -> NDArray[Any]:
    column = _numbers(name, values, dtype)
    if column.shape != (count,):
        raise UsageError(
            f"{name} has shape {list(column.shape)}; give one value for each of the {count} boxes."
        )
    return column
