"""Where Tercel keeps downloads and compiled code."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    """`TERCEL_CACHE_DIR`, or the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("TERCEL_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else user_cache_path("tercel", appauthor=False)
