"""All that we assume of PyAV beyond its documented API, with what happens if that changes."""

import threading
import time
from typing import Any

import av
from av.sidedata.sidedata import SideDataContainer

# A title that is not UTF-8 must not stop a file from opening. PyAV 18, the last for Python 3.11,
# needs this keyword for that. PyAV 19 does not, and refuses it with a TypeError.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
)
# SHA digests for logins came with FFmpeg 9.1. This only chooses the wording of an error.
HAS_SHA_DIGESTS = av.library_versions["libavformat"] >= (63, 16)
# What `demux` may raise after the last packet, if a stream appeared after the header.
LateStreamError = IndexError


def display_matrix(picture: av.VideoFrame) -> bytes | None:
    """The picture's rotation tag, as nine int32. If PyAV changes the class, every read fails."""
    # `picture.side_data` would tie the frame into a cycle, and keep it alive until collected.
    matrix = SideDataContainer(picture).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    return bytes(matrix) if matrix else None


class ThreadClock(threading.local):
    """Stands in for the `time` module. A thread may set `monotonic` for itself alone."""

    monotonic = staticmethod(time.monotonic)

    def __getattr__(self, name: str) -> object:
        return getattr(time, name)


def replace_timeout_clock() -> ThreadClock:
    """Have PyAV measure its timeouts on a `ThreadClock`, since it has no way to cancel a read.

    While FFmpeg waits, it asks PyAV ten times a second whether the timeout has passed, and PyAV
    calls `time.monotonic`. A thread whose clock jumps ahead therefore times out at once. A PyAV
    that tells the time in another way is left alone, and its reads last until their real timeout.
    """
    clock = ThreadClock()
    core: Any = getattr(av.container, "core", None)
    if getattr(core, "time", None) is time:
        core.time = clock
    return clock
