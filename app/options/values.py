"""The defaults and the checks of the options that a detector and a pipeline both take."""

from numbers import Integral, Real

from tercel.common.errors import UsageError

DEFAULT_SCORE = 0.4
DEFAULT_MAX_DETECTIONS = 300


def check_fractions(**options: object) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise UsageError(f"{name} is {value!r}; give a number from 0 to 1.")


def check_counts(**options: object) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
            raise UsageError(f"{name} is {value!r}; give a whole number above 0.")
