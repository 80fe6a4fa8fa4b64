"""MJPEG streams that bend the rules of multipart, as many small cameras' do.

FFmpeg insists on a boundary, then tidy headers, then the picture. Browsers do not. So the pictures
are found by their own markers, whatever lies between them, and are framed anew for FFmpeg.
"""

import re
import time
from collections.abc import Iterable, Iterator
from itertools import chain

import av
from av.container import InputContainer

from tercel.preprocess.sources.ffmpeg.container import pixel_limit
from tercel.preprocess.sources.web.body import ChunkReader, chunks_of

LONGEST_PART = 32 << 20  # bytes from the end of one picture to the end of the next
_PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
# In a JPEG, 0xFF starts a marker unless a zero, more padding or a restart's number follows.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_START, _END = b"\xff\xd8", b"\xff\xd9"


def reframed(raw: InputContainer, options: dict[str, str], seconds: float) -> InputContainer | None:
    """A response opened `AS_BYTES`, as tidy multipart. None if it is not a stream of JPEGs."""
    if raw.size:
        return None
    parts = (_PART % (len(jpeg), jpeg) for jpeg in jpegs_in(chunks_of(raw), seconds))
    if (first := next(parts, None)) is None:
        return None
    file = ChunkReader(chain([first], parts))
    return av.open(file, "r", "mpjpeg", container_options=options, options=pixel_limit())


def jpegs_in(chunks: Iterable[bytes], seconds: float) -> Iterator[bytes]:
    """Each whole JPEG, as soon as its last byte has come. Stops after `seconds` without one."""
    data, place = bytearray(), 0
    start: int | None = None
    deadline = time.monotonic() + seconds
    for chunk in chunks:
        data += chunk
        while marker := _MARKER.search(data, place):
            place = marker.end()
            if marker[0] == _START:  # a picture that had begun was cut short
                start = marker.start()
            elif start is None:
                continue
            elif marker[0] == _END:
                yield bytes(data[start:place])
                del data[:place]
                start, place, deadline = None, 0, time.monotonic() + seconds
            elif len(length := data[place : place + 2]) == 2:
                place += int.from_bytes(length)  # a segment may hold a thumbnail, markers and all
            else:
                place = marker.start()
                break
        else:
            place = max(place, len(data) - 1)
        if len(data) > LONGEST_PART or time.monotonic() > deadline:
            return
