"""A disk that has no room left for what `append_whole` writes."""

import errno
import os
from types import SimpleNamespace

from tercel.common import atomic


def fill_the_disk(monkeypatch):
    """As on a real one, a write takes the first few bytes, and the write of the rest fails."""

    def write(descriptor, rest):
        if len(rest) < len(rest.obj):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return os.write(descriptor, rest[:9])

    monkeypatch.setattr(atomic, "os", SimpleNamespace(**vars(os) | {"write": write}))
