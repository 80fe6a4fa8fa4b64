import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tercel.postprocess.scene.files import read_scene
from tercel.postprocess.scene.shapes import Shape, side
from tests.support.services import GATE, ServeThread, write_brick_files
from tests.support.streams import program

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update"),
    # Under this name the page is as on another machine: no secure context, so no clipboard API.
    "--host-resolver-rules=MAP pi.local 127.0.0.1, MAP * ~NOTFOUND",
]
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
MARKUP = '<img src=x onerror=alert(1)> "a": #1'
PORCH = {"points": [[0.1, 0.1], [0.3, 0.1], [0.3, 0.3]], "classes": [MARKUP], "min_seconds": 2}
OTHERS = [f"c{number}" for number in range(8)]


@pytest.fixture(scope="module")
def service(tmp_path_factory, dead_end):
    folder = tmp_path_factory.mktemp("page")
    write_brick_files(folder)
    scene = {"lines": {MARKUP: GATE["lines"]["gate"]}, "zones": {"porch": PORCH}}
    cameras = {"gate": {"source": "brick.mp4", "scene": scene}, "dead": {"source": dead_end}}
    cameras |= {name: {"source": "brick.mp4", "fps": 1, "classes": "a"} for name in OTHERS}
    with ServeThread(folder, cameras, "open sesame", labels=["a", "b", MARKUP]) as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser, service):
    """Opens the page. Any error in it, or request to another host, fails the test."""
    contexts, faults = [], []

    def visit(**settings):
        url = f"http://pi.local:{service.port}/"
        login = {"username": "me", "password": service.password}
        contexts.append(browser.new_context(http_credentials=login, **settings))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda r: url in r.url or faults.append(r.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def edit(page, name):
    page.click(f"[data-name={name}] .draw")
    expect(page.locator("#board img")).to_be_visible()

    def at(x, y):
        board = page.locator("#board").bounding_box()
        return board["x"] + x * board["width"], board["y"] + y * board["height"]

    return at


def copied_scene(page, tmp_path):
    """Read back from the browser's clipboard, by pasting it."""
    assert page.evaluate("navigator.clipboard") is None
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    page.evaluate("editor.append(Object.assign(document.createElement('textarea'), {id: 'paste'}))")
    page.press("#paste", "Control+V")
    (tmp_path / "scene.yaml").write_text(page.input_value("#paste"), "utf-8")
    return read_scene(tmp_path / "scene.yaml")


def near(*points):
    return tuple(pytest.approx(point, abs=0.01) for point in points)


def test_more_cameras_than_connections_are_all_live_and_names_stay_text(visit):
    page = visit(viewport={"width": 1700, "height": 1600})
    for name in ("gate", *OTHERS):
        expect(page.locator(f"[data-name={name}] img")).to_be_visible()
    last = page.locator(f"[data-name={OTHERS[-1]}] img")
    expect(last).not_to_have_attribute("src", last.get_attribute("src"))
    expect(page.locator("#status")).to_contain_text("9 of 10 cameras online")
    expect(page.locator("[data-name=dead] .notice")).to_contain_text("refused")
    expect(page.locator("[data-name=gate] .present")).to_have_text(f"1 {MARKUP}")
    expect(page.locator("[data-name=gate] .totals")).to_contain_text(re.compile(r"#1: [1-9]\d* in"))

    row = page.locator("#events button").last
    expect(row).to_contain_text(f"{MARKUP} crossed {MARKUP}")
    expect(row.locator("img")).to_have_js_property("naturalWidth", 640)
    row.click()
    expect(page.locator("#subject")).to_be_visible()
    assert page.locator("img[src=x]").count() == 0
    page.keyboard.press("Escape")
    page.select_option("#filter", "dead")
    expect(page.locator("#no-events")).to_be_visible()

    page.context.set_offline(True)
    expect(page.locator("#problems")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.locator("#problems")).to_be_hidden()


def test_a_scene_is_edited_with_the_mouse_and_copied_without_the_clipboard_api(visit, tmp_path):
    page = visit()
    at, mouse = edit(page, "gate"), page.mouse

    def drag(start, end):
        mouse.move(*at(*start)), mouse.down(), mouse.move(*at(*end), steps=3), mouse.up()

    drag((0.5, 1.01), (0.6, 1.01))  # from just outside the picture
    page.click("[data-kind=lines]")
    drag((0.7, 0.6), (0.9, 0.4))
    page.locator("#shapes input").last.fill("no")
    page.locator("#shapes li").last.get_by_text("Swap").click()
    page.click("[data-kind=ignore]")
    for corner in [(0.1, 0.6), (0.3, 0.9), (0.3, 0.6), (0.1, 0.9), (0.1, 0.6)]:
        mouse.click(*at(*corner))
    expect(page.locator("#flaw")).to_contain_text("crosses itself")
    expect(page.locator("#copy")).to_be_disabled()
    drag((0.3, 0.6), (0.2, 0.95))

    word = page.locator("#board .way").last.bounding_box()
    arrow_tip = word["x"] + word["width"] / 2, word["y"] + word["height"] / 2
    assert side(at(0.9, 0.4), at(0.7, 0.6), arrow_tip) > 0  # the side that the counter calls in
    scene = copied_scene(page, tmp_path)
    assert [(line.name, line.points) for line in scene.lines] == [
        (MARKUP, near((0.5, 0), (0.6, 1))),
        ("no", near((0.9, 0.4), (0.7, 0.6))),
    ]
    assert scene.zones == (Shape("porch", tuple(map(tuple, PORCH["points"])), (MARKUP,), 2),)
    assert scene.ignore[0].points == near((0.1, 0.6), (0.3, 0.9), (0.2, 0.95), (0.1, 0.9))


def test_on_a_phone_it_fits_fetches_only_what_is_in_sight_and_draws_by_touch(visit, tmp_path):
    page = visit(**PHONE)
    expect(page.locator("[data-name=gate] img")).to_be_visible()
    expect(page.locator("#events li").first).to_be_attached()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.get_attribute(f"[data-name={OTHERS[-1]}] img", "src") is None

    at = edit(page, OTHERS[0])
    page.tap("[data-kind=zones]")
    for corner in [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8)]:
        page.touchscreen.tap(*at(*corner))
    page.tap("#finish")
    page.tap("[data-kind=lines]")
    finger = page.context.new_cdp_session(page)
    for kind, y in [("Start", 0.1), ("Move", 0.4), ("Move", 0.6), ("Move", 0.9), ("End", None)]:
        points = [dict(zip("xy", at(0.4, y), strict=True))] if y else []
        finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    assert page.evaluate("editor.scrollWidth <= editor.clientWidth")
    scene = copied_scene(page, tmp_path)
    assert scene.zones[0].points == near((0.2, 0.2), (0.8, 0.2), (0.8, 0.8))
    assert scene.lines[0].points == near((0.4, 0.1), (0.4, 0.9))


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_the_snapshot_closes_by_its_button_and_its_backdrop_but_not_its_picture(visit, device):
    page = visit(**device)
    dialog = page.locator("#snapshot")
    press = page.tap if device else page.click
    for close in (lambda: press("#snapshot button"), lambda: page.mouse.click(2, 2)):
        press("#events button:enabled")
        press("#scenery")
        expect(dialog).to_be_visible()
        close()
        expect(dialog).to_be_hidden(timeout=10_000)


def test_every_other_control_does_its_job(visit):
    page = visit(viewport={"width": 1700, "height": 900})
    view = page.locator("[data-name=gate] .view")
    usual = view.bounding_box()["width"]
    view.click()
    assert view.bounding_box()["width"] > 2 * usual
    view.click()
    assert view.bounding_box()["width"] == usual
    page.set_viewport_size({"width": 1100, "height": 900})  # too narrow for two columns of cameras
    usual = view.bounding_box()["height"]
    view.click()
    assert view.bounding_box()["height"] > 1.3 * usual
    view.click()
    expect(page.locator("[data-name=dead] .draw")).to_be_disabled()
    for camera, shown in [("dead", False), ("gate", True), ("dead", False), ("", True)]:
        page.select_option("#filter", camera)
        expect(page.locator("#no-events")).to_be_visible(visible=not shown)

    edit(page, "gate")
    editor, zones = page.locator("#editor"), page.locator("[data-kind=zones]")
    for leave in (zones.click, lambda: page.keyboard.press("Escape")):
        zones.click()
        expect(zones).to_have_attribute("aria-pressed", "true")
        leave()
        expect(zones).to_have_attribute("aria-pressed", "false")
    page.locator("#shapes .lines").get_by_text("Delete").click()
    expect(page.locator("#yaml")).to_have_value(re.compile("^zones:"))
    editor.get_by_text("Close").click()
    expect(editor).to_be_hidden()
    edit(page, "gate")
    expect(page.locator("#shapes li")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(editor).to_be_hidden()

    page.set_viewport_size(PHONE["viewport"])
    expect(page.locator("#recent h2")).not_to_be_in_viewport()
    page.click("#to-events")
    expect(page.locator("#recent h2")).to_be_in_viewport()
