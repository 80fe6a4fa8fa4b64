import random
import string
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest

from tercel.common.errors import UsageError
from tercel.preprocess.sources.address import Address, fill_in, is_address, public


def logins(text):
    """As a server will get them."""
    parts = [urlsplit(url) for url in Address.parse(text).secret_urls()]
    return [unquote(part.netloc.rpartition("@")[0]) for part in parts]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("rtsp://cam/live", "rtsp://cam/live"),
        (" RTSP://admin:hunter2@cam:554/live ", "rtsp://cam:554/live"),
        ("rtsp+udp://me@mail.example:hunter2@[fe80::1]:554", "rtsp+udp://[fe80::1]:554"),
        ("rtsp://admin:123/hunter2@cam/live", "rtsp://cam/live"),
        ("rtsp://admin:a@b/c?hunter2=#@cam/live", "rtsp://cam/live"),
        ("rtsp://admin:hunter2@10.0.0.2/live@1", "rtsp://10.0.0.2/live@1"),
        ("http://cam/clip@2x.mp4#t=1", "http://cam/clip@2x.mp4"),
        ("http://cam:81/v.cgi?user=a&pwd=my@hunter2", "http://cam:81/v.cgi"),
        ("http://cam/v?x=hunter2&channel=1&subtype=0", "http://cam/v?channel=1&subtype=0"),
        ("http://cam/v?hunter2", "http://cam/v"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1.sdp", "rtsp://cam/..."),
        ("rtps://admin:hunter2@cam/live", "rtps://cam/live"),
        ("rtsp:/admin:hunter2@cam/live", "rtsp:/cam/live"),
        ("rtsp//admin:hunter2@cam/live", "rtsp//cam/live"),
        ("rtsp;//admin:hunter2@cam/live", "rtsp;//cam/live"),
        ("rtsp:\\\\admin:hunter2@cam", "rtsp:\\\\cam"),
        ("'rtsp://admin:hunter2@cam/live'", "'rtsp://cam/live'"),
        ("admin:hunter2@cam/live", "cam/live"),
        ("admin:hunter2/x@cam/live", "cam/live"),
        ("10.0.0.2/v.cgi?password=hunter2", "10.0.0.2/v.cgi"),
        ("rtsp://admin:hunter2", "rtsp://..."),
        ("rtsp://admin:hunter2/live", "rtsp://..."),
        ("rtsp:///admin:hunter2@cam/live", "rtsp://cam/live"),
        ("rtsp://admin:hunter2@cam:99999/live", "rtsp://cam:99999/live"),
    ],
)
def test_what_is_shown_of_an_address(typed, shown):
    assert public(typed) == shown


@pytest.mark.parametrize(
    "text", ["a.mp4", "clips/a@2x.mp4", "C:\\a@b.mp4", "/12:30@gate.mp4", "key=a.npy", "http/a.mp4"]
)
def test_paths_are_no_addresses(text):
    assert not is_address(text)


def test_a_file_that_looks_like_an_address_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "12:30@gate.mp4").touch()
    assert not is_address("12:30@gate.mp4")


def test_any_password_survives_raw_or_encoded_and_is_never_shown():
    rng = random.Random(0)
    for _ in range(3000):
        password = "".join(rng.choices(string.punctuation + " ab1é" + "@/?#%:" * 3, k=12))
        for typed in (password, quote(password, safe="")):
            address = f"rtsp://admin:{typed}@camera.example/live?channel=1"
            assert f"admin:{password}" in logins(address)
            assert public(address) == "rtsp://camera.example/live?channel=1"
            hosts = {urlsplit(url).hostname for url in Address.parse(address).secret_urls()}
            assert hosts == {"camera.example"}


def test_only_a_password_that_could_be_either_is_tried_twice():
    assert logins("rtsp://a:100%@cam") == ["a:100%"]
    assert logins("rtsp://a:b%40c@cam") == ["a:b@c", "a:b%40c"]


@pytest.mark.parametrize("typed", ["ftp://a:hunter2@cam", "rtsp://a:hunter2", "a:hunter2@cam"])
def test_a_mistyped_address_is_refused_with_the_right_form(typed):
    with pytest.raises(UsageError, match="rtsp://USER:PASSWORD@HOST") as refusal:
        Address.parse(typed)
    assert "hunter2" not in str(refusal.value)


def test_a_login_that_ffmpeg_would_cut_short_is_refused():
    with pytest.raises(UsageError, match="limit of 127"):
        Address.parse(f"rtsp://admin:{'#' * 41}@cam")


def test_variables_stand_for_exactly_themselves():
    secret = "a@b.c/d?e=%41&#: +"
    values = {"S": secret, "HOST": "cam:554", "ALL": "rtsp://a:b@cam/x", "DIR": "/my clips"}.get
    filled = fill_in("rtsp://admin:${S}@${HOST}/live?token=${S}", values)
    assert logins(filled)[0] == f"admin:{secret}"
    assert parse_qs(urlsplit(Address.parse(filled).secret_urls()[0]).query) == {"token": [secret]}
    assert public(filled) == "rtsp://cam:554/live"
    assert fill_in("${ALL}", values) == "rtsp://a:b@cam/x"
    assert fill_in("${DIR}/a@2x.mp4", values) == "/my clips/a@2x.mp4"
