"""Requests to one server: bounded in time and size, held back after a refusal, and failing only as ForgeError."""

import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import anyio
import httpx2

from lab.files import MIB
from lab.forges import cache
from lab.forges.model import ForgeError, LostReply, Refused
from lab.forges.tokens import Token
from lab.text import one_line

_log = logging.getLogger(__name__)

TIMEOUT = 15  # GitHub itself gives a query up after 10 s, and its answer then says more than ours.
REPLY_LIMIT = 32 * MIB


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx2.Headers
    data: Any
    """The parsed body, or None if it is not JSON."""


class _NotSent(ForgeError):
    """The request never left."""


class Http:
    """Serves one poll or one command: once the server gives no answer, later requests fail without waiting."""

    def __init__(self, client: httpx2.AsyncClient, site: str, token: Token | None) -> None:
        self.site = site
        self._client, self._token = client, token
        self._limit_key = f"limit {site}"  # A limit is the account's, whichever of its tokens is used.
        self._token_key = f"token {site} {token.secret if token else ''}"
        self._down: ForgeError | None = None

    async def get(self, url: str, headers: Mapping[str, str] | None = None) -> Reply:
        """Follows a renamed repository, but never to another host."""
        for _ in range(5):
            reply = await self._exchange("GET", url, None, headers)
            target = _same_origin(url, reply.headers.get("location")) if 300 < reply.status < 400 else None
            if not target:
                break
            url = target
        return self._accepted(reply)

    async def revalidated(self, url: str) -> Any:
        """The data at `url`. A copy is used only when the server says that it is current, which GitHub does free."""
        copy = cache.recall(url)
        reply = await self.get(url, {"If-None-Match": copy["etag"]} if copy else None)
        if reply.status == 304:
            return copy.get("data")
        if (etag := reply.headers.get("etag")) and etag.isascii() and reply.data is not None:
            cache.remember(url, {"etag": etag, "data": reply.data})
        return reply.data

    async def send(self, method: str, url: str, body: object) -> Reply:
        """Follows no redirect, which would turn it into a GET that may succeed."""
        return self._accepted(await self._exchange(method, url, body, None))

    async def write(self, method: str, url: str, body: object) -> Reply:
        """Like `send`, for a change. Any failure but LostReply means that nothing was written."""
        self._check_holds()
        try:
            return await self.send(method, url, body)
        except ForgeError as error:
            if isinstance(error, _NotSent) or error.kind == "rate_limit" or error.status == 401:
                raise
            if error.status and error.status < 500 and error.kind != "timeout":
                raise Refused(error.kind, error.cause, error.remedy, status=error.status) from None
            self._down = None  # The caller's next step is to look at what happened.
            raise LostReply(error) from None

    def quote(self, text: object) -> str:
        """Words from outside, fit for a message."""
        return one_line(str(text).replace(self._token.secret, "[token]") if self._token else str(text), 200)

    def limited(self, reply: Reply) -> ForgeError:
        """Record that `reply` is a rate limit, for every process."""
        return self._limit_error(cache.hold(self._limit_key, _wait(reply.headers)), reply.status)

    def _check_holds(self) -> None:
        if until := cache.held_until(self._limit_key):
            raise self._limit_error(until)
        if until := cache.held_until(self._token_key):
            raise self._token_error(f"the same one is not tried again before {_clock(until)}")
        if self._down:
            raise self._down

    async def _exchange(self, method: str, url: str, body: object, headers: Mapping[str, str] | None) -> Reply:
        self._check_holds()
        headers = {**(headers or {}), **({"Authorization": f"Bearer {self._token.secret}"} if self._token else {})}
        content = bytearray()
        _log.debug("%s %s", method, self.quote(url))
        try:
            with anyio.fail_after(TIMEOUT):
                async with self._client.stream(method, url, json=body, headers=headers) as response:
                    async for chunk in response.aiter_bytes():
                        content += chunk
                        if len(content) > REPLY_LIMIT:
                            raise ForgeError("malformed", f"a reply is larger than {REPLY_LIMIT // MIB} MiB")
        except TimeoutError:
            self._down = ForgeError("timeout", f"{self.site} gave no answer in {TIMEOUT} s")
            raise self._down from None
        except httpx2.DecodingError:
            raise ForgeError("malformed", f"a reply from {self.site} cannot be unpacked") from None
        except httpx2.InvalidURL:
            raise _NotSent("config", f"{self.site} is not a valid address", "Mend the server's url") from None
        except (httpx2.HTTPError, OSError) as error:
            cause = f"{self.site} cannot be reached: {self.quote(error) or type(error).__name__}"
            failure = _NotSent if isinstance(error, httpx2.ConnectError) else ForgeError
            self._down = failure("unreachable", cause, "Check the server and its url")
            raise self._down from None
        data = None
        with suppress(ValueError, RecursionError):
            data = json.loads(content)
        return Reply(response.status_code, response.headers, data)

    def _accepted(self, reply: Reply) -> Reply:
        status, headers = reply.status, reply.headers
        if status < 300 or status == 304:
            return reply
        message = self.quote(_complaint(reply.data))
        said = f"HTTP {status}: {message}" if message else f"HTTP {status}"
        spent = headers.get("x-ratelimit-remaining") == "0" or "retry-after" in headers
        if status == 429 or (status == 403 and (spent or "rate limit" in message.lower())):
            raise self.limited(reply)
        if status == 401:
            cache.hold(self._token_key, spare=1)
            raise self._token_error(said, status)
        if status == 403:
            raise ForgeError("auth", f"access is refused ({said})", "Check the token's scopes", status=status)
        if status in (404, 410):
            remedy = "Check the name and number, and that the token may read the repository"
            raise ForgeError("not_found", f"not found ({said})", remedy, status=status)
        if status < 400:
            cause = f"{self.site} redirects to {self.quote(headers.get('location', 'nowhere'))}"
            raise ForgeError("config", cause, "Put the new address or name in the settings", status=status)
        if status in (408, 504):
            raise ForgeError("timeout", f"{self.site} ran out of time ({said})", status=status)
        raise ForgeError("unreachable" if status >= 500 else "malformed", f"{self.site} answers {said}", status=status)

    def _limit_error(self, until: float, status: int | None = None) -> ForgeError:
        cause = f"the rate limit of {self.site} is reached; nothing is asked before {_clock(until)}"
        return ForgeError("rate_limit", cause, status=status)

    def _token_error(self, detail: str, status: int | None = None) -> ForgeError:
        if not self._token:
            return ForgeError("auth", f"{self.site} needs a token", "Set the server's token_env", status=status)
        cause = f"{self.site} refuses the token from {self._token.origin} ({detail})"
        return ForgeError("auth", cause, "Replace the token", status=status)


def _complaint(data: object) -> str:
    """A refusal's message. GitHub gives the real reason for a 422 in `errors`."""
    if not isinstance(data, dict):
        return ""
    parts = [data, *(data["errors"] if isinstance(data.get("errors"), list) else ())]
    said = (part.get("message") if isinstance(part, dict) else part for part in parts)
    return ": ".join(str(words) for words in said if words)


def _same_origin(url: str, location: str | None) -> str | None:
    with suppress(httpx2.InvalidURL, ValueError):
        here = httpx2.URL(url)
        there = here.join(location or "")
        if location and (there.scheme, there.netloc) == (here.scheme, here.netloc):
            return str(there)
    return None


def _wait(headers: httpx2.Headers) -> float | None:
    """The seconds for which a rate limit's headers ask us to stay away, if they say."""
    now, waits = time.time(), [0.0]
    after = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        waits.append(float(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - now)
    with suppress(ValueError):
        if headers.get("x-ratelimit-remaining") == "0":
            waits.append(float(headers.get("x-ratelimit-reset", "")) - now)
    return max(waits) or None


def _clock(moment: float) -> str:
    return time.strftime("%H:%M:%S %Z", time.localtime(moment))
