"""Settings, with the reason for which they were chosen."""

from typing import Any

from msgspec import Struct


class Choice(Struct, frozen=True):
    """Settings that were made for one reason. Keys are paths in a recipe, such as `input.mean`."""

    settings: dict[str, Any]
    reason: str
    guess: bool = False
