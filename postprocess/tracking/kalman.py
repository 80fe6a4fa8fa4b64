"""Where a box will be, and how sure that is, after any number of seconds.

Along each axis the centre moves at a velocity that drifts, and the logarithm of the side drifts
too. Uncertainty is measured in sizes of the box (the root of its area), so one set of constants
serves near and far objects at any resolution. The axes are independent, which leaves of the Kalman
filter only a few scalars.
"""

import math

import numpy as np

from tercel.common.types import Array
from tercel.postprocess.tracking.neighbours import near

# Standard deviations.
CENTRE_NOISE = 0.08  # of a detected centre, in sizes
SIDE_NOISE = 0.2  # of the logarithm of a detected side
FIRST_SPEED = 3.0  # of a new object's velocity, in sizes a second
SPEED_DRIFT = 0.4  # of the change in velocity over one second
SWERVE = 0.25  # of its further change, as a share of the speed
SIDE_DRIFT = 0.15  # of the change in the logarithm of a side over one second

MERGED_NOISE = 10.0  # the growth in variance of a detection that may hold a second object
TAIL = 4.0  # errors follow Student's t, since a half-hidden object gets a box that is far off


def measure(boxes: Array) -> Array:
    """Corners as rows of centre x, centre y, log width and log height."""
    corners = boxes.astype(np.float64)
    sides = np.maximum(corners[:, 2:] - corners[:, :2], 1e-6)
    return np.concatenate([corners[:, :2] + sides / 2, np.log(sides)], axis=1)


class _Axis:
    __slots__ = ("centre", "centre_var", "covariance", "side", "side_var", "speed", "speed_var")

    def __init__(self, centre: float, side: float) -> None:
        self.centre, self.side = centre, side
        self.centre_var, self.side_var = CENTRE_NOISE**2, SIDE_NOISE**2
        self.rest()

    def rest(self) -> None:
        self.speed, self.speed_var, self.covariance = 0.0, FIRST_SPEED**2, 0.0

    def predict(self, seconds: float, drift: float) -> None:
        self.centre += self.speed * seconds
        self.centre_var += seconds * (2 * self.covariance + seconds * (self.speed_var + drift / 3))
        self.covariance += seconds * (self.speed_var + drift / 2)
        self.speed_var += drift
        self.side_var += SIDE_DRIFT**2 * seconds

    def correct(self, centre: float, side: float, doubt: float, area: float) -> None:
        off, grown = centre - self.centre, side - self.side
        # If a side is wrong because one edge is, the centre is wrong by half as much.
        noise = doubt * CENTRE_NOISE**2 + (grown * math.exp(self.side) / 2) ** 2 / area
        to_centre = self.centre_var / (self.centre_var + noise)
        to_speed = self.covariance / (self.centre_var + noise)
        self.centre += to_centre * off
        self.speed += to_speed * off
        self.speed_var -= to_speed * self.covariance
        self.covariance *= 1 - to_centre
        self.centre_var *= 1 - to_centre
        to_side = self.side_var / (self.side_var + doubt * SIDE_NOISE**2)
        self.side += to_side * grown
        self.side_var *= 1 - to_side


class BoxFilter:
    __slots__ = ("_time", "_x", "_y")

    def __init__(self, measured: list[float], time: float) -> None:
        x, y, width, height = measured
        self._x, self._y, self._time = _Axis(x, width), _Axis(y, height), time

    @property
    def box(self) -> list[float]:
        x, y = self._x, self._y
        across, down = math.exp(x.side) / 2, math.exp(y.side) / 2
        return [x.centre - across, y.centre - down, x.centre + across, y.centre + down]

    def predict(self, time: float) -> tuple[float, ...]:
        """Move on to `time`. Returns the measurement to expect, and the variance of each part."""
        x, y = self._x, self._y
        seconds, self._time = time - self._time, time
        speed_squared = (x.speed**2 + y.speed**2) / math.exp(x.side + y.side)
        drift = (SPEED_DRIFT**2 + SWERVE**2 * speed_squared) * seconds
        x.predict(seconds, drift)
        y.predict(seconds, drift)
        expected = x.centre, y.centre, x.side, y.side
        return *expected, x.centre_var, y.centre_var, x.side_var, y.side_var

    def correct(self, measured: list[float], merged: float) -> None:
        """`merged` is how much of the box is shared with an object that went undetected."""
        doubt, area = 1 + MERGED_NOISE * merged, math.exp(self._x.side + self._y.side)
        self._x.correct(measured[0], measured[2], doubt, area)
        self._y.correct(measured[1], measured[3], doubt, area)

    def rest(self, time: float) -> None:
        """The box is known not to have moved until `time`, and may set off in any direction."""
        self._time = time
        self._x.rest()
        self._y.rest()


def surprise(expected: Array, measured: Array, limit: float) -> tuple[Array, Array, Array]:
    """The negative log-likelihood of each measurement under each prediction that is near enough
    for it to be under `limit`.

    It is 0 for a perfect fit to a perfectly known box. A vague prediction pays for its spread, so
    a track that was seen a moment ago wins over one that has been lost for a while.

    Returns the prediction, the measurement and the surprise of each such pair.
    """
    noise = np.square([CENTRE_NOISE, CENTRE_NOISE, SIDE_NOISE, SIDE_NOISE])
    variances = expected[:, 4:] + noise
    spread = np.log(variances / noise).sum(axis=1) / 2
    variances[:, :2] *= np.exp(expected[:, 2:3] + expected[:, 3:4])
    weight = (TAIL + 4) / 2

    def reach() -> Array:
        """The last line below, solved for the error along one axis that alone reaches the limit."""
        distance = TAIL * np.expm1(np.maximum(limit - spread, 0) / weight)
        return np.asarray(np.sqrt(distance[:, None] * variances[:, :2]))

    rows, columns = near(expected[:, :2], measured[:, :2], reach)
    errors = measured.take(columns, axis=0) - expected[:, :4].take(rows, axis=0)
    distance = (np.square(errors) / variances.take(rows, axis=0)).sum(axis=1)
    return rows, columns, weight * np.log1p(distance / TAIL) + spread[rows]
