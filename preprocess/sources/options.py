"""What a user may ask of a source, beyond naming it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real

from tercel.common.errors import UsageError
from tercel.common.geometry import Size
from tercel.preprocess.pixels.orientation import CLOCKWISE, Orientation
from tercel.preprocess.sources.live.mode import Mode

SLOWEST_FPS, FASTEST_FPS = 0.0001, 1000  # records give times in whole milliseconds
LONGEST_TIMEOUT = 600  # seconds


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The options of `tercel detect` under their own names. A bad value raises `UsageError`."""

    rotate: int | None = None
    source_fps: float | None = None
    timeout: float | None = None
    verify_tls: bool = False
    camera_size: str | Size | None = None
    camera_fps: float | None = None
    camera_mode: str | Size | None = None

    def __post_init__(self) -> None:
        if self.rotate not in (None, *CLOCKWISE):
            raise UsageError(f"rotate is {self.rotate!r}; give 90, 180 or 270 degrees clockwise.")
        if self.source_fps is not None and not SLOWEST_FPS <= _real(self.source_fps) <= FASTEST_FPS:
            raise UsageError(
                f"source_fps is {self.source_fps!r}; give a number of frames a second from"
                f" {SLOWEST_FPS} to {FASTEST_FPS}."
            )
        if self.timeout is not None and not 0 < _real(self.timeout) <= LONGEST_TIMEOUT:
            raise UsageError(
                f"timeout is {self.timeout!r}; give seconds above 0, at most {LONGEST_TIMEOUT}."
            )
        if self.verify_tls not in (True, False):
            raise UsageError(f"verify_tls is {self.verify_tls!r}; give True or False.")
        _ = self.mode

    @property
    def rotation(self) -> Orientation:
        return CLOCKWISE[self.rotate or 0]

    @property
    def rate(self) -> Fraction | None:
        if self.source_fps is None:
            return None
        return Fraction(float(self.source_fps)).limit_denominator(1_000_000)

    @property
    def mode(self) -> Mode:
        return Mode.parse(self.camera_size, self.camera_fps, self.camera_mode)


def _real(value: object) -> float:
    """NaN, which is in no range, for all but a number."""
    return float(value) if isinstance(value, Real) else math.nan
