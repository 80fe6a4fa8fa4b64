import threading
from contextlib import closing

import numpy as np
import pytest

import tercel
from tercel.app.pipeline.window import Window
from tests.support.clips import CORNERS, corners_of, quarters
from tests.support.display import virtual_display
from tests.support.streams import wait_until


@pytest.fixture
def display(monkeypatch):
    with virtual_display((800, 600)) as display:
        monkeypatch.setenv("DISPLAY", display.name)
        yield display


def shown_size(display):
    """Of the `quarters` on the screen, or None while they are not all there."""
    screen = display.screenshot()
    rows, columns = np.nonzero((screen[:, :, None] == CORNERS).all(axis=3).any(axis=2))
    if not rows.size:
        return None
    picture = screen[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return picture.shape[1::-1] if np.array_equal(corners_of(picture), CORNERS) else None


def test_the_picture_fits_the_screen_and_then_follows_the_window(display):
    with closing(Window("gate")) as window:
        assert window.show(quarters(1920, 1080))
        wait_until(lambda: shown_size(display) == (680, 383))
        assert display.xdotool("getwindowname", display.window()) == "gate\n"
        display.xdotool("windowsize", display.window(), 320, 500)  # with no further picture
        wait_until(lambda: shown_size(display) == (320, 180))
        window.show(quarters(64, 48), pixel_aspect=0.75)
        wait_until(lambda: shown_size(display) == (320, 320))


@pytest.mark.parametrize("how", ["q", "Escape", "button", "display lost"])
def test_closing_is_noticed_while_no_picture_comes(display, how):
    closed = threading.Event()
    with closing(Window(on_close=closed.set)) as window:
        assert window.show(quarters())
        display.window()
        if how == "button":
            display.click_close_button()
        elif how == "display lost":
            display.process.terminate()
        else:
            display.press(how)
        assert closed.wait(60)
        window.wait()
        assert not window.show(quarters())


def test_without_a_display_it_points_to_serve(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(tercel.TercelError, match=r"no display.*tercel serve"):
        Window()


def test_without_tkinter_it_says_so(monkeypatch, tmp_path):
    (tmp_path / "tkinter.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(tercel.TercelError, match=r"python3-tk.*tercel serve"):
        Window()
