"""A client of Codex's app server: JSON-RPC over a WebSocket on a Unix socket."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from typing import Any

from websockets.sync.client import unix_connect

_SECONDS = 60
_UNWANTED = (
    *("item/agentMessage/delta", "item/plan/delta", "item/commandExecution/outputDelta"),
    *("item/reasoning/summaryTextDelta", "item/reasoning/textDelta", "turn/diff/updated"),
)


class Refused(Exception):
    """The server answered a call with an error."""


class Client:
    """A connection to the app server. It never answers the server's requests, which are dialogs for the person."""

    def __init__(self, socket: str) -> None:
        self._open = ExitStack()
        # No pings: one that is under way when a laptop falls asleep would end the connection.
        connection = unix_connect(socket, compression=None, max_size=None, ping_interval=None, open_timeout=_SECONDS)
        self._socket = self._open.enter_context(connection)
        self._ids = count()
        self._events: deque[dict[str, Any]] = deque()
        self.call(
            "initialize",
            clientInfo={"name": "overseer", "version": "1"},
            capabilities={"experimentalApi": True, "optOutNotificationMethods": _UNWANTED},
        )
        self._socket.send(json.dumps({"method": "initialized"}))

    def call(self, method: str, **params: object) -> Any:
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while True:
            reply = json.loads(self._socket.recv(_SECONDS))
            if "method" in reply:
                self._events.append(reply)
            elif reply["id"] == number:
                if "error" in reply:
                    raise Refused(reply["error"]["message"])
                return reply["result"]

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the notifications and requests that have arrived, without waiting for more."""
        with suppress(TimeoutError):
            while True:
                event = self._events.popleft() if self._events else json.loads(self._socket.recv(0))
                if "method" in event:
                    yield event["method"], event.get("params") or {}
