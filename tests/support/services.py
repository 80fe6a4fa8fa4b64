"""`tercel serve` with a tiny model that finds a red brick, as a process or inside the test's."""

import base64
import http.client
import json
import os
import subprocess
import threading
import time
from collections import namedtuple
from functools import cache
from pathlib import Path

import cv2
from prometheus_client.parser import text_string_to_metric_families

from tercel.app.serve.config.service import read_config
from tercel.app.serve.service import Service
from tests.support.clips import write_clip
from tests.support.detectors import Body, scene, yolov8
from tests.support.models import to_tflite
from tests.support.runs import TERCEL
from tests.support.streams import free_port, wait_until

SIZE = (128, 96)
GATE = {"lines": {"gate": [[0.5, 0], [0.5, 1]]}}
YARD = {"zones": {"yard": [[0, 0], [1, 0], [1, 1], [0, 1]]}}

Reply = namedtuple("Reply", "status headers body")


@cache
def _model():
    body = Body()  # with redness all or nothing, since a stream's compression dulls it
    body.redness = body.g.minimum(body.g.relu(body.mix(body.redness, [[4]], -1.5)), 1.0)
    return to_tflite(yolov8(body))


def write_brick_files(folder):
    """A model, its labels, and a brick that crosses the picture and returns in 3.2 seconds."""
    (folder / "red.tflite").write_bytes(_model())
    (folder / "labels.txt").write_text("a\nb\nbrick\n")
    lefts = [*range(8, 88, 5), *range(88, 8, -5)]
    pictures = [scene(*SIZE, [left, 30, left + 32, 62]) for left in lefts]
    write_clip(folder / "brick.mp4", pictures, options={"crf": "5", "preset": "ultrafast"})


def event(number, day="2031-05-04", source="gate", **keys):
    made = {"id": f"{number:016x}", "type": "cross", "source": source, "label": "brick"}
    made |= {"name": "gate", "direction": "in", "box": [1, 2, 3, 4]}
    moment = f"{number // 60000 % 60:02}:{number // 1000 % 60:02}.{number % 1000:03}"
    return made | {"timestamp": f"{day}T10:{moment}+00:00"} | keys


class _Served:
    """The config has these settings and a free port. YAML reads JSON."""

    def __init__(self, folder, cameras=None, password=None, http=None, **settings):
        self.folder, self.port, self.password = Path(folder), free_port(), password
        if not (self.folder / "red.tflite").exists():
            write_brick_files(self.folder)
        self.config = self.folder / "serve.yaml"
        document = {"model": "red.tflite", "labels": "labels.txt", "score": 0.2, **settings}
        document["cameras"] = cameras or {"gate": {"source": "brick.mp4", "scene": GATE}}
        document["http"] = {"port": self.port} | ({"password": password} if password else {})
        document["http"] |= http or {}
        self.config.write_text(json.dumps(document))
        self.url = f"http://127.0.0.1:{self.port}/"

    def request(self, path, method="GET", password=..., **headers):
        """The connection, for a stream that is to be read bit by bit."""
        if (password := self.password if password is ... else password) is not None:
            login = base64.b64encode(f"anyone:{password}".encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, headers=headers)
        return connection

    def get(self, path, **keywords):
        connection = self.request(path, **keywords)
        try:
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def json(self, path):
        reply = self.get(path)
        assert reply.status == 200, reply
        return json.loads(reply.body)

    def camera(self, name="gate"):
        return self.json("/api/cameras")[name]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = [s for family in families for s in family.samples if s.name == name]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    def analyses(self, *names, frames=5):
        """Wait until each of these cameras has analysed some more frames."""
        before = self.json("/api/cameras")
        for name in names:
            goal = before[name]["frames"] + frames
            self.until(lambda name=name, goal=goal: self.camera(name)["frames"] >= goal)

    def until(self, condition, seconds=90):
        """Like `wait_until`, but asks seldom enough to leave the service some time."""
        return wait_until(lambda: condition() or time.sleep(0.05), seconds)

    def logged_events(self):
        logs = sorted((self.folder / "events").glob("*.jsonl"))
        return [json.loads(line) for log in logs for line in log.read_bytes().split(b"\n")[:-1]]


class ServeProcess(_Served):
    command, process = TERCEL, None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process:
            self.process.kill()
            self.process.wait()

    def launch(self, *flags, **environment):
        with (self.folder / "serve.log").open("w") as log:
            command = [*self.command, "serve", self.config, *flags]
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment
            )

    def start(self, *flags, **environment):
        self.launch(*flags, **environment)
        wait_until(lambda: "Watching" in self.log or self.process.poll() is not None, 240)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    def stop(self):
        """Fails unless SIGTERM ends it cleanly within the 3 seconds that are promised."""
        self.process.terminate()
        assert self.process.wait(3) == 0, self.log
        assert "Traceback" not in self.log


class ServeThread(_Served):
    """For tests that reach inside. A thread stands in for the main one."""

    def __enter__(self):
        self._cv2_threads = cv2.getNumThreads()
        self.service = Service(read_config(self.config)).__enter__()
        self._main = threading.Thread(target=self._tend)
        self._main.start()
        return self

    def __exit__(self, *exception):
        self.service.__exit__()
        self._main.join()
        cv2.setNumThreads(self._cv2_threads)

    def _tend(self):
        while not self.service.status.stopping:
            self.service.tend()
            time.sleep(0.05)
