"""A scripted model on loopback. A test gives it a rule, and reads what it was asked."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

KEY = "made-up-key-0123456789abcdef"


@dataclass(frozen=True)
class Request:
    system: str
    users: list[str]
    """Every user text of the conversation."""
    new: str
    """The user text since the model last spoke."""
    result: str | None
    """The tool output since the model last spoke."""
    tools: bool
    """False for a harness's side requests, such as for a title. Those are answered, but not recorded."""
    body: dict
    tokens: dict | None = None
    """What the answer says that it used, if the model is metered: `input`, `output` and `cache_read`."""
    path: str = ""


@dataclass(frozen=True)
class Say:
    text: str = "Understood."
    until: threading.Event | None = None
    """Keep streaming until this is set."""


@dataclass(frozen=True)
class Shell:
    command: str
    escalate: bool = False
    """Ask to leave the sandbox, where the harness has one."""


@dataclass(frozen=True)
class Tool(Shell):
    """A call of the tool that `command` names."""

    arguments: dict | None = None
    namespace: str | None = None


@dataclass(frozen=True)
class Fail:
    status: int
    headers: dict = field(default_factory=dict)
    error: dict = field(default_factory=dict)
    """More fields for the error in the body."""


@dataclass(frozen=True)
class Wire:
    """One provider's protocol."""

    path: str
    read: Callable[[dict], Request]
    events: Callable[[Request, Iterator[str] | Shell], Iterator[str]]
    """Server-sent events, without their closing blank line, for pieces of text or a tool call."""


@dataclass
class Model:
    url: str = ""
    key: str = KEY
    rule: Callable[[Request], Say | Shell | Fail] = lambda request: Say()
    side_rule: Callable[[Request], Say | Fail] = lambda request: Say()
    """For side requests, such as Claude Code's about its quota."""
    answered: list[Request] = field(default_factory=list)
    refused: list[Request] = field(default_factory=list)
    metered: bool = False
    """Give each answer its own token counts. Side requests, which harnesses do not report, get none."""
    headers: dict = field(default_factory=dict)
    """More headers for each answer."""
    pages: dict = field(default_factory=dict)
    """The JSON that a GET of each path gives."""

    def heard(self, text):
        """The answered requests that brought `text` to the model."""
        return [request for request in self.answered if text in request.new]

    def on(self, text, reply):
        """Give `reply` to a message that holds `text`, and go on as before with any other."""
        before = self.rule
        self.rule = lambda request: reply if text in request.new else before(request)


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or ())


@contextmanager
def scripted_model(wire):
    model, closing, numbers = Model(), threading.Event(), count(1)

    def pieces(say):
        yield say.text
        while say.until and not (say.until.wait(0.2) or closing.is_set()):
            yield " ."

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def head(self, status, kind, headers=None):
            self.send_response(status)
            for name, value in {"Content-Type": kind, **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()

        def refuse(self, failure):
            status = failure.status
            kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "api_error")
            self.head(status, "application/json", failure.headers)
            error = {"type": "error", "error": {"type": kind, "message": f"scripted failure {status}"} | failure.error}
            self.wfile.write(json.dumps(error).encode())

        def do_GET(self):
            if "Upgrade" in self.headers:  # Told so, a client that asked for a WebSocket turns to HTTP at once.
                self.protocol_version = "HTTP/1.1"
                return self.refuse(Fail(426))
            if (page := model.pages.get(self.path.partition("?")[0])) is None:
                return self.refuse(Fail(404))
            self.head(200, "application/json")
            return self.wfile.write(json.dumps(page).encode())

        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not self.path.partition("?")[0].endswith(wire.path):
                return self.refuse(Fail(404))
            request = replace(wire.read(json.loads(body)), path=self.path)
            if model.metered and request.tools:
                number = next(numbers)
                tokens = {"input": 1000 + number, "output": 50 + number, "cache_read": 20_000 + number}
                request = replace(request, tokens=tokens)
            key = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
            key = key or self.headers.get("Authorization", "").removeprefix("Bearer ")
            rule = model.rule if request.tools else model.side_rule
            reply = rule(request) if key == model.key else Fail(401)
            if request.tools:
                (model.refused if isinstance(reply, Fail) else model.answered).append(request)
            if isinstance(reply, Fail):
                return self.refuse(reply)
            with suppress(OSError):  # An interrupted agent hangs up.
                self.head(200, "text/event-stream", model.headers)
                for event in wire.events(request, pieces(reply) if isinstance(reply, Say) else reply):
                    self.wfile.write(f"{event}\n\n".encode())
            return None

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield model
        finally:
            closing.set()
            server.shutdown()
