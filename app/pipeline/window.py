"""The window of `--show`.

Tk runs in a process of its own, `window_process.py`. There it has the main thread that macOS
demands, it answers the user while a camera is silent or a model is busy, and a display that goes
away cannot take the run and its unfinished files with it.
"""

import math
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2

from tercel.common.errors import TercelError
from tercel.common.types import Array

_INSTEAD = "leave out --show, or watch in a browser with `tercel serve`"
_REFUSALS = {
    b"no tkinter": "This Python has no tkinter to open a window with; install it (python3-tk on"
    f" Debian), {_INSTEAD}.",
    b"no display": f"There is no display to open a window on; {_INSTEAD}.",
}


class Window:
    """Appears with the first picture. Pictures that come faster than it can draw are passed over.

    Args:
        on_close: Called from another thread when the user closes it.

    Raises:
        TercelError: if there is no display or no tkinter.
    """

    def __init__(self, title: str = "Tercel", on_close: Callable[[], None] | None = None) -> None:
        self.on_close = on_close
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._picture: tuple[Array, float] | None = None
        self._room: tuple[int, int] | None = None  # the window's size, once it has one
        self._is_drawn, self._is_open = True, True
        self._threads: list[threading.Thread] = []
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("window_process.py"), title],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._pictures, self._reports = self._process.stdin, self._process.stdout
        try:
            answer = self._reports.readline().strip()
            if not answer[:1].isdigit():
                raise TercelError(_REFUSALS.get(answer, _REFUSALS[b"no display"]))
        except BaseException:
            self.close()
            raise
        self._most = _size_in(answer)
        for job in (self._listen, self._send):
            self._threads.append(threading.Thread(target=job, name="tercel-window", daemon=True))
            self._threads[-1].start()

    def show(self, picture: Array, pixel_aspect: float = 1.0) -> bool:
        """Show a BGR picture. False once the user has closed the window."""
        with self._lock:
            self._picture, self._is_drawn = (picture.copy(), pixel_aspect), False
            self._changed.notify_all()
            return self._is_open

    def wait(self) -> None:
        """Until the user closes it, as for a photo."""
        with self._lock:
            self._changed.wait_for(lambda: not self._is_open or self._picture is None)

    def close(self) -> None:
        self._end()
        self._process.kill()
        self._process.wait()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
        self._reports.close()
        with suppress(OSError):
            self._pictures.close()

    def _end(self) -> bool:
        with self._lock:
            was_open, self._is_open = self._is_open, False
            self._changed.notify_all()
        return was_open

    def _listen(self) -> None:
        for line in self._reports:
            with self._lock:
                self._room, self._is_drawn = _size_in(line), self._picture is None
                self._changed.notify_all()
        if self._end() and self.on_close:
            self.on_close()

    def _send(self) -> None:
        while True:
            with self._lock:
                self._changed.wait_for(lambda: not (self._is_drawn and self._is_open))
                if not self._is_open or self._picture is None:
                    return
                (picture, pixel_aspect), room, self._is_drawn = self._picture, self._room, True
            width, height = picture.shape[1] * pixel_aspect, picture.shape[0]
            across, down = room or self._most
            ratio = min(across / width, down / height)
            ratio = ratio if room else min(ratio, 1)
            # Rounded up, so that a window which was made for this picture is filled by it.
            size = (min(across, _round_up(width * ratio)), min(down, _round_up(height * ratio)))
            method = cv2.INTER_AREA if ratio < 0.5 else cv2.INTER_LINEAR
            rgb = cv2.cvtColor(cv2.resize(picture, size, interpolation=method), cv2.COLOR_BGR2RGB)
            try:
                self._pictures.write(b"%d %d\n" % size)
                self._pictures.write(rgb.data)
                self._pictures.flush()
            except OSError:
                return


def _round_up(pixels: float) -> int:
    return max(1, math.ceil(round(pixels, 6)))


def _size_in(line: bytes) -> tuple[int, int]:
    width, height = map(int, line.split())
    return width, height
