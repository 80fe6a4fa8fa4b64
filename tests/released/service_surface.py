"""What programs can rely on of a running `tercel serve`, one line each."""

import json
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families

from tercel.app.serve.web import routes
from tests.support.broker import Broker
from tests.support.services import GATE, YARD, ServeThread
from tests.support.streams import wait_until

CAMERAS = {"CAMERA": {"source": "brick.mp4", "scene": GATE | YARD, "motion": True}}
_CHOSEN_BY_USERS = {"gate": "LINE", "yard": "ZONE", "brick": "LABEL"}


def service_surface(folder):
    with Broker(folder) as broker, patch.object(routes, "Route", wraps=routes.Route) as route:
        listener = broker.listen()
        with ServeThread(
            folder, CAMERAS, mqtt={"host": "127.0.0.1", "port": broker.port}
        ) as served:
            # Each key is there only at some times.
            served.until(lambda: len({e["type"] for e in served.json("/api/events")}) == 3)
            cameras = served.until(lambda: _while_occupied(served.json("/api/cameras")))
            metrics = served.until(lambda: _with_objects(served.get("/metrics").body.decode()))
            yield from _keys("/api/cameras", cameras)
            yield from _keys("/api/events", served.json("/api/events"))
            yield from _keys("/healthz", served.json("/healthz"))
            for kind in ("cross", "exit"):
                wait_until(lambda kind=kind: f'"{kind}"' in "".join(listener.on(_topic("events"))))
            served.until(
                lambda: any(
                    counts["zones"]["yard"] and counts["totals"]["lines"]["gate"]
                    for counts in map(json.loads, listener.on(_topic("counts")))
                )
            )

    paths = (call.args[0] for call in route.call_args_list)
    yield from (f"route {path}" for path in paths if not path.startswith("/page/"))
    for topic, text in listener.heard:
        yield f"topic {topic}"
        if topic in (_topic("events"), _topic("counts")):
            yield from _keys(f"topic {topic}", json.loads(text))
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            labels = ",".join(sorted(sample.labels))
            if not sample.name.startswith("tercel_process_"):  # those are prometheus-client's
                yield f"metric {sample.name}{{{labels}}} {family.type}"
            if "stage" in sample.labels:
                yield f"metric {family.name} stage {sample.labels['stage']}"


def _topic(name):
    return f"tercel/CAMERA/{name}"


def _while_occupied(cameras):
    return cameras["CAMERA"]["counts"]["zones"]["yard"] and cameras


def _with_objects(metrics):
    return "tercel_objects{" in metrics and metrics


def _keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(path, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (inner := f"{path} {_CHOSEN_BY_USERS.get(key, key)}")
            yield from _keys(inner, item)
