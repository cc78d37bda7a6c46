"""A loopback proxy in front of a test's forge, which can lose the reply to a chosen write."""

import re
from contextlib import contextmanager

import httpx2

from tests.support.loopback import Response, serve

_OWN_HEADERS = ("host", "connection", "content-length", "content-encoding", "transfer-encoding", "date", "server")


class Proxy:
    """Use `url` as the server's. `writes` has a line such as `POST /api/v1/repos/a/b/pulls` for each one passed on."""

    def __init__(self, client):
        self.url, self.writes = None, []
        self._client, self._plans = client, []

    def drop_reply(self, pattern, *, instead=None, then=lambda: None):
        """The next write whose line matches reaches the forge. Then `then()` runs, and we hang up or send `instead`."""
        self._plans.append((pattern, instead, then))

    def answer(self, request):
        try:
            reply = self._client.request(
                request.method, request.target, headers=_passed_on(request.headers), content=request.body
            )
        except httpx2.TransportError:
            return None
        query = request.path.endswith("/graphql") and not request.json["query"].startswith("mutation")
        if request.method != "GET" and not query:
            self.writes.append(line := f"{request.method} {request.path}")
            if plan := next((plan for plan in self._plans if re.search(plan[0], line)), None):
                self._plans.remove(plan)
                _, instead, then = plan
                then()
                return instead
        return Response(reply.content, reply.status_code, _passed_on(reply.headers))


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name not in _OWN_HEADERS}


@contextmanager
def proxy_to(url):
    with httpx2.Client(base_url=url, timeout=120, trust_env=False, headers={"connection": "close"}) as client:
        proxy = Proxy(client)
        with serve(proxy.answer) as proxy.url:
            yield proxy
