"""Small clips and photos with known contents, and ways to read them back without Tercel."""

from fractions import Fraction

import av
import numpy as np

# BGR, clockwise from the top left. No two are alike, so any turn or mirror shows.
CORNERS = [(40, 40, 220), (40, 200, 40), (220, 60, 40), (200, 200, 200)]
MATRICES = {"bt709": (1, "ITU709"), "bt601": (6, "ITU601"), "bt2020": (9, "BT2020")}
FULL_RANGE, LIMITED_RANGE = 2, 1


def quarters(width=64, height=48):
    picture = np.empty((height, width, 3), np.uint8)
    x, y = width // 2, height // 2
    picture[:y, :x], picture[:y, x:], picture[y:, x:], picture[y:, :x] = CORNERS
    return picture


def corners_of(picture):
    """The colour in the middle of each quarter."""
    height, width = picture.shape[:2]
    places = [(1, 1), (1, 3), (3, 3), (3, 1)]
    return np.array([picture[height * y // 4, width * x // 4] for y, x in places], int)


def noise(count, size=(96, 64), seed=0):
    """Frames that compress badly, so that each takes a good share of a file."""
    rng = np.random.default_rng(seed)
    return [rng.integers(0, 256, (size[1], size[0], 3), np.uint8) for _ in range(count)]


def write_clip(
    path,
    pictures=10,
    *,
    size=(64, 48),
    codec="libx264",
    rate=10,
    times=None,
    start=0,
    pixels="yuv420p",
    matrix=None,
    colour_range=LIMITED_RANGE,
    transfer=None,
    pixel_aspect=None,
    rotation=None,
    sound=None,
    options=None,
    container=None,
    container_options=None,
    metadata=None,
):
    """`pictures` is a count of `quarters`, or BGR arrays. `sound` holds keywords of `_add_sound`;
    it becomes the first stream. `rotation` is (degrees anticlockwise, mirrored)."""
    if isinstance(pictures, int):
        pictures = [quarters(*size)] * pictures
    tick = Fraction(1, 1000) if times else 1 / Fraction(rate)
    times = times or [i * tick for i in range(len(pictures))]
    with av.open(f"file:{path}", "w", container, container_options=container_options) as file:
        file.metadata.update(metadata or {})
        heard = _add_sound(file, start, **{"seconds": times[-1] + tick} | sound) if sound else []
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = file.add_stream(codec, Fraction(rate), quiet | (options or {}), time_base=tick)
        encoder = stream.codec_context
        encoder.height, encoder.width = pictures[0].shape[:2]
        encoder.pix_fmt, encoder.thread_count = pixels, 1
        if matrix:
            encoder.colorspace = MATRICES[matrix][0]
        if matrix or colour_range == FULL_RANGE:
            encoder.color_range = colour_range
        if transfer:
            encoder.color_trc = transfer
        if pixel_aspect:
            encoder.sample_aspect_ratio = pixel_aspect
        if rotation:
            stream.set_display_rotation(rotation[0], hflip=rotation[1])
        packets = []
        for time, picture in zip(times, pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "bgr24").reformat(
                format=pixels,
                dst_colorspace=MATRICES[matrix or "bt601"][1],
                dst_color_range=colour_range,
                threads=1,
            )
            frame.pts, frame.time_base = round((start + time) / tick), tick
            packets += stream.encode(frame)
        packets += stream.encode(None)
        file.mux(sorted(packets + heard, key=lambda packet: packet.dts * packet.time_base))
    return path


def _add_sound(file, start, codec, seconds, rate=48000, layout="mono", delay=0, beep=0.5):
    """Silence that begins `delay` after the picture, with a beep `beep` after the picture began."""
    stream = file.add_stream(codec, rate, layout=layout)
    times = delay + np.arange(int((seconds - delay) * rate)) / rate
    wave = 0.5 * np.sin(2 * np.pi * 1000 * times) * ((times >= beep) & (times < beep + 0.1))
    packets = []
    for first in range(0, len(wave), 512):
        chunk = av.AudioFrame.from_ndarray(
            wave[None, first : first + 512].astype("f4"), "flt", "mono"
        )
        chunk.sample_rate, chunk.time_base = rate, Fraction(1, rate)
        chunk.pts = round((start + delay) * rate) + first
        packets += stream.encode(chunk)
    return packets + stream.encode(None)


def read_clip(path):
    """Every decoded PyAV frame."""
    with av.open(f"file:{path}") as file:
        return list(file.decode(video=0))


def sound_of(path):
    """The codec, and when the beep starts and the sound ends, in seconds after the first frame."""
    origin = read_clip(path)[0].time
    beep = None
    with av.open(f"file:{path}") as file:
        for chunk in file.decode(audio=0):
            samples = np.abs(chunk.to_ndarray()).max(axis=0)
            full = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
            loud = np.flatnonzero(samples > 0.15 * full)
            if beep is None and loud.size:
                beep = (
                    chunk.time + loud[0] / len(samples) * chunk.samples / chunk.sample_rate - origin
                )
            end = chunk.time + chunk.samples / chunk.sample_rate - origin
        return file.streams.audio[0].codec_context.codec.canonical_name, beep, end
