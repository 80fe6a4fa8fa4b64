"""Certificates, and the kinds of password that a camera may ask for."""

import pytest

import tercel
from tercel.preprocess.sources.web import refusals
from tests.preprocess.sources.live.test_http import playlist
from tests.support.clips import write_clip
from tests.support.streams import RtspServer, self_signed
from tests.support.web_cameras import WebCamera


@pytest.fixture
def web(tmp_path):
    with WebCamera(tmp_path, self_signed(tmp_path / "own.pem")) as web:
        yield web


def count(address, **options):
    return len(list(tercel.frames(address, max_frames=2, **options)))


def assert_checked_only_on_request(address, certificate, monkeypatch):
    assert count(address) == 2
    with pytest.raises(tercel.TercelError, match=r"is not trusted \(self.signed certificate\)"):
        count(address, verify_tls=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert count(address, verify_tls=True) == 2


@pytest.mark.parametrize("path", ["mjpeg", "a.ts", "a.m3u8"])
def test_https_is_checked_only_on_request(web, tmp_path, monkeypatch, path):
    write_clip(tmp_path / "a.ts", 10)
    (tmp_path / "a.m3u8").write_text(playlist(["a.ts"], 1) + "#EXT-X-ENDLIST\n")
    assert_checked_only_on_request(web.url(path), tmp_path / "own.pem", monkeypatch)


def test_rtsps_is_checked_only_on_request(tmp_path, monkeypatch):
    with RtspServer(tmp_path, tls=True) as server:
        server.publish("gate")
        address = server.url("gate", scheme="rtsps")
        assert_checked_only_on_request(address, server.certificate, monkeypatch)


def test_a_trusted_certificate_of_another_host_is_refused(tmp_path, monkeypatch):
    certificate = self_signed(tmp_path / "other.pem", "DNS:other.example")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with WebCamera(tmp_path, certificate) as web, pytest.raises(tercel.TercelError) as refusal:
        count(web.url(), verify_tls=True)
    assert "mismatch" in str(refusal.value)


def test_a_missing_file_of_certificates_is_named(web, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "nope.pem")
    with pytest.raises(tercel.TercelError, match=r"SSL_CERT_FILE is nope\.pem, which is not a"):
        count(web.url(), verify_tls=True)


def test_the_segments_of_a_playlist_are_checked_too(web, tmp_path, monkeypatch):
    write_clip(tmp_path / "a.ts", 10)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    with WebCamera(tmp_path, self_signed(tmp_path / "other.pem")) as other:
        (tmp_path / "a.m3u8").write_text(playlist([other.url("a.ts")], 1) + "#EXT-X-ENDLIST\n")
        with pytest.raises(tercel.TercelError, match="is not trusted"):
            count(web.url("a.m3u8"), verify_tls=True)
        assert other.requests == 0
        assert count(web.url("a.m3u8")) == 2


@pytest.mark.parametrize(
    ("offered", "is_known"),
    [
        (["MD5"], True),
        (["SHA-256", "MD5"], True),
        (["SHA-256"], "SHA-256" in refusals.KNOWN_DIGESTS),
        (["MD5", "SHA-256"], "SHA-256" in refusals.KNOWN_DIGESTS),
        (["SHA3-512"], False),
    ],
)
def test_the_password_is_blamed_only_if_it_could_be_sent(offered, is_known):
    with WebCamera() as web:
        web.challenges = [f'Digest realm="c", nonce="n", algorithm={name}' for name in offered]
        with pytest.raises(tercel.TercelError) as refusal:
            count(web.url(login="admin:secret"))
    assert any(login.startswith("Digest ") for login in web.logins) == is_known
    cause = "refused the user name or password" if is_known else f"as a {offered[-1]} digest"
    assert cause in str(refusal.value)
