"""MJPEG as small cameras really frame it."""

from itertools import islice

import cv2
import numpy as np
import pytest

import tercel
from tercel.preprocess.sources.capture import open_source
from tercel.preprocess.sources.live import multipart
from tests.support.clips import noise
from tests.support.stamps import age
from tests.support.web_cameras import PART, WebCamera

HEADERS = b"Content-Type: image/jpeg\r\nContent-Length: SIZE\r\n\r\n"
FRAMINGS = {
    "boundary-last": HEADERS + b"JPEG\r\n--frame\r\n",  # ESP32-CAM
    "bare-line-feeds": b"--frame\nContent-Type: image/jpeg\n\nJPEG\n",
    "no-dashes": b"frame\r\n" + HEADERS + b"JPEG\r\n",
    "no-headers": b"--frame\r\n\r\nJPEG\r\n",
    "no-line-after": b"--frame\r\n" + HEADERS + b"JPEG",
    "padded": b"--frame\r\n" + HEADERS + b"JPEG\0\0\0\r\n\r\n",
}


@pytest.fixture
def web():
    with WebCamera() as web:
        web.fps = 30
        yield web


def assert_plays(web):
    with open_source(web.url()) as source:
        assert source.is_live
        for frame in islice(source, 6):
            assert age(frame.image) < 60


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_what_a_browser_shows_plays(web, framing, chunked):
    web.part, web.chunked = FRAMINGS[framing], chunked
    assert_plays(web)
    assert web.requests <= 3


def test_words_before_the_first_part_are_passed_over(web):
    web.part, web.preamble = PART, b"This is a stream of pictures.\r\n"
    assert_plays(web)


def test_a_stream_of_parts_without_pictures_is_refused(web):
    web.part = b"Content-Type: text/plain\r\n\r\n" + b"nothing " * 9999 + b"\r\n--frame\r\n"
    with pytest.raises(tercel.TercelError, match="sent no video"):
        tercel.frames(web.url(), timeout=1)


def jpeg_with_thumbnail(picture):
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_RST_INTERVAL, 1])[1].tobytes()
    note = b"Exif\0\0" + cv2.imencode(".jpg", picture[:8, :8])[1].tobytes()
    return jpeg[:2] + b"\xff\xe1" + (len(note) + 2).to_bytes(2) + note + jpeg[2:]


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 1000, 10**6])
def test_pictures_are_found_however_their_bytes_arrive(chunk):
    first, second, third = map(jpeg_with_thumbnail, noise(3, (48, 32)))
    cut = second[: len(second) - 100]
    stream = b"\r\n--frame\r\n".join([b"\xff\xd9", first, cut, third, b""])
    chunks = (stream[i : i + chunk] for i in range(0, len(stream), chunk))
    assert list(multipart.jpegs_in(chunks, np.inf)) == [first, third]


def test_a_part_without_an_end_is_given_up():
    megabytes = iter([b"\xff\xd8", *[bytes(1 << 20)] * 40])
    assert not list(multipart.jpegs_in(megabytes, np.inf))
    assert len(list(megabytes)) == 8
