"""The timeline, the thumbnails and the page that shows them."""

import base64
import os
import shutil
import subprocess
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree.ElementTree import TreeBuilder

import cv2
import numpy as np
import pytest

import tercel
from tercel.app.batch import report
from tercel.app.batch.findings import THUMBNAIL, Findings, Observer, Seen, Shot, Span
from tercel.app.batch.inputs import Input
from tercel.app.batch.job import Entry
from tercel.app.batch.state import State
from tercel.app.pipeline.summary import Summary
from tercel.postprocess.result import Result
from tercel.preprocess.frame import Frame
from tests.support.batches import clip, photo
from tests.support.detectors import scene

BOX = [40, 40, 120, 100]
PICTURE = scene(256, 160, BOX)


def observe(scores, step=0.1, picture=PICTURE, box=BOX):
    """What is kept of a dog with these scores, frame by frame; 0 where it is absent."""
    observer, summary = Observer(), Summary()
    for index, score in enumerate(scores):
        frame = Frame(picture, index, index * step, duration=0.1)
        found = tercel.Detections([box], [score], [1], ["dog"]) if score else tercel.Detections()
        observer.add(frame, found)
        summary.add(Result(frame, found))
    return observer.findings(summary, {}).seen[0]


def test_a_span_bridges_flicker_but_not_absence():
    scores = [0] * 10 + [0.5, 0, 0, 0.75, 0.5] + [0] * 20 + [0.25]
    assert observe(scores).spans == [Span(1.0, 1.5, 0.75), Span(3.5, 3.6, 0.25)]
    assert observe([0.5, 0.5, 0, 0.5], step=5).spans == [Span(0, 5.1, 0.5), Span(15, 15.1, 0.5)]


def test_a_long_video_keeps_a_bounded_timeline_that_covers_every_sighting():
    scores = 0.5 * (np.random.default_rng(0).random(20_000) < 0.1)
    spans = observe(scores, step=1).spans
    assert 60 < len(spans) <= 240
    assert all(any(s.start <= time < s.end for s in spans) for time in np.flatnonzero(scores))


def test_shots_are_the_best_of_separate_moments():
    scores = np.zeros(200)
    scores[[0, 1, 2, 50, 100, 150, 199]] = 0.5, 0.9, 0.8, 0.3, 0.6, 0.7, 0.2
    shots = observe(scores, step=1).shots
    assert [(shot.time, shot.score) for shot in shots] == [(1, 0.9), (150, 0.7), (100, 0.6)]
    picture = cv2.imdecode(np.frombuffer(shots[0].jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture.shape[1::-1] == THUMBNAIL
    assert picture[66, 88, 2] > 240
    assert picture[4, 4].max() < 16


@pytest.mark.parametrize(
    ("size", "box"),
    [((1, 1), [0, 0, 1, 1]), ((4000, 2), [0, 0, 4000, 2]), ((9, 900), [8, 1, 9, 2])],
)
def test_any_box_in_any_frame_has_a_thumbnail(size, box):
    assert observe([0.5], picture=scene(*size, box), box=box).shots[0].jpeg[:2] == b"\xff\xd8"


class Dom(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self._tree = TreeBuilder()
        self.feed(text)
        self.root = self._tree.close()

    def handle_starttag(self, tag, attributes):
        self._tree.start(tag, dict(attributes))
        if tag in ("meta", "link", "input", "img"):
            self._tree.end(tag)

    def handle_endtag(self, tag):
        self._tree.end(tag)

    def handle_data(self, data):
        self._tree.data(data)


@pytest.fixture
def browse(tmp_path):
    """Gives the page as a browser has built it."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'browser'}"]

    def load(path, fragment=""):
        command = [chromium, *flags.split(), *offline, Path(path).absolute().as_uri() + fragment]
        shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=90)
        assert shown.returncode == 0, shown.stderr
        return Dom(shown.stdout).root

    return load


def texts(root, path):
    return ["".join(element.itertext()) for element in root.iterfind(path)]


def test_the_page_shows_when_things_were_seen_and_text_stays_text(bench, browse):
    label, name = "</script><b>$x @DATA@", "c/<img src=x> &amp; \"#?%41'.mp4"
    Path("labels.txt").write_text(f"a\nb\n{label}\n")
    clip(name, 40, seen=range(15, 25), metadata={"creation_time": "2024-05-06T07:59:58Z"})
    clip("c/nothing.mp4", seen=[]), photo("c/still.jpg")
    Path("c/<i>.mp4").touch()
    bench.run("c", out="<b>out", status=1)
    page = browse("<b>out/report.html")

    assert texts(page, ".//h1") == ["<b>out"]
    assert texts(page, ".//*[@id='labels']/button") == ["Everything", f"{label}2"]
    assert texts(page, ".//h3") == [name, "c/still.jpg"]
    assert texts(page, ".//*[@id='problems']//li")[0].startswith("c/<i>.mp4 is empty")
    assert page.find(".//b") is None
    (span,) = page.iterfind(".//*[@class='track']/a")
    assert "left: 37.5%; width: 25%" in span.get("style")
    target, _, start = span.get("href").partition("#")
    assert Path("<b>out", unquote(target)).samefile(name)
    assert start == "t=1.5"
    hours = [cell.get("title") for cell in page.iterfind(".//*[@id='calendar']//button")]
    assert hours == ["2024-05-06 07:00, 1 file", "2024-05-06 08:00, 1 file"]
    sources = [element.get("src") for element in page.iterfind(".//*[@src]")]
    assert len(sources) == 4
    assert all(base64.b64decode(source.split(",")[1])[:2] == b"\xff\xd8" for source in sources)


def test_one_dog_is_found_among_ten_thousand_files(tmp_path, browse):
    jpeg = observe([0.5]).shots[0].jpeg

    def entry(number):
        label, score = ("dog", 0.41) if number == 9000 else ("car", 0.9)
        seen = Seen(label, 0, [Span(61, 70, score)], [Shot(65, score, jpeg)])
        item = Input(tmp_path / f"{number}.mp4", PurePosixPath(f"{number}.mp4"))
        return Entry(item, "done", Findings(1, 1, 90, None, [seen]))

    with closing(State(tmp_path / "out")) as state:
        report.write_page(tmp_path / "out/report.html", list(map(entry, range(10_000))), state)
    page = tmp_path / "out/report.html"
    assert page.read_bytes().count(base64.b64encode(jpeg)) == report.MOST_THUMBNAILS

    everything = browse(page)
    assert texts(everything, ".//*[@id='count']") == ["10,000 of 10,000"]
    assert 10 < len(texts(everything, ".//h3")) < 200  # the rest come as it is scrolled
    assert "dog 0.41at 1:059000.mp4" in texts(everything, ".//*[@id='best']/a")
    assert texts(browse(page, "#label=dog"), ".//h3") == ["9000.mp4"]
