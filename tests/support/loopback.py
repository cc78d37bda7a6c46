"""An HTTP server on loopback that answers with a function."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: object = b""
    """Bytes, or a value to send as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


def make_certificate(folder):
    """Return a self-signed certificate for 127.0.0.1, with its key beside it. Clients trust it by SSL_CERT_FILE."""
    path, key = folder / "loopback.pem", ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    names = ("-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-out", path, "-keyout", path.with_suffix(".key"))
    subprocess.run(["openssl", "req", "-x509", *key, *names, *files], check=True, capture_output=True)
    return path


@contextmanager
def serve(answer, certificate=None):
    """Yields the URL. `answer(request)` gives a Response, or None to hang up. What it raises fails the test.

    With a `certificate`, it serves HTTPS.
    """
    failures = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            try:
                response = answer(Request(self.command, self.path, headers, body))
            except Exception as failure:
                failures.append(failure)
                return
            if response is None:
                return
            body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            with suppress(ConnectionError):
                self.send_response(response.status)
                for name, value in {"Content-Length": len(body), **response.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            if failures:
                raise failures[0]
