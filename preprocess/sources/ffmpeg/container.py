"""Opening a media file with FFmpeg, and learning from its header what it holds."""

import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from tercel.preprocess.sources.ffmpeg.pipe import Pipe
from tercel.preprocess.sources.ffmpeg.pyav_quirks import ANY_METADATA
from tercel.preprocess.sources.source import SourceError

MAX_PIXELS = 128_000_000
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif"}
PHOTO_SUFFIXES |= {".bmp", ".pgm", ".ppm", ".tif", ".tiff"}
_VIDEO = (
    ".264 .265 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m2t .m2ts"
    " .m2v .m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .ogv .qt .tod .ts .vob .webm"
    " .wmv .y4m"
)
VIDEO_SUFFIXES = set(_VIDEO.split())
# FFmpeg would play a text file as a scrolling terminal.
_TEXT_FORMATS = {"adf", "bin", "idf", "tty", "xbin"}
_STILL_BRANDS = {"avif", "heic", "heix", "mif1"}
SEGMENTED_FORMATS = {"hls", "dash"}
_NO_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


def pixel_limit() -> dict[str, str]:
    """The option that stops a decoder from allocating a huge picture."""
    return {"max_pixels": str(MAX_PIXELS)}


def open_container(
    path: Path | None, name: str, resources: ExitStack
) -> tuple[InputContainer, Pipe | None]:
    """Open a file, or standard input for None. `resources` will close it."""
    pipe = None
    options = pixel_limit() | {
        "pattern_type": "none",  # "%d" in a name does not mean a series of files
        "protocol_whitelist": "file",  # a playlist in disguise must not reach the network
    }
    try:
        status = os.fstat(0) if path is None else path.stat()
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            raise SourceError(f"{name} is empty; give a video or a photo.")
        target: object
        if path is not None and stat.S_ISREG(status.st_mode):
            # Without the prefix, FFmpeg takes what comes before a colon for a protocol.
            target = f"file:{path}"
        else:
            target = file = resources.enter_context(
                open(path or 0, "rb", buffering=0, closefd=path is not None)  # noqa: SIM115
            )
            if file.isatty():
                raise SourceError("Standard input is a terminal; pipe a video into it.")
            if not stat.S_ISREG(status.st_mode):
                target = pipe = Pipe(file)
        container = av.open(target, "r", options=options, **ANY_METADATA)
    except FileNotFoundError:
        raise SourceError(f"{name} does not exist; check the path.") from None
    except OSError as error:
        raise SourceError(f"Cannot read {name}: {error.strerror}.") from None
    except av.FFmpegError:
        raise SourceError(_why_unreadable(path if pipe is None else None, name)) from None
    finally:
        if pipe:
            pipe.raise_if_signalled()
    return resources.enter_context(container), pipe


def _why_unreadable(path: Path | None, name: str) -> str:
    if path is not None:
        with suppress(OSError), path.open("rb") as file:
            start = file.read(12).decode("latin-1")
            if start[4:8] == "ftyp" and start[8:] in _STILL_BRANDS:
                return f"{name} is a photo that is damaged or cut off; copy it again."
            if start[4:8] == "ftyp":
                return (
                    f"{name} is an MP4 or MOV file without a usable index, as when a recording"
                    " or a copy is cut off; copy it again or repair it."
                )
    return f"{name} is not a video or a photo that FFmpeg can read; check the file."


def picture_stream(container: InputContainer, name: str) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise SourceError(f"{name} has no pictures in it; give a video or a photo.")
    if _has_still_brand(container) and any(s.disposition & Disposition.dependent for s in streams):
        raise SourceError(f"{name} is stored as tiles, which Tercel cannot join; save it as JPEG.")
    best = container.streams.best("video")
    stream = next((s for s in streams if s is best), streams[0])
    if stream.codec_context is None:
        raise SourceError(f"FFmpeg has no decoder for the video in {name}; convert it to H.264.")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise SourceError(too_large(name))
    return stream


def other_tracks(container: InputContainer, taken: av.VideoStream) -> list[av.VideoStream]:
    """The other video tracks, such as a dashcam's rear view, but not covers or thumbnails."""
    if container.format.name in SEGMENTED_FORMATS:  # the same footage in several qualities
        return []
    return [
        stream
        for stream in container.streams.video
        if stream is not taken and not stream.disposition & _NO_FOOTAGE and stream.frames != 1
    ]


def is_bare(container: InputContainer) -> bool:
    """Whether the input is only a codec's data, with no container to give the frames times."""
    name = container.format.name
    is_pictures = name == "image2" or name.endswith("_pipe")
    return is_pictures or Flags.no_timestamps in Flags(container.format.flags)


def too_large(name: str) -> str:
    return f"{name} is over the limit of {MAX_PIXELS / 1e6:g} megapixels a frame; scale it down."


def is_photo(container: InputContainer, path: Path | None) -> bool:
    """Whether only the first picture counts: phones append previews and gain maps to photos."""
    if container.format.name == "image2" or _has_still_brand(container):
        return True
    named_so = path is not None and path.suffix.lower() in PHOTO_SUFFIXES
    return named_so and container.format.name.endswith("_pipe")


def _has_still_brand(container: InputContainer) -> bool:
    return container.metadata.get("major_brand") in _STILL_BRANDS
