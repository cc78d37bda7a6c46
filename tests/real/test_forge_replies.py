"""Real replies of both forges, each with one part damaged."""

import json
from contextlib import suppress

import anyio
import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.forges.connection import FORGES
from lab.forges.http import Http
from lab.forges.model import ForgeError, PullId, Seen
from lab.forges.tokens import Token

DROPPED = object()
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
ODD = st.sampled_from([DROPPED, 10**30, -1, "", "\ud800", "\0", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z"])
DAMAGE = ODD | st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=3)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def damaged(text, path, damage):
    holder = top = [json.loads(text)]
    *way, last = (0, *path)
    for key in way:
        holder = holder[key]
    if damage is DROPPED:
        del holder[last]
    else:
        holder[last] = damage
    return json.dumps(top[0]) if top else ""


@pytest.mark.parametrize("kind", ["gitea", "github"])
def test_a_damaged_reply_is_read_or_is_a_forge_error(world, request, kind):
    server = request.getfixturevalue(kind)
    if kind == "gitea":
        repo = server.repo(world)
        pull = PullId(repo.name, repo.open_pull())
        inline = [{"path": "feature.txt", "new_position": 1, "body": "Why?"}]
        repo.api("POST", "pulls/1/reviews", {"event": "APPROVED", "body": "Good", "comments": inline}, "bob")
        repo.api("POST", "issues/1/comments", {"body": "Hello"}, "carol")
        repo.api("POST", f"statuses/{repo.git('rev-parse', 'HEAD')}", {"context": "test", "state": "failure"})
    else:
        opened, pull = server.open_pull(), PullId("team/api", 1)
        opened.review("APPROVED", "Good", inline=["Why?"])
        opened.comment()
        opened.checks[opened.head] = "FAILURE"
    recorded = {}

    async def read_all(answer):
        async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer)) as client:
            forge = FORGES[kind](Http(client, server.url, Token(server.tokens["alice"], "the test")))
            for call in (lambda: forge.inspect(pull), lambda: forge.find_pull(pull.repo, "feature", "mark")):
                with suppress(ForgeError):
                    await call()
            return (await forge.poll([pull]))[pull]

    def record(asked):
        reply = httpx2.request(asked.method, asked.url, headers=asked.headers, content=asked.content, trust_env=False)
        recorded[asked.url, asked.content] = reply.raise_for_status().text
        return httpx2.Response(200, text=reply.text)

    assert len(anyio.run(read_all, record).remarks) == 3
    spots = [(key, path) for key, text in recorded.items() for path in places(json.loads(text))]

    @settings(max_examples=1500)
    @given(st.sampled_from(spots), DAMAGE)
    def check(spot, damage):
        def replay(asked):
            if (key := (asked.url, asked.content)) not in recorded:
                return httpx2.Response(404)
            return httpx2.Response(
                200, text=damaged(recorded[key], spot[1], damage) if key == spot[0] else recorded[key]
            )

        assert isinstance(anyio.run(read_all, replay), Seen | ForgeError)

    check()
