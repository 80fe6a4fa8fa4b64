"""Where Tercel keeps downloads and compiled code."""

import os
import stat
from pathlib import Path

from platformdirs import user_cache_path

_HOMELESS = Path("/.cache/tercel")  # as with HOME=/, which containers give such a user
_OWN_FOLDERS = {"demo", "huggingface", "kernels", "models"}


def cache_dir() -> Path:
    """`TERCEL_CACHE_DIR`, or the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("TERCEL_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111, as Path's can raise
    try:
        usual = user_cache_path("tercel", appauthor=False)
    except RuntimeError:  # with no home, platformdirs raises this or leaves the ~, by version
        return _HOMELESS
    return usual if usual.is_absolute() else _HOMELESS


def make_folder(path: Path) -> None:
    """Make a folder and its parents. Whatever the umask, nobody else can write to a new one."""
    if not os.path.lexists(path.parent):
        make_folder(path.parent)
    path.mkdir(0o755, exist_ok=True)


def let_everyone_read(path: Path) -> None:
    """Open a file in the cache to readers, and the cache's folders above it."""
    root = cache_dir()
    if not path.is_relative_to(root):
        return
    # TERCEL_CACHE_DIR may name a folder that has other uses, such as a home.
    dedicated = all(child.name in _OWN_FOLDERS for child in root.iterdir())
    for place in (path, *path.parents):
        if place.is_relative_to(root) and (place != root or dedicated):
            mode = place.stat().st_mode
            wanted = mode | (0o555 if stat.S_ISDIR(mode) else 0o444)
            if wanted != mode:
                place.chmod(stat.S_IMODE(wanted))
