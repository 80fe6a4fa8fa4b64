"""The service's YAML file. Users keep these, so every key here is kept for good."""

import ipaddress
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tercel.app.serve.config import section
from tercel.app.serve.config.cameras import CameraConfig, CameraReader
from tercel.app.serve.config.section import ConfigError, Reader, read_section
from tercel.app.serve.config.variables import mask
from tercel.common.errors import ModelError, UsageError
from tercel.common.text import parse_yaml, read_text


@dataclass(frozen=True)
class EventsConfig:
    dir: Path
    max_mb: float = 1000


@dataclass(frozen=True)
class HttpConfig:
    host: str = "127.0.0.1"
    port: int = 8420
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class MqttConfig:
    host: str
    port: int
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    prefix: str = "tercel"


@dataclass(frozen=True)
class Config:
    path: Path
    cameras: list[CameraConfig]
    threads: int | None
    events: EventsConfig
    http: HttpConfig
    mqtt: MqttConfig | None


_HOMES = {
    "source": "a camera, as in `cameras: {gate: {source: ...}}`",
    **dict.fromkeys(("lines", "zones", "ignore"), "a camera's `scene:`"),
    **dict.fromkeys(("dir", "max_mb"), "`events:`"),
    **dict.fromkeys(("host", "port", "password"), "`http:` or `mqtt:`"),
    **dict.fromkeys(("username", "tls", "prefix"), "`mqtt:`"),
}
_ADVICE = {
    **{key: f"belongs under {home}; indent it there." for key, home in _HOMES.items()},
    **dict.fromkeys(
        ("threads", "cameras", "events", "http", "mqtt"),
        "is for the whole service; move it to the top level, with no indent.",
    ),
    "max_frames": "cannot apply, since the service never ends; leave it out.",
    "show": "cannot apply; the service's page shows the cameras.",
    "profile": "cannot apply; /metrics gives the time of each stage.",
    "output": "cannot apply, since the service keeps no video; leave it out.",
}

_port = section.number(1, 65535, "a port from 1 to 65535", whole=True)
_megabytes = section.number(0.1, 1e9, "a number of megabytes, 0.1 or more")


def read_config(path: Path) -> Config:
    """Raises `ConfigError` with every mistake that shows without loading a model."""
    try:
        document = parse_yaml(mask(read_text(path, "config")), path, holds_secrets=True)
    except ModelError as error:
        raise UsageError(str(error)) from None
    if not isinstance(document, dict):
        document = {}

    folder = path.absolute().parent
    cameras = CameraReader(folder)
    mistakes: list[str] = []
    sections = dict.fromkeys(("cameras", "events", "http", "mqtt"), lambda given: given)
    readers = {**sections, "threads": section.count, **cameras.options}
    top = read_section(document, "", readers, mistakes, _ADVICE)
    shared = {key: value for key, value in top.items() if key in cameras.options}

    def read(name: str, readers: Mapping[str, Reader]) -> dict[str, Any]:
        values = read_section(top.get(name), f"{name}.", readers, mistakes, _ADVICE)
        return {key: value for key, value in values.items() if value is not None}

    camera_configs = cameras.read(top.get("cameras"), shared, mistakes, _ADVICE)
    events = read("events", {"dir": cameras.beside, "max_mb": _megabytes})
    login = {"host": _host, "port": _port, "password": section.secret}
    http = HttpConfig(**read("http", login))
    if not is_loopback(http.host) and http.password is None and "password" not in top["http"]:
        mistakes.append(
            f"http.host is {http.host}, which other machines can reach; add http.password, or"
            " leave the host out to listen on 127.0.0.1."
        )
    tls: Reader = partial(_tls, cameras=cameras)
    mqtt = read("mqtt", {**login, "username": section.text, "tls": tls, "prefix": _prefix})
    if "mqtt" in top and section.lacks(top["mqtt"], "host"):
        mistakes.append("mqtt.host is missing; give the broker's name or address.")
    if "password" in mqtt and section.lacks(top["mqtt"], "username"):
        mistakes.append("mqtt.password needs mqtt.username; add that.")
    if mistakes:
        raise ConfigError(path, mistakes)

    return Config(
        path,
        camera_configs,
        top.get("threads"),
        EventsConfig(**{"dir": folder / "events", **events}),
        http,
        MqttConfig(**{"port": 8883 if "tls" in mqtt else 1883, **mqtt}) if mqtt else None,
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host(given: Any) -> str:
    host = section.text(given).strip().strip("[]")
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", host, re.ASCII):
            raise UsageError(
                "is not a bare name or address; leave out any scheme, and give the port and the"
                " login under their own keys."
            ) from None
    return host


def _tls(given: Any, cameras: CameraReader) -> ssl.SSLContext | None:
    if section.is_boolean(given):
        return ssl.create_default_context() if section.boolean(given) else None
    try:
        context = ssl.create_default_context(cafile=cameras.beside(given))
    except OSError:
        raise UsageError(
            f"is {section.shown(given)}; give true, false, or the PEM file of the authority that"
            " signed the broker's certificate."
        ) from None
    # Python 3.13 would refuse the authorities that people make with the usual openssl recipe.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _prefix(given: Any) -> str:
    prefix = section.text(given).strip("/")
    if not re.fullmatch(r"[^$+#][^+#]{0,200}", prefix) or not prefix.isprintable():
        raise UsageError(
            f"is {section.shown(given)}; give the start of a topic, without +, # or a first $."
        )
    return prefix
