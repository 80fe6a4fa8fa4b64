"""The clock time at which a photo or a recording was made."""

import re
import struct
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import av
from av.container import InputContainer

# Dahua's recorders put their local date and time on every frame. FFmpeg makes a timestamp of it,
# counted from 1970 as if it were UTC.
_WALL_CLOCK_FORMATS = {"dhav"}
_EPOCH = datetime(1970, 1, 1)


class _NoteLayout(NamedTuple):
    """Where a maker's note keeps the time: second, minute, hour, day and month, then year."""

    offset: int
    fields: str  # as `struct` spells them
    month_first: bool = False


# Keyed by the note's first bytes. Reconyx's trail cameras may give the time nowhere else.
_MAKER_NOTES = {
    b"\x01\xf1": _NoteLayout(22, "<6H", month_first=True),  # HyperFire
    b"RECONYXUF\0": _NoteLayout(59, "<5BH"),  # UltraFire
    b"RECONYXH2\0": _NoteLayout(62, "<6H"),  # HyperFire 2
}
_NOTE_CHARACTERS = 1000  # enough to spell the bytes of each layout


def has_wall_clock(container: InputContainer) -> bool:
    """Whether the frames' timestamps are times of day."""
    return container.format.name in _WALL_CLOCK_FORMATS


def wall_clock_time(seconds: float) -> datetime:
    """The local time that a wall-clock timestamp stands for."""
    return _EPOCH + timedelta(seconds=round(seconds, 3))


def start_timestamp(container: InputContainer, first: av.VideoFrame) -> datetime | None:
    """When the first picture was taken, by EXIF or else by the container."""
    exif = first.metadata
    zone = exif.get("ExifIFD/0x9011", "")  # OffsetTimeOriginal, which FFmpeg gives by number
    created = _parse_time(container.metadata.get("creation_time", ""))
    return (
        _exif_time(exif.get("ExifIFD/DateTimeOriginal", ""), zone)
        or _maker_note_time(exif.get("ExifIFD/MakerNote", ""))
        or _exif_time(exif.get("DateTime", ""), zone)  # editors set this to when they saved
        # A camera whose clock was never set writes the epoch.
        or (created if created and created.year > _EPOCH.year else None)
    )


def _exif_time(text: str, zone: str) -> datetime | None:
    local = text.strip().replace(":", "-", 2)
    return _parse_time(local + zone.strip()) or _parse_time(local)


def _maker_note_time(text: str) -> datetime | None:
    """`text` is the note's bytes as FFmpeg gives them: a list of decimal numbers."""
    with suppress(ValueError, struct.error):
        note = bytes(map(int, re.findall(r"[0-9]+", text[:_NOTE_CHARACTERS])))
        for start, layout in _MAKER_NOTES.items():
            if note.startswith(start):
                values = struct.unpack_from(layout.fields, note, layout.offset)
                second, minute, hour, day, month, year = values
                if layout.month_first:
                    day, month = month, day
                if year < datetime.max.year:
                    return datetime(year, month, day, hour, minute, second)
    return None


def _parse_time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return time if time.year < datetime.max.year else None
