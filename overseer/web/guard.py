"""Who may reach the page. The token is only ever in this process's memory, and in the link that it printed.

Browsers send a cookie to every port of a host, and an agent can serve on another. So the page lives under a random
path, and the cookie is for that path alone.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_COOKIE = "overseer"
_LARGEST_BODY = 1024 * 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    hosts: Collection[str]
    """The host names of proxies, in lower case."""
    read_only: bool
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    path: str = field(default_factory=lambda: f"/{secrets.token_urlsafe(12)}")


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http":
            await (_instead(Request(scope), access) or app)(scope, receive, with_headers)

    return serve


def _instead(request: Request, access: Access) -> Response | None:
    """Return the answer to a request that is not to reach the page."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if _name_of(f"//{host}") not in (*_LOOPBACK, *access.hosts):
        return _refusal("This host name is not allowed. For a proxy, run `overseer web --allow-host NAME`.")
    is_own = origin in (f"http://{host}", f"https://{host}") or _is_proxys(origin, host, access)
    if not is_own and (origin is not None or request.method != "GET"):
        return _refusal("This request comes from another site.")
    if request.method == "GET" and _is_token(request.query_params.get("token"), access):
        response = RedirectResponse(f"{access.path}/", 303)
        response.set_cookie(_COOKIE, access.token, path=access.path, httponly=True, samesite="lax")
        return response
    if not _is_token(request.cookies.get(_COOKIE), access):
        return _refusal("Open the link that `overseer web` printed. Each start has a new one.")
    if request.method != "GET":
        length = request.headers.get("content-length", "")
        if access.read_only:
            return _refusal("This link can change nothing.")
        if not (length.isdecimal() and int(length) <= _LARGEST_BODY):
            return PlainTextResponse("That is too long.", 413)
    return None


def _is_proxys(origin: str | None, host: str, access: Access) -> bool:
    """Some proxies put their own target in Host. Any other port of the proxy's name is another site."""
    named = [f"{scheme}://{name}" for scheme in ("http", "https") for name in access.hosts]
    return _name_of(f"//{host}") in _LOOPBACK and origin in named


def _name_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _is_token(given: str | None, access: Access) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), access.token.encode())


def _refusal(why: str) -> Response:
    return PlainTextResponse(why, 403)
