"""Box codes to corners. Everything is float64, in input pixels, with x before y.

A row of `priors` is a centre (x, y), a cell size and an anchor size.
"""

from collections.abc import Callable

import numpy as np

from tercel.common.types import Array
from tercel.models.recipe.output_layout import OutputLayout
from tercel.models.recipe.settings import MOST_FRACTION

_CENTRE, _CELL, _ANCHOR = np.s_[:, 0:2], np.s_[:, 2:4], np.s_[:, 4:6]


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))


def _corners(centres: Array, sizes: Array) -> Array:
    half = sizes * 0.5
    return np.concatenate([centres - half, centres + half], axis=1)


def _anchor_linear(codes: Array, priors: Array) -> Array:
    anchors = priors[_ANCHOR]
    return _corners(priors[_CENTRE] + codes[:, :2] * anchors, codes[:, 2:] * anchors)


def _anchor_exp(codes: Array, priors: Array) -> Array:
    anchors = priors[_ANCHOR]
    return _corners(priors[_CENTRE] + codes[:, :2] * anchors, np.exp(codes[:, 2:]) * anchors)


def _darknet(codes: Array, priors: Array) -> Array:
    centres = priors[_CENTRE] + (sigmoid(codes[:, :2]) - 0.5) * priors[_CELL]
    return _corners(centres, np.exp(codes[:, 2:]) * priors[_ANCHOR])


def _yolov5(codes: Array, priors: Array) -> Array:
    doubled = 2 * sigmoid(codes)
    centres = priors[_CENTRE] + (doubled[:, :2] - 1) * priors[_CELL]
    return _corners(centres, doubled[:, 2:] ** 2 * priors[_ANCHOR])


def _distances(codes: Array, priors: Array) -> Array:
    centres, cells = priors[_CENTRE], priors[_CELL]
    return np.concatenate([centres - codes[:, :2] * cells, centres + codes[:, 2:] * cells], axis=1)


_FROM_PRIORS: dict[str, Callable[[Array, Array], Array]] = {
    "anchor-linear": _anchor_linear,
    "anchor-exp": _anchor_exp,
    "darknet": _darknet,
    "yolov5": _yolov5,
    "distances": _distances,
    "cell": lambda _, priors: _corners(priors[_CENTRE], priors[_CELL]),
}


class BoxDecoder:
    def __init__(self, layout: OutputLayout) -> None:
        self._spec = spec = layout.spec
        self._size = np.array(layout.size, np.float64)
        self._scales = np.array(spec.box_scales) if spec.box.startswith("anchor") else None
        self._bins = np.arange(spec.bins, dtype=np.float64)

    def __call__(
        self, codes: Array, points: Array | None, priors: Array
    ) -> tuple[Array, Array | None]:
        """Corners [n, 4] and key points [n, k, 2], from rows of real values."""
        spec = self._spec
        if spec.bins > 1:  # each side is the mean of a softmax over its bins
            # Trained logits are far from where float64 overflows, so no maximum is taken off.
            weights = np.exp(codes.reshape(-1, 4, spec.bins))
            codes = np.add.reduce(weights * self._bins, 2) / np.add.reduce(weights, 2)
        if points is not None:
            points = points.reshape(len(points), -1, 2)[..., :: -1 if spec.order == "yx" else 1]
        if spec.order == "yx" and spec.box != "cell":
            codes = codes.reshape(-1, 2, 2)[..., ::-1].reshape(-1, 4)
        if spec.box not in _FROM_PRIORS:
            return self._already_decoded(codes, points)
        if self._scales is not None:
            codes = codes / self._scales
            if points is not None:
                points = points / self._scales[:2] * priors[:, None, 4:] + priors[:, None, :2]
        return _FROM_PRIORS[spec.box](codes, priors), points

    def _already_decoded(self, codes: Array, points: Array | None) -> tuple[Array, Array | None]:
        units = self._spec.units
        if units == "fractions" or (units == "auto" and not (codes > MOST_FRACTION).any()):
            codes = (codes.reshape(-1, 2) * self._size).reshape(-1, 4)
            points = None if points is None else points * self._size
        if self._spec.box == "centre-size":
            codes = _corners(codes[:, :2], codes[:, 2:])
        return codes, points
