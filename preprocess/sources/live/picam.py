"""The Raspberry Pi's own camera, through an `rpicam-vid` child process."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import av
from av.container import InputContainer

from tercel.preprocess.sources.live.connection import BRIEF_PROBE, EncodedCamera
from tercel.preprocess.sources.live.usb import FoundCamera
from tercel.preprocess.sources.options import SourceOptions
from tercel.preprocess.sources.source import SourceError
from tercel.preprocess.sources.web import connect

PICAM = "picam"
_PROGRAM = "rpicam-vid"
_SIZE, _FPS = (1280, 720), 30.0
# Raw pictures cost no encoding, but their rows are padded, by a rule that differs between boards,
# unless the width is a multiple of this.
_UNPADDED = 128
_PIPE_BYTES = 1 << 20
# rpicam-vid catches SIGPIPE, so it could outlive us and keep the camera. This has the kernel kill
# it when the thread that started it ends, however that happens: prctl(PR_SET_PDEATHSIG, SIGKILL).
_TETHER = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(1, ctypes.c_ulong(9))
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


def pi_cameras() -> list[FoundCamera]:
    program = shutil.which(_PROGRAM)
    if program is None:
        return []
    try:
        listing = subprocess.run(
            [program, "--list-cameras"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=connect.OPEN_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return [FoundCamera(PICAM, _PROGRAM, f"{_PROGRAM} --list-cameras fails; reinstall it.")]
    first = re.search(rb"^0 : (\w+)", listing.stdout + listing.stderr, re.M)
    return [FoundCamera(PICAM, first[1].decode())] if first else []


class PiCamera(EncodedCamera):
    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name, options)
        self._width, self._height = options.camera_size or _SIZE
        self._fps = options.camera_fps or _FPS
        self._is_raw = self._width % _UNPADDED == 0 and self._height % 2 == 0

    @contextmanager
    def connect(self) -> Iterator[InputContainer]:
        program = shutil.which(_PROGRAM)
        if program is None or sys.platform != "linux":
            raise SourceError(
                f"{PICAM} needs the program {_PROGRAM}; on a Raspberry Pi, install it with"
                " `sudo apt install rpicam-apps`."
            )
        with (
            tempfile.TemporaryFile() as messages,
            subprocess.Popen(
                [sys.executable, "-IS", "-c", _TETHER, str(os.getpid()), program, *self._flags()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=messages,
                start_new_session=True,  # Ctrl-C is ours to handle
            ) as child,
        ):
            assert child.stdout is not None
            try:
                with self._open(child.stdout.fileno()) as container:
                    yield container
            except SourceError:
                messages.seek(0)
                text = messages.read().decode(errors="replace")
                if said := re.findall(r"ERROR: [* ]*(.*?)[*!. ]*$", text, re.M):
                    raise SourceError(
                        f'{_PROGRAM} failed with "{said[-1]}"; check the camera\'s cable, and that'
                        " no other program is using it."
                    ) from None
                raise
            finally:
                child.kill()

    def _flags(self) -> list[str]:
        sensor_mode = self.options.camera_mode
        return [
            *("--timeout", "0", "--nopreview", "--verbose", "0", "--flush"),
            *("--width", str(self._width), "--height", str(self._height)),
            *(("--mode", "{}:{}".format(*sensor_mode)) if sensor_mode else ()),
            *("--framerate", f"{self._fps:g}"),
            *(("--codec", "yuv420") if self._is_raw else ("--codec", "mjpeg", "--quality", "85")),
            *("--output", "-"),
        ]

    def _open(self, pipe: int) -> InputContainer:
        import fcntl

        os.set_blocking(pipe, False)  # FFmpeg checks its timeout only between reads
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        options = BRIEF_PROBE | {"probesize": "32", "framerate": f"{self._fps:g}"}
        # For both codecs, rpicam-vid uses JPEG's colours: BT.601 at full range.
        if self._is_raw:
            options |= {"video_size": f"{self._width}x{self._height}", "pixel_format": "yuvj420p"}
        try:
            return av.open(
                f"pipe:{pipe}",
                "r",
                "rawvideo" if self._is_raw else "mjpeg",
                container_options=options,
                timeout=self.deadlines,
            )
        except av.FFmpegError:
            raise SourceError(f"{_PROGRAM} gave no picture; try it on its own.") from None
