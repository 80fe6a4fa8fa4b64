"""A web server on loopback that plays the part of MJPEG cameras, and serves a folder of files."""

import base64
import re
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import cv2

from tests.support.stamps import stamped

PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: SIZE\r\n\r\nJPEG\r\n"


class WebCamera(ThreadingHTTPServer):
    """/mjpeg is the camera, /snapshot its picture, and any other path a file of `folder`.

    Attributes:
        login: "user:password", if one is needed.
        challenges: If any, every request is refused, with these as WWW-Authenticate.
        preamble, part: What the camera sends first, and for each picture.
        logins: Each Authorization header that has come.
        frames_a_connection: After so many, the camera hangs up.
        flowing: While this is clear, nothing is sent, not even an answer.
        ranges, chunked, endless, cut_at, stall_at: How files are served; the last two count bytes.
    """

    login = frames_a_connection = cut_at = stall_at = None
    fps, ranges, chunked, endless = 10, True, False, False
    challenges, preamble, part = (), b"", PART

    def __init__(self, folder=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scheme = "https" if certificate else "http"
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.logins = []
        self.folder = folder and Path(folder)
        self.flowing, self.closing = threading.Event(), threading.Event()
        self.flowing.set()
        self.requests, self.query, self.hang_ups = 0, None, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.hang_up()
        self.closing.set()
        self.flowing.set()
        self.shutdown()
        self.server_close()

    def hang_up(self):
        self.hang_ups += 1

    def url(self, path="mjpeg", login=""):
        return f"{self.scheme}://{login}{'@' if login else ''}127.0.0.1:{self.server_port}/{path}"


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def do_GET(self):
        server = self.server
        server.requests += 1
        server.logins += self.headers.get_all("Authorization", [])
        path, _, query = self.path.partition("?")
        server.query = parse_qs(query)
        server.flowing.wait()
        expected = server.login and f"Basic {base64.b64encode(server.login.encode()).decode()}"
        if server.challenges:
            self.send_response(401)
            for challenge in server.challenges:
                self.send_header("WWW-Authenticate", challenge)
            self.end_headers()
        elif expected and self.headers["Authorization"] != expected:
            self._answer(401, {"WWW-Authenticate": 'Basic realm="camera"'})
        elif path == "/mjpeg":
            self._send_pictures()
        elif path == "/snapshot":
            self._send_file(_jpeg())
        elif server.folder and (file := server.folder / Path(path).name).is_file():
            self._send_file(file.read_bytes())
        else:
            self._answer(404, {})

    def log_message(self, *arguments):
        pass

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_pictures(self):
        server, sent, hang_ups = self.server, 0, self.server.hang_ups
        headers = {"Content-Type": "multipart/x-mixed-replace; boundary=frame"}
        self._answer(200, headers | ({"Transfer-Encoding": "chunked"} if server.chunked else {}))
        while sent != server.frames_a_connection and hang_ups == server.hang_ups:
            jpeg = _jpeg()
            part = server.part.replace(b"SIZE", b"%d" % len(jpeg)).replace(b"JPEG", jpeg)
            part = part if sent else server.preamble + part
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part) if server.chunked else part)
            sent += 1
            time.sleep(1 / server.fps)
            server.flowing.wait()

    def _send_file(self, data):
        server, size = self.server, len(data)
        asked = server.ranges and re.match(r"bytes=(\d+)-", self.headers["Range"] or "")
        start = int(asked[1]) if asked else 0
        if server.chunked:
            self._answer(200, {"Transfer-Encoding": "chunked"})
            self.wfile.write(b"%x\r\n%s\r\n" % (size, data))
            server.closing.wait() if server.endless else self.wfile.write(b"0\r\n\r\n")
            return
        span = {"Content-Range": f"bytes {start}-{size - 1}/{size}"} if asked else {}
        self._answer(206 if asked else 200, span | {"Content-Length": size - start})
        self.wfile.write(data[start : server.cut_at or server.stall_at])
        if server.stall_at:
            server.closing.wait()


def _jpeg():
    return cv2.imencode(".jpg", stamped())[1].tobytes()
