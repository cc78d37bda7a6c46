"""An HTTP client for one server. It limits time and size, obeys rate limits, and raises only ForgeError."""

import json
import logging
import time
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import anyio
import httpx2

from lab.forges import cache
from lab.forges.model import ForgeError, LostReply, Refused
from lab.forges.tokens import Token
from lab.system.files import MIB
from lab.text import one_line

_log = logging.getLogger(__name__)

TIMEOUT = 15  # GitHub itself gives a query up after 10 s, and its answer then says more than ours.
REPLY_LIMIT = 32 * MIB
_TAIL_BYTES = 256 * 1024
_LOG_SECONDS = 60

_Headers = Mapping[str, str] | None


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx2.Headers
    data: Any
    """The parsed body, or None if it is not JSON."""


class _NotSent(ForgeError):
    """The request failed before it was sent."""


class Http:
    """A client for one poll or one command. Once the server has failed to answer, later requests fail at once."""

    def __init__(self, client: httpx2.AsyncClient, site: str, token: Token | None, patience: float = 0) -> None:
        """A rate limit with a stated end is waited out, for `patience` seconds in all."""
        self.site = site
        self.headers: Mapping[str, str] = {}
        """What this forge wants with each request."""
        self.write_gap = 0.0
        """The seconds that this forge wants between two writes."""
        self._client, self._token, self._patience = client, token, patience
        self._limit_key = f"limit {site}"  # A limit is the account's, whichever of its tokens is used.
        self._secrets = [token.secret] if token else []
        self._down: ForgeError | None = None

    async def get(self, url: str, headers: _Headers = None) -> Reply:
        """Send a GET. It follows redirects, as for a renamed repository, but never to another host."""
        return await self.send("GET", url, None, headers)

    async def tail(self, url: str) -> str:
        """Fetch the end of a text, such as a log. Another host that it redirects to is asked without the token."""
        self._raise_if_blocked()
        end, headers = bytearray(), self._headers()
        try:
            with anyio.fail_after(_LOG_SECONDS):
                for _ in range(5):
                    async with self._client.stream("GET", url, headers=headers) as response:
                        location = response.headers.get("location")
                        if response.status_code == 200:
                            async for chunk in response.aiter_bytes():
                                end += chunk
                                del end[:-_TAIL_BYTES]
                            return self._without_token(end.decode(errors="replace"))
                    if not (location and 300 < response.status_code < 400):
                        break
                    headers = headers if _same_origin(url, location) else {}
                    url = str(httpx2.URL(url).join(location))
        except (TimeoutError, httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            # The library's message may hold the log's signed address.
            raise ForgeError("unreachable", f"the log cannot be fetched ({type(error).__name__})") from None
        raise ForgeError("not_found", f"the log cannot be fetched (HTTP {response.status_code})")

    async def revalidated(self, url: str) -> Any:
        """Fetch the data at `url`, or use the cached copy if its ETag is current, which is free on GitHub."""
        copy = cache.recall(url)
        reply = await self.get(url, {"If-None-Match": copy["etag"]} if copy else None)
        if reply.status == 304:
            return copy.get("data")
        etag = reply.headers.get("etag")
        if etag and etag.isascii() and reply.data is not None:
            cache.remember(url, {"etag": etag, "data": reply.data})
        return reply.data

    async def send(
        self, method: str, url: str, body: object, headers: _Headers = None, refusals: Container[int] = ()
    ) -> Reply:
        """Send a request. After a redirect on the same host it is sent as it was, never changed to a GET."""
        redirects = (301, 302, 303, 307, 308) if method == "GET" else (301, 307, 308)
        for left in reversed(range(5)):
            await self._wait_if_blocked()
            sent = self._token
            reply = await self._exchange(method, url, body, headers)
            if reply.status == 401 and await self._replace_token(sent):
                reply = await self._exchange(method, url, body, headers)
            target = _same_origin(url, reply.headers.get("location")) if reply.status in redirects else None
            if reply.status in refusals:
                said = self.quote(_error_message(reply.data))
                raise Refused("auth", f"this account is not allowed to (HTTP {reply.status}: {said})")
            if target and left:
                url = target
                continue
            try:
                return self._raise_for_status(reply)
            except ForgeError as error:
                if not (error.kind == "rate_limit" and left and self.will_wait()):
                    raise
        raise AssertionError("the last try returns or raises")

    async def write(self, method: str, url: str, body: object, *, refusals: Container[int] = ()) -> Reply:
        """Send a request that changes something. Any failure but LostReply means that nothing was written.

        `refusals` are statuses that here mean no, although they usually say something else.
        """
        await self._wait_if_blocked()
        await anyio.sleep(min(max(cache.last_write(self.site) + self.write_gap - time.time(), 0), self.write_gap))
        try:
            return await self.send(method, url, body, refusals=refusals)
        except ForgeError as error:
            if isinstance(error, _NotSent | Refused) or error.kind == "rate_limit" or error.status == 401:
                raise
            if error.status and error.status < 500 and error.kind != "timeout":
                raise Refused(error.kind, error.cause, error.remedy, status=error.status) from None
            self._down = None  # The caller's next step is to look at what happened.
            raise LostReply(error) from None
        finally:
            cache.note_write(self.site)

    def quote(self, text: object) -> str:
        """Make outside text safe for a message: one short line, with the token removed."""
        return one_line(self._without_token(str(text)), 200)

    def will_wait(self) -> bool:
        """Whether the rate limit that is in force has a stated end, soon enough to wait for."""
        limit = cache.recall(self._limit_key)
        return bool(self._patience > 0 and limit.get("stated") and limit["until"] - time.time() <= self._patience)

    def limited(self, reply: Reply) -> ForgeError:
        """Record for all processes that `reply` is a rate limit, and return the error to raise."""
        return self._limit_error(cache.hold(self._limit_key, _retry_after(reply.headers)), reply.status)

    @property
    def _token_key(self) -> str:
        return f"token {self.site} {self._token.secret if self._token else ''}"

    def _without_token(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[token]")
        return text

    def _headers(self) -> dict[str, str]:
        return {**self.headers, **({"Authorization": f"Bearer {self._token.secret}"} if self._token else {})}

    async def _replace_token(self, refused: Token | None) -> bool:
        """Return whether there is a newer token. A login may have expired, or been renewed by another process."""
        if not (refused and refused.renew and (token := await refused.renew())):
            return False
        self._token = token
        self._secrets.append(token.secret)
        return token.secret != refused.secret

    async def _wait_if_blocked(self) -> None:
        while (until := cache.held_until(self._limit_key)) and self.will_wait():
            seconds = max(until - time.time(), 0.01)
            self._patience -= seconds
            await anyio.sleep(seconds)
        self._raise_if_blocked()

    def _raise_if_blocked(self) -> None:
        if until := cache.held_until(self._limit_key):
            raise self._limit_error(until)
        if until := cache.held_until(self._token_key):
            raise self._token_error(f"the same one is not tried again before {_time_of_day(until)}")
        if self._down:
            raise self._down

    async def _exchange(self, method: str, url: str, body: object, headers: _Headers) -> Reply:
        headers = {**(headers or {}), **self._headers()}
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
            raise _NotSent("config", f"{self.site} is not a valid address", "Correct the server's url") from None
        except (httpx2.HTTPError, OSError) as error:
            cause = f"{self.site} cannot be reached: {self.quote(error) or type(error).__name__}"
            failure = _NotSent if isinstance(error, httpx2.ConnectError) else ForgeError
            self._down = failure("unreachable", cause, "Check the server and its url")
            raise self._down from None
        data = None
        with suppress(ValueError, RecursionError):
            data = json.loads(content)
        return Reply(response.status_code, response.headers, data)

    def _raise_for_status(self, reply: Reply) -> Reply:
        status, headers = reply.status, reply.headers
        if status < 300 or status == 304:
            return reply
        message = self.quote(_error_message(reply.data))
        detail = f"HTTP {status}: {message}" if message else f"HTTP {status}"
        exhausted = headers.get("x-ratelimit-remaining") == "0" or "retry-after" in headers
        if status == 429 or (status == 403 and (exhausted or "rate limit" in message.lower())):
            raise self.limited(reply)
        if status == 401:
            cache.hold(self._token_key, spare=1)
            raise self._token_error(detail, status)
        if status == 403:
            raise ForgeError("auth", f"access is refused ({detail})", "Check the token's scopes", status=status)
        if status in (404, 410):
            remedy = "Check the name and number, and that the token may read the repository"
            raise ForgeError("not_found", f"not found ({detail})", remedy, status=status)
        if status < 400:
            cause = f"{self.site} redirects to {self.quote(headers.get('location', 'nowhere'))}"
            raise ForgeError("config", cause, "Put the new address or name in the settings", status=status)
        if status in (408, 504):
            raise ForgeError("timeout", f"{self.site} ran out of time ({detail})", status=status)
        raise ForgeError(
            "unreachable" if status >= 500 else "malformed", f"{self.site} answers {detail}", status=status
        )

    def _limit_error(self, until: float, status: int | None = None) -> ForgeError:
        cause = f"the rate limit of {self.site} is reached; nothing is asked before {_time_of_day(until)}"
        return ForgeError("rate_limit", cause, status=status)

    def _token_error(self, detail: str, status: int | None = None) -> ForgeError:
        if not self._token:
            return ForgeError("auth", f"{self.site} needs a token", "Set the server's token_env", status=status)
        cause = f"{self.site} refuses the token from {self._token.origin} ({detail})"
        return ForgeError("auth", cause, self._token.remedy, status=status)


def _error_message(data: object) -> str:
    """Extract the message of an error reply.

    GitHub gives the real reason for a 422 in `errors`. GitLab uses OAuth's fields for what is wrong with a token.
    """
    if not isinstance(data, dict):
        return ""
    parts = [data, *(data["errors"] if isinstance(data.get("errors"), list) else ())]
    messages = [part.get("message") if isinstance(part, dict) else part for part in parts]
    messages += [data.get("error"), data.get("error_description")]
    return ": ".join(str(words) for words in messages if words)


def _same_origin(url: str, location: str | None) -> str | None:
    with suppress(httpx2.InvalidURL, ValueError):
        here = httpx2.URL(url)
        there = here.join(location or "")
        if location and (there.scheme, there.netloc) == (here.scheme, here.netloc):
            return str(there)
    return None


def _retry_after(headers: httpx2.Headers) -> float | None:
    """Return the seconds that a rate limit's headers ask us to wait, or None if they do not say."""
    now, waits = time.time(), [0.0]
    after = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        waits.append(float(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - now)
    with suppress(ValueError):
        if headers.get("x-ratelimit-remaining") == "0":
            waits.append(float(headers.get("x-ratelimit-reset", "")) - now)
    return max(waits) or None


def _time_of_day(moment: float) -> str:
    return time.strftime("%H:%M:%S %Z", time.localtime(moment))
