"""An ntfy server: publishing to the topic, and following the reply topic over one outgoing connection."""

import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import anyio
from pydantic import BaseModel, ValidationError

from lab.errors import OverseerError
from lab.settings import Settings
from lab.settings.sections import Ntfy
from lab.text import one_line
from overseer.notify.channel import Message, Unsendable, secret

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import Response

TIMEOUT = 15
SILENCE = 100
"""The server sends a keepalive every 45 s. After two are missed, the connection is taken for dead."""
_MAX_LINE = 256 * 1024
_TURN_SECONDS = 1
_turn = anyio.Lock()


class Event(BaseModel):
    event: str
    id: str = ""
    message: str = ""


@dataclass(frozen=True)
class NtfyChannel:
    settings: Settings
    config: Ntfy
    name: str = "ntfy"

    @property
    def id(self) -> str:
        place = (self.config.url, self.config.topic, self.config.reply_topic)
        return f"ntfy:{hashlib.sha256(ascii(place).encode()).hexdigest()[:16]}"

    @property
    def has_buttons(self) -> bool:
        return self.config.has_buttons

    async def send(self, message: Message) -> None:
        body: dict[str, object] = {"topic": self.config.topic, "title": message.title, "message": message.body}
        if message.id:
            body["sequence_id"] = _sequence_id(message.id)
        if message.buttons:
            # A button's headers are stored in the notice, so they never hold the token that can read.
            headers = self.authorization("reply_token_env")
            tap = {"action": "http", "method": "POST", "url": f"{self.config.url}/{self.config.reply_topic}"}
            tap_with = {**tap, "clear": True, **({"headers": headers} if headers else {})}
            body["actions"] = [{**tap_with, "label": label, "body": value} for label, value in message.buttons.items()]
        async with self._request("POST", "", "token_env", body):
            pass

    async def clear(self, message_id: str) -> None:
        """Dismiss a notice on the phone. An old server refuses this."""
        async with self._request("PUT", f"{self.config.topic}/{_sequence_id(message_id)}/clear", "token_env"):
            pass

    async def try_reply(self) -> None:
        """Post to the reply topic as a button does, and hear it as the eyes do."""
        text = "A test of `overseer notify test`. It answers nothing."
        with anyio.move_on_after(2 * TIMEOUT):
            async with self.replies(since=None) as events:
                async for event in events:
                    if event.event == "open":
                        body = {"topic": self.config.reply_topic, "message": text}
                        async with self._request("POST", "", "reply_token_env", body):
                            pass
                    elif event.message == text:
                        return
        raise OverseerError("a reply was posted but did not come back", "Check that no proxy buffers the stream")

    @asynccontextmanager
    async def replies(self, since: str | None) -> AsyncIterator[AsyncIterator[Event]]:
        """The reply topic's events, from after the message `since`; with `all`, from the oldest that is kept."""
        path = f"{self.config.reply_topic}/json" + (f"?since={since}" if since else "")
        async with self._request("GET", path, "token_env") as response:
            yield _events(response)

    def authorization(self, key: str) -> dict[str, str]:
        """The header for `token_env` or `reply_token_env`. The token is looked up each time."""
        variable = self.config.token_env if key == "token_env" else self.config.reply_token_env
        if not variable:
            return {}
        token = secret(self.settings, f"ntfy.{key}", variable)
        if not re.fullmatch(r"[!-~]+", token):  # The HTTP library would quote it in its error.
            raise OverseerError(f"{variable} does not hold a token", "Set it to the token alone")
        return {"Authorization": f"Bearer {token}"}

    @asynccontextmanager
    async def _request(self, method: str, path: str, token: str, body: object = None) -> AsyncIterator["Response"]:
        """Make a request. No redirect is followed: it could take the token elsewhere, or turn a POST into a GET."""
        import httpx2

        site, headers = self.config.url, {"User-Agent": "lab-overseer", **self.authorization(token)}
        timeout = httpx2.Timeout(TIMEOUT, read=SILENCE if method == "GET" else TIMEOUT)
        try:
            client = httpx2.AsyncClient(headers=headers, timeout=timeout, verify=_trust())
        except (ImportError, ValueError, OSError, httpx2.InvalidURL):
            # Not the library's words: they quote the proxy's address with its password.
            cause = "the environment's proxy or certificate settings cannot be used"
            raise OverseerError(cause, "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE") from None
        try:
            async with client, AsyncExitStack() as stack:
                async with _in_turn():
                    response = await stack.enter_async_context(client.stream(method, f"{site}/{path}", json=body))
                if not response.is_success:
                    raise _refusal(site, response.status_code, token)
                if "text/html" in response.headers.get("content-type", ""):  # As from a hotel's login page.
                    raise OverseerError(f"{site} answers with a web page, not as ntfy does", "Check notify.ntfy.url")
                yield response
        except httpx2.TimeoutException:
            raise OverseerError(f"{site} gave no answer in time", "Check the server and notify.ntfy.url") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = f"{site} cannot be reached: {one_line(str(error), 200) or type(error).__name__}"
            raise OverseerError(cause, "Check the server and notify.ntfy.url") from None


@asynccontextmanager
async def _in_turn() -> AsyncIterator[None]:
    """Wait until the server has begun to answer our last request, unless that one hangs.

    ntfy keeps one current user for each client address. Of two requests that overlap, it may judge one by the other's
    token, or by none, and refuse it with HTTP 403.
    """
    async with AsyncExitStack() as stack:
        with anyio.move_on_after(_TURN_SECONDS):
            await stack.enter_async_context(_turn)
        yield


@cache
def _trust() -> "SSLContext":
    import httpx2

    return httpx2.create_ssl_context()


def _sequence_id(message_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", message_id)[-64:]


def _refusal(site: str, status: int, token: str) -> OverseerError:
    if status in (401, 403):
        needed = "write to the reply topic" if token == "reply_token_env" else "write to the topic and read the replies"
        return OverseerError(f"{site} refuses access (HTTP {status})", f"notify.ntfy.{token} needs a token to {needed}")
    if status == 429:
        return OverseerError(f"the rate limit of {site} is reached")
    failure = Unsendable if status in (400, 413) else OverseerError
    return failure(f"{site} answers HTTP {status}", "Check the server and notify.ntfy.url")


async def _events(response: "Response") -> AsyncIterator[Event]:
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _MAX_LINE:
            raise OverseerError("the reply topic's stream is not one JSON object a line", "Check notify.ntfy.url")
        for line in lines:
            with suppress(ValidationError):
                yield Event.model_validate_json(line)
