"""The service: how its parts are made, started and stopped."""

import gc
import json
import logging
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NoReturn, Self

import cv2

from tercel.app.demo_clip import fetch_clip
from tercel.app.interrupts import uninterrupted
from tercel.app.serve.cameras.camera import Camera
from tercel.app.serve.cameras.fair_semaphore import FairSemaphore
from tercel.app.serve.cameras.shared_models import chosen_labels, load_models
from tercel.app.serve.config.cameras import DEMO_SOURCE, CameraConfig
from tercel.app.serve.config.service import Config, MqttConfig
from tercel.app.serve.events.day_files import StoredEvent
from tercel.app.serve.events.store import EventStore
from tercel.app.serve.events.writer import EventWriter
from tercel.app.serve.mqtt.discovery import announcements
from tercel.app.serve.mqtt.publisher import MAX_WAITING, Publisher
from tercel.app.serve.process import resources, systemd
from tercel.app.serve.status import Status
from tercel.app.serve.web.metrics import Metrics
from tercel.app.serve.web.routes import Routes
from tercel.app.serve.web.server import WebServer, listen, page_address
from tercel.inference.jit.heap import share_heaps

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_TRIM_SECONDS = 15.0
_FRAME_SECONDS = 0.3  # the wait, at a stop, for the frames that are being analysed


class Service:
    """The constructor checks all that can fail, cheapest first. `with` starts the threads."""

    def __init__(self, config: Config) -> None:
        cores = resources.confine_to(config.threads)
        share_heaps()  # or each reconnect's new thread would get a heap of its own
        cv2.setNumThreads(1)
        # A core for each frame is fastest, so a frame gets several only if there are few cameras.
        at_once = min(cores, len(config.cameras))
        turns = FairSemaphore(at_once)
        with ExitStack() as on_failure:
            listener = on_failure.enter_context(listen(config.http))
            models = load_models(config, cores // at_once)
            cameras = [_with_demo_clip(camera) for camera in config.cameras]
            store = EventStore(config.events, {c.name: c.options.scene for c in cameras})
            on_failure.pop_all()

        self.status = status = Status(config, store, EventWriter(store, self._announce))
        self._metrics = Metrics(status)
        status.cameras = {
            camera.name: Camera(
                camera,
                models[camera.name],
                turns,
                status.store.ledger.totals(camera.name),
                status.event_writer.add,
                partial(self._metrics.observe, camera.name),
            )
            for camera in cameras
        }
        status.publisher = self._make_publisher(config.mqtt) if config.mqtt else None
        self._routes = Routes(status, self._metrics)
        self._web = WebServer(self._routes.application(), listener)
        parts = [status.event_writer, status.publisher, *status.cameras.values(), self._web]
        status.threads = [part.thread for part in parts if part]

    def __enter__(self) -> Self:
        for thread in self.status.threads:
            thread.start()
        return self

    def run(self) -> NoReturn:
        """Only a signal ends it."""
        names, http = ", ".join(self.status.cameras), self.status.config.http
        log.info("Watching %s. Open %s", names, page_address(http))
        systemd.notify("READY=1")
        resources.release_free_memory()
        gc.freeze()  # what is left stays for good, so later collections need not search it
        interval, told = systemd.watchdog_interval(1.0), None
        fed_at = trimmed_at = 0.0
        while True:
            with uninterrupted:
                trouble = self.tend()
            if trouble and trouble != told:
                log.error("%s", trouble)
            told = trouble
            if not trouble and time.monotonic() >= fed_at + interval:
                systemd.notify("WATCHDOG=1")
                fed_at = time.monotonic()
            if time.monotonic() >= trimmed_at + _TRIM_SECONDS:
                resources.release_free_memory()
                trimmed_at = time.monotonic()
            time.sleep(min(_TICK_SECONDS, interval))

    def tend(self) -> str | None:
        for camera in self.status.cameras.values():
            camera.tend()
        return self.status.trouble()

    def __exit__(self, *exception: object) -> None:
        """Each wait is short, so that the other parts still stop cleanly if one hangs."""
        status = self.status
        with uninterrupted:
            status.stopping = True
            systemd.notify("STOPPING=1")
            self._web.stop()
            for camera in status.cameras.values():
                camera.stop()
            watching, start = (
                [camera.thread for camera in status.cameras.values()],
                time.monotonic(),
            )
            _join(watching, start + _FRAME_SECONDS)
            for camera in status.cameras.values():
                camera.end_tracks()  # for a camera whose thread is still in the model
            is_recorded = status.event_writer.stop(0.8)
            unsent = status.publisher.stop(0.6) if status.publisher else None
            if is_recorded:
                status.store.close(unsent["id"] if unsent else None)
            # A camera may still be ending its child process.
            _join([*watching, self._web.thread], start + 1.0)
            if not self._web.thread.is_alive():
                self._routes.close()
            log.info("Stopped.")

    def _announce(self, event: StoredEvent) -> None:
        log.debug("Event: %s", event)
        self._metrics.count(event)
        if self.status.publisher:
            self.status.publisher.send([event])

    def _make_publisher(self, config: MqttConfig) -> Publisher:
        discovery: dict[str, str] = {}
        for camera in self.status.cameras.values():
            labels = chosen_labels(camera.model, camera.config)
            discovery |= announcements(config.prefix, camera.config, labels)
        publisher = Publisher(config, discovery, self._retained_states)
        publisher.send(self.status.store.unsent(MAX_WAITING))
        return publisher

    def _retained_states(self) -> dict[str, str]:
        states = {}
        for name, camera in self.status.cameras.items():
            states[f"{name}/counts"] = json.dumps(camera.counts(), sort_keys=True)
            states[f"{name}/status"] = "online" if camera.health.online else "offline"
        return states


def _with_demo_clip(camera: CameraConfig) -> CameraConfig:
    return replace(camera, source=str(fetch_clip())) if camera.source == DEMO_SOURCE else camera


def _join(threads: Iterable[threading.Thread], deadline: float) -> None:
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
