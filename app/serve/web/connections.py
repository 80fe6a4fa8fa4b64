"""A limit on open connections and on their time, so that cameras never lack a file descriptor.

uvicorn waits for a first request for ever, and its own limit answers 503 but closes nothing. Here
a newcomer is always let in and an old connection makes room, so /healthz answers during a flood.
"""

import asyncio
import ipaddress
import resource
from collections import Counter
from typing import Any, cast

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 256
PATIENCE_SECONDS = 15.0  # for a request to arrive whole, and again for its answer to be taken

Ends = tuple[tuple[Any, ...], tuple[Any, ...]]  # the host and port of the client, and of the server


def origin(host: str) -> str:
    """What counts as one client. An IPv6 machine can choose any address in its /64."""
    address = ipaddress.ip_address(host)
    if isinstance(address, ipaddress.IPv4Address):
        return host
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


class Connections:
    """Wraps the application, to see what each connection does. uvicorn must use `protocol`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._most = min(MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        self._open: dict[Ends, _Connection] = {}  # oldest first

    @property
    def protocol(self) -> type[asyncio.Protocol]:
        connections = self

        class Limited(H11Protocol):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(cast(asyncio.Transport, transport))
                self.__connection = _Connection(cast(asyncio.Transport, transport))
                connections._admit(self.__connection)

            def connection_lost(self, exc: Exception | None) -> None:
                super().connection_lost(exc)
                connections._drop(self.__connection)

        return Limited

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ends = (tuple(scope["client"] or ()), tuple(scope["server"] or ()))
        if (connection := self._open.get(ends)) is None:
            # It was dropped. uvicorn logs an error if this returns before it has noticed.
            while (await receive())["type"] != "http.disconnect":
                pass
            return

        async def watched_send(message: Message) -> None:
            connection.awaits_answer = False
            if message.get("more_body"):
                connection.is_stream = True
                connection.timer.cancel()
            await send(message)

        connection.awaits_answer = True
        connection.restart_timer()
        try:
            async with asyncio.timeout(None) as connection.handling:
                await self._app(scope, receive, watched_send)
        except TimeoutError:
            if not connection.has_ended:
                raise
        finally:
            connection.handling = None
            connection.awaits_answer = connection.is_stream = False
            connection.restart_timer()

    def _admit(self, connection: "_Connection") -> None:
        self._open[connection.ends] = connection
        if len(self._open) > self._most:
            self._drop(self._least_needed())

    def _least_needed(self) -> "_Connection":
        """The oldest idle connection of the client that has the most.

        The newest quarter are spared, since their requests may not have been read yet.
        """
        counts = Counter(each.origin for each in self._open.values())
        settled = list(self._open.values())[: self._most * 3 // 4]
        return min(settled, key=lambda c: (c.is_stream, -counts[c.origin], c.awaits_answer))

    def _drop(self, connection: "_Connection") -> None:
        if self._open.get(connection.ends) is connection:
            del self._open[connection.ends]
        connection.end()


class _Connection:
    def __init__(self, transport: asyncio.Transport) -> None:
        client, server = (transport.get_extra_info(end) or () for end in ("peername", "sockname"))
        self.ends: Ends = (tuple(client[:2]), tuple(server[:2]))
        self.origin = origin(client[0]) if client else ""
        self.awaits_answer = self.is_stream = False
        self.handling: asyncio.Timeout | None = None  # by which its request can be given up
        self._transport, self.has_ended = transport, False
        self.timer = self._new_timer()

    def restart_timer(self) -> None:
        self.timer.cancel()
        if not self.has_ended:
            self.timer = self._new_timer()

    def end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self.timer.cancel()
            self._transport.abort()  # `close` would wait for a client that does not read
            if self.handling:
                self.handling.reschedule(0)

    def _new_timer(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self.end)
