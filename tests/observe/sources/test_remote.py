"""The remote source against scripted replies. tests/real has the same on Gitea and on GitHub's schemas."""

import copy
import os
import sys
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.forges import cache, http
from lab.settings import load_settings
from lab.work import Work, save_work
from lab.work.shipment import Publication, Shipment
from observe.sources.remote import sources
from tests.support.loopback import Response, serve
from tests.support.remote import Watcher
from tests.support.world import write

TOKEN = "t0ken-for-tests"
WHEN = "2026-01-02T03:04:05Z"
NOTE = {"id": 1, "user": {"login": "bob"}, "body": "Private words", "html_url": "u", "created_at": WHEN}
REVIEW = NOTE | {"state": "APPROVED", "dismissed": False, "comments_count": 0, "submitted_at": WHEN}
# By how a request's path ends.
REPLIES = {
    "pulls/1": {"state": "open", "merged": False, "draft": False, "title": "Add", "head": {"sha": "a" * 40}},
    "issues/1/comments": [dict(NOTE), NOTE | {"id": 2}, NOTE | {"id": 3}],
    "pulls/1/reviews": [REVIEW | {"comments_count": 1}, REVIEW | {"id": 2}],
    "reviews/1/comments": [NOTE | {"id": 4}],
    "status": {"statuses": [{"context": "lint", "status": "success"}, {"context": "test", "status": "pending"}]},
    "pulls/1/comments": [dict(NOTE)],
    "graphql": {
        "errors": [],
        "data": {
            "p0": {
                "pullRequest": {
                    "state": "OPEN",
                    "isDraft": False,
                    "title": "Add",
                    "headRefOid": "a" * 40,
                    "statusCheckRollup": {"state": "SUCCESS", "commit": {"oid": "a" * 40}},
                    "comments": {"totalCount": 1, "nodes": [dict(NOTE)]},
                    "reviews": {"totalCount": 1, "nodes": [dict(REVIEW)]},
                    "reviewThreads": {"totalCount": 1},
                }
            }
        },
    },
}


def entry(number):
    return {"server": "work", "repo": "team/api", "number": number}


@pytest.fixture
def forge():
    def answer(request):
        forge.requests.append(request)
        known = (Response(body) for end, body in forge.replies.items() if request.path.endswith(end))
        return forge.interfere(request) or next(known, Response({"message": "No such thing"}, 404))

    forge = SimpleNamespace(replies=copy.deepcopy(REPLIES), requests=[], interfere=lambda request: None)
    with serve(answer) as forge.url:
        yield forge


@pytest.fixture
def watcher(world, forge):
    return Watcher(world, "gitea", forge.url, TOKEN, entry(1))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(cache, "time", clock)
    return clock


def test_with_no_pull_requests_there_is_no_source_and_no_http_library(world):
    script = """
import sys, pathlib, lab.settings, observe.sources.remote as remote
root = pathlib.Path.cwd()
print(remote.sources(root, lab.settings.load_settings(root)), "httpx2" in sys.modules)"""
    assert world.call(sys.executable, "-c", script) == "[] False"


def test_a_bad_entry_costs_only_itself(watcher):
    watcher.watch(entry(1), entry("one"), entry(2), {"server": "wrok", "number": 1}, "nonsense", entry(1))
    readings = watcher.readings()
    assert {name: (len(reading.rows), reading.fault.kind) for name, reading in readings.items()} == {
        "remote:work": (3, "config"),
        "remote:wrok": (0, "config"),
        "remote:invalid": (0, "config"),
    }
    assert "config.yml:7: this pull request has no valid number" in readings["remote:work"].fault.error
    assert readings["remote:work"].fault.error.endswith("And 1 other problem.")


def test_published_pull_requests_join_the_listed_ones_until_they_are_pruned(watcher):
    for task, server, pruned in (("t1", "github", False), ("t2", "work", False), ("t3", "work", True)):
        fields = {"pruned": pruned, "shipment": Shipment(Publication(server, "a/b", "marker", 1))}
        save_work(watcher.root, Work(task, "A task", False, watcher.root, task, "main", None, ("worker",), **fields))
    found = sources(watcher.root, load_settings(watcher.root))
    assert [(source.name, len(source.entries)) for source in found] == [("remote:github", 1), ("remote:work", 2)]


def test_rows_hold_no_control_characters_and_no_comment_text(forge, watcher):
    forge.replies["pulls/1"]["title"] = "Add\x1b[2J\nthis" + "!" * 1000
    rows = watcher.rows()
    assert rows["pr:work/team/api#1"].summary.startswith("open: Add [2J this")
    assert "Private words" not in repr(rows)
    assert "\\x1b" not in repr(rows)


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (Response({"message": f"Bad token {TOKEN}"}, 401), "auth"),
        (Response({"message": "Resource not accessible"}, 403, {"x-ratelimit-remaining": 9}), "auth"),
        (Response(status=404), "not_found"),
        (Response(b"Slow down", 429), "rate_limit"),
        (Response({"message": "You have exceeded a secondary rate limit"}, 403), "rate_limit"),
        (Response(status=429, headers={"retry-after": "9" * 400}), "rate_limit"),
        (Response(status=504), "timeout"),
        (Response(b"<html>", 503), "unreachable"),
        (Response(b"{", headers={"Content-Length": 99}), "unreachable"),
        (Response(b"<html>Sign in</html>"), "malformed"),
        (Response(b"[" * 100_000), "malformed"),
        (Response(b"{}", headers={"Content-Encoding": "gzip"}), "malformed"),
        (Response(status=301, headers={"Location": "/again"}), "config"),
    ],
)
@pytest.mark.parametrize("server", ["gitea", "github"])
def test_failure_classes(world, forge, server, response, kind):
    forge.interfere = lambda request: response
    reading = Watcher(world, server, forge.url, TOKEN, entry(1)).read()
    assert (reading.rows, reading.fault.kind) == ([], kind)
    assert TOKEN not in reading.fault.error
    assert not [path for path in world.folder.rglob("*.json") if TOKEN in f"{path}{path.read_text()}"]


def test_a_silent_server_is_waited_for_once(forge, watcher, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", 0.2)
    done = threading.Event()
    forge.interfere = lambda request: done.wait() and None
    watcher.watch(*map(entry, range(1, 20)))
    fault = watcher.read().fault
    done.set()
    assert fault.kind == "timeout"
    assert len(forge.requests) <= 1


def test_an_oversized_reply_is_refused(forge, watcher):
    forge.interfere = lambda request: Response(b" " * (http.REPLY_LIMIT + 1))
    assert "larger than 32 MiB" in watcher.read().fault.error


def test_a_redirect_to_another_server_is_not_followed(forge, watcher):
    reached = []
    with serve(reached.append) as other:
        forge.interfere = lambda request: Response(status=302, headers={"Location": other})
        assert watcher.read().fault.kind == "config"
    assert reached == []


def test_an_unusable_proxy_is_a_config_fault(watcher):
    os.environ["ALL_PROXY"] = "gopher://me:s3cret@127.0.0.1"
    fault = watcher.read().fault
    assert fault.kind == "config"
    assert "s3cret" not in fault.error


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"retry-after": 3000},
        lambda: {"retry-after": formatdate(time.time() + 3000, usegmt=True)},
        lambda: {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000},
    ],
)
def test_after_a_rate_limit_nothing_is_asked_until_its_reset(forge, watcher, clock, headers):
    forge.interfere = lambda request: Response(status=403, headers=headers())
    watcher.watch(entry(1), entry(2), entry(3))
    assert watcher.read().fault.kind == "rate_limit"
    forge.interfere = lambda request: None
    watcher.watch(entry(1))
    clock.ahead = 2500
    assert watcher.read().fault.kind == "rate_limit"
    assert len(forge.requests) == 1
    clock.ahead = 3001
    assert watcher.read().fault is None


def test_a_rate_limit_holds_in_other_processes_with_one_steady_row(world, forge, watcher):
    forge.interfere = lambda request: Response(status=429, headers={"retry-after": 3000})
    first, second = (world.json("observe", cwd=watcher.root) for _ in range(2))
    assert len(forge.requests) == 1
    assert first["rows"] == second["rows"]
    assert "source-health:remote:work" in [row["key"] for row in second["rows"]]
    assert second["sources"]["remote:work"]["class"] == "rate_limit"


def test_a_limit_with_no_reset_is_waited_out_for_longer_each_time(clock):
    waits = []
    for _ in range(6):
        waits.append(round((cache.hold("key") - clock.time()) / 60))
        clock.ahead += waits[-1] * 60 + 1
    assert waits == [1, 2, 4, 8, 15, 15]
    clock.ahead += 3600
    assert cache.hold("key") - clock.time() <= 60


def test_a_refused_token_rests_but_a_new_one_is_tried_at_once(forge, watcher, clock):
    forge.interfere = lambda request: TOKEN in request.headers["authorization"] and Response(status=401)
    assert {watcher.read().fault.kind for _ in range(6)} == {"auth"}
    assert len(forge.requests) == 2
    watcher.use_token("another")
    assert watcher.read().fault is None
    watcher.use_token(TOKEN)
    forge.interfere = lambda request: None
    clock.ahead = 61
    assert watcher.read().fault is None


def test_a_damaged_or_unwritable_cache_breaks_nothing(world, forge, watcher):
    os.environ["XDG_CACHE_HOME"] = str(write(world.folder / "a file", ""))
    for folder in (os.environ["XDG_CACHE_HOME"], ""):
        os.environ["XDG_CACHE_HOME"] = folder
        forge.interfere = lambda request: Response(status=429)
        assert watcher.read().fault.kind == "rate_limit"
        for path in world.home.rglob("forges/*.json"):
            path.write_text("{")
        forge.interfere = lambda request: None
        assert watcher.read().fault is None


def test_reviews_are_paged_by_the_servers_own_size_past_hidden_rows(forge, watcher):
    pages = {"1": [REVIEW | {"id": 5}], "2": [], "3": [REVIEW | {"id": 6}]}
    forge.replies["settings/api"] = {"max_response_items": 2}
    forge.interfere = lambda request: (
        request.path.endswith("reviews") and Response(pages[request.query["page"]], headers={"x-total-count": 5})
    )
    assert watcher.facts("pr-activity")["reviews"] == 2


def test_checks_that_are_not_all_there_are_unknown_rather_than_green(forge, watcher):
    short = Response({"statuses": [{"context": "lint", "status": "success"}]}, headers={"x-total-count": 2})
    forge.interfere = lambda request: request.path.endswith("status") and short
    reading = watcher.read()
    assert (len(reading.rows), reading.fault.kind) == (2, "malformed")


def places(value, path=()):
    """The path to each value inside `value`."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [found for key, child in children for found in [(*path, key), *places(child, (*path, key))]]


def changed(path, value):
    """REPLIES with `value` at `path`, or with nothing there for an ellipsis."""
    replies = parent = copy.deepcopy(REPLIES)
    for key in path[:-1]:
        parent = parent[key]
    if value is ...:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return replies


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "path", "type"]), inner),
    max_leaves=4,
)
NOISE = ["updated_at", "comments", "review_comments", "mergeable", "merge_commit_sha", "base", "stale", "target_url"]
WORDS = st.text("abc é", min_size=1).map("x{}".format)


def test_revisions_ignore_counters_dates_links_and_order(forge, watcher):
    watcher.revised()

    @settings(max_examples=40)
    @given(st.dictionaries(st.sampled_from(NOISE), JSON), st.randoms(), st.integers(), WORDS)
    def check(noise, random, run, link):
        replies = forge.replies = copy.deepcopy(REPLIES)
        lists = [replies["issues/1/comments"], replies["pulls/1/reviews"], replies["status"]["statuses"]]
        for items in lists:
            random.shuffle(items)
        for item in [replies["pulls/1"], *lists[0], *lists[1], *lists[2]]:
            item.update(noise, html_url=link)
        for status in lists[2]:
            status.update(id=run, created_at=link)
        assert watcher.revised() == set()

    check()


@pytest.mark.parametrize(
    ("path", "values", "kinds"),
    [
        (("pulls/1", "head", "sha"), st.text("0123456789", min_size=40, max_size=40), {"pr", "pr-checks"}),
        (("pulls/1", "title"), WORDS, {"pr"}),
        (("pulls/1", "state"), st.just("closed"), {"pr"}),
        (("pulls/1", "merged"), st.just(True), {"pr"}),
        (("pulls/1", "draft"), st.just(True), {"pr"}),
        (("issues/1/comments", 0), st.just(...), {"pr-activity"}),
        (("issues/1/comments", 1, "id"), st.integers(min_value=5), {"pr-activity"}),
        (("issues/1/comments", 1, "body"), WORDS, {"pr-activity"}),
        (("reviews/1/comments", 0, "body"), WORDS, {"pr-activity"}),
        (("pulls/1/reviews", 1, "state"), st.sampled_from(["COMMENT", "REQUEST_CHANGES"]), {"pr-activity"}),
        (("pulls/1/reviews", 1, "dismissed"), st.just(True), {"pr-activity"}),
        (("status", "statuses", 1, "status"), st.sampled_from(["success", "failure", "error"]), {"pr-checks"}),
        (("status", "statuses"), st.none(), {"pr-checks"}),
    ],
)
def test_revisions_change_with_all_else(forge, watcher, path, values, kinds):
    before = watcher.rows()

    @settings(max_examples=8)
    @given(values)
    def check(value):
        forge.replies = changed(path, value)
        after = watcher.rows()
        assert {key.split(":")[0] for key in before if before[key].revision != after[key].revision} == kinds

    check()


@pytest.mark.parametrize("server", ["gitea", "github"])
@pytest.mark.slow
def test_any_reply_gives_all_three_rows_or_a_fault(world, forge, server):
    watcher = Watcher(world, server, forge.url, TOKEN, entry(1))
    assert len(watcher.rows()) == 3
    used = [path for path in places(REPLIES) if any(request.path.endswith(path[0]) for request in forge.requests)]

    @settings(max_examples=200)
    @given(st.sampled_from(used), JSON | st.just(...))
    def check(path, value):
        forge.replies = changed(path, value)
        reading = watcher.read()
        assert (len(reading.rows) == 3) == (reading.fault is None)
        assert f"{reading.fault}{[(row.summary, *row.facts.values()) for row in reading.rows]}".encode()

    check()
