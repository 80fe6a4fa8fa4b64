"""The listening socket, and uvicorn in a thread of its own."""

import errno
import logging
import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from tercel.app.serve.config.service import HttpConfig
from tercel.app.serve.web.connections import Connections
from tercel.common.errors import TercelError

_ACCEPTED_AT_ONCE = 8  # each holds a descriptor before `Connections` can count it
_BACKLOG = 2048  # connections that wait in the kernel, without a descriptor

# Connections inherit these. A slow viewer then lags by a few pictures rather than by megabytes,
# and one that has vanished is dropped within about a minute.
_SOCKET_OPTIONS = (
    (socket.SOL_SOCKET, "SO_SNDBUF", 128 << 10),
    (socket.SOL_SOCKET, "SO_KEEPALIVE", 1),
    (socket.IPPROTO_TCP, "TCP_NODELAY", 1),
    (socket.IPPROTO_TCP, "TCP_KEEPIDLE", 30),
    (socket.IPPROTO_TCP, "TCP_KEEPINTVL", 10),
    (socket.IPPROTO_TCP, "TCP_USER_TIMEOUT", 60_000),
)


def listen(config: HttpConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (config.host, config.port),
            family=family,
            backlog=_BACKLOG,
            dualstack_ipv6=config.host == "::",
        )
    except (OSError, ValueError) as error:
        causes = {
            errno.EADDRINUSE: "it is in use; stop the program that has it, or change http.port",
            errno.EACCES: "that needs root; choose an http.port above 1023",
        }
        cause = causes.get(
            getattr(error, "errno", 0), "that is no address of this machine; correct http.host"
        )
        raise TercelError(
            f"Cannot listen on port {config.port} of {config.host}: {cause}."
        ) from None
    for level, name, value in _SOCKET_OPTIONS:
        if hasattr(socket, name):
            listener.setsockopt(level, getattr(socket, name), value)
    return listener


def page_address(config: HttpConfig) -> str:
    host = socket.gethostname() if config.host in ("0.0.0.0", "::") else config.host
    return f"http://{f'[{host}]' if ':' in host else host}:{config.port}/"


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio takes one number for both the backlog and how many it accepts at once."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_BACKLOG)


class WebServer:
    def __init__(self, application: ASGIApp, listener: socket.socket) -> None:
        # It warns of every malformed request, with which anyone could fill the log.
        logging.getLogger("uvicorn").setLevel(logging.ERROR)
        connections = Connections(application)
        settings = uvicorn.Config(
            connections,
            loop="asyncio",
            http=connections.protocol,
            backlog=_ACCEPTED_AT_ONCE,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        self._server = _Server(settings)
        self.thread = threading.Thread(
            target=self._server.run, args=([listener],), name="tercel-web", daemon=True
        )

    def stop(self) -> None:
        self._server.should_exit = True
