import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.github import HOURLY_LIMIT, Refusal, new_sha
from tests.support.loopback import Response
from tests.support.remote import Watcher


@pytest.fixture
def pull(github):
    return github.open_pull()


@pytest.fixture
def watcher(world, github, pull):
    return Watcher(world, "github", github.url, github.tokens["alice"], pull.url)


def test_each_event_revises_exactly_its_rows(watcher, pull):
    def after(target, **changes):
        vars(target).update(changes)
        return watcher.revised()

    assert watcher.revised() == {"pr", "pr-activity", "pr-checks"}
    assert after(pull, head=new_sha()) == {"pr", "pr-checks"}
    comment = pull.comment()
    assert watcher.revised() == {"pr-activity"}
    assert after(comment, body="Edited") == {"pr-activity"}
    assert after(comment, author=None) == set()
    review = pull.review("PENDING", inline=["Here", "And here"])
    assert watcher.revised() == set()
    assert after(review, state="CHANGES_REQUESTED") == {"pr-activity"}
    assert after(pull.inline[0], body="There") == {"pr-activity"}
    assert after(pull, inline=pull.inline[:1]) == {"pr-activity"}
    approval = pull.review("APPROVED", author="carol")
    assert watcher.revised() == {"pr-activity"}
    facts = {"forge": "github", "event": "approval", "author": "carol", "url": approval.url, "title": pull.title}
    assert watcher.facts("pr-activity").items() >= facts.items()
    assert after(approval, state="DISMISSED") == {"pr-activity"}
    for state, result in [("PENDING", "pending"), ("ERROR", "failure"), ("SUCCESS", "success")]:
        assert after(pull, checks={pull.head: state}) == {"pr-checks"}
        assert watcher.facts("pr-checks")["result"] == result
    for change in [{"draft": True}, {"draft": False}, {"title": "New"}, {"state": "CLOSED"}, {"state": "MERGED"}]:
        assert after(pull, **change) == {"pr"}


def test_the_order_of_a_reply_revises_nothing(watcher, pull):
    for n in range(4):
        pull.comment(f"Comment {n}")
        pull.review("COMMENTED", inline=[f"Inline {n}"])
    rows = watcher.rows()

    @given(st.randoms())
    def check(random):
        for notes in (pull.comments, pull.reviews, pull.inline):
            random.shuffle(notes)
        assert watcher.rows() == rows

    check()


def test_long_lists_are_read_whole_and_no_copy_hides_a_change(world, watcher, pull):
    for _ in range(100):
        pull.comment()
        pull.review("COMMENTED", inline=["Here"])
    watcher.revised()
    for add in (pull.comment, lambda: pull.review("COMMENTED", inline=["On a new page"])):
        add()
        assert watcher.revised() == {"pr-activity"}
    assert watcher.facts("pr-activity").items() >= {"comments": 202, "reviews": 101}.items()
    for note in (pull.comments[0], pull.reviews[-1], pull.inline[50]):
        note.body = note.body.upper() or "Words"
        assert watcher.revised() == {"pr-activity"}
    shutil.rmtree(next(world.home.rglob("forges")))
    assert watcher.revised() == set()


def test_fifty_unchanged_pull_requests_cost_a_twentieth_of_the_limit(github, watcher, pull):
    pulls = [pull, *(github.open_pull() for _ in range(49))]
    for each in pulls:
        each.review("COMMENTED", inline=["Here"])
    for _ in range(101):
        pull.comment()
    watcher.watch(*(each.url for each in pulls))
    assert len(watcher.rows()) == 150
    github.points = github.rest_calls = 0
    watcher.rows()
    assert 0 < (github.points + github.rest_calls) * 120 <= HOURLY_LIMIT * 0.05


def test_a_missing_pull_request_or_hidden_checks_cost_only_their_rows(github, watcher, pull):
    watcher.watch(pull.url, f"{github.url}/team/api/pull/9", f"{github.url}/team/gone/pull/1")
    reading = watcher.read()
    assert (len(reading.rows), reading.fault.kind) == (3, "not_found")
    pull.checks[pull.head] = Refusal("FORBIDDEN", "Resource not accessible by personal access token")
    reading = watcher.read()
    assert [row.key for row in reading.rows] == ["pr:work/team/api#1", "pr-activity:work/team/api#1"]
    assert reading.fault.kind == "auth"


@pytest.mark.parametrize(
    "refusal",
    [
        Response(status=502),
        Response(status=504),
        Response({"data": {"p0": None}, "errors": [{"type": "RESOURCE_LIMITS_EXCEEDED", "path": ["p0"]}]}),
    ],
)
def test_a_query_that_is_too_heavy_is_halved(github, watcher, pull, refusal):
    watcher.watch(pull.url, *(github.open_pull().url for _ in range(6)))
    github.interfere = lambda request: "n2" in request.json["variables"] and refusal
    assert len(watcher.rows()) == 21
    github.interfere = lambda request: refusal
    github.requests.clear()
    assert watcher.read().fault.kind in ("timeout", "unreachable")
    assert len(github.requests) == 3


@pytest.mark.parametrize(
    "error", [{"type": "RATE_LIMITED"}, {"type": "RATE_LIMIT"}, {"message": "You have exceeded a secondary rate limit"}]
)
def test_a_rate_limit_that_comes_as_http_200_holds(github, watcher, error):
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000}
    github.interfere = lambda request: Response({"errors": [error]}, 200, headers)
    assert [watcher.read().fault.kind for _ in range(3)] == ["rate_limit"] * 3
    assert len(github.requests) == 1
