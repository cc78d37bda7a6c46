"""What 50 unchanged pull requests cost of GitHub's hourly limits, counted on the stand-in."""

import os
from unittest import mock

from tests.support.github import HOURLY_LIMIT, running_github
from tests.support.remote import Watcher
from tests.support.world import REPOSITORY, new_world

POLLS_PER_HOUR = 3600 // 30
POLLS = 4


def main():
    tools = REPOSITORY / ".tools"
    if not (tools / "installed").exists():
        print("  not run: it needs GitHub's schemas, which `make test-real` installs")
        return
    with new_world() as world, mock.patch.dict(os.environ, world.env, clear=True), running_github(tools) as github:
        pulls = [github.open_pull(f"team/repo{n % 5}") for n in range(50)]
        for pull in pulls:
            pull.checks[pull.head] = "SUCCESS"
            pull.review("APPROVED", inline=["A note on a line"] * 3)
            for _ in range(150 if pull is pulls[0] else 5):
                pull.comment()
        watcher = Watcher(world, "github", github.url, github.tokens["alice"], *(pull.url for pull in pulls))
        watcher.revised()
        print(f"  first poll: {github.points} GraphQL points, {github.rest_calls} REST requests")
        github.points = github.rest_calls = 0
        github.requests.clear()
        for _ in range(POLLS):
            assert not watcher.revised()
        print(f"  each later poll: {len(github.requests) / POLLS:g} requests, free ones included")
        for name, spent in (("GraphQL points", github.points), ("REST requests", github.rest_calls)):
            hourly = spent / POLLS * POLLS_PER_HOUR
            print(f"  {name} an hour: {hourly:g}, {hourly / HOURLY_LIMIT:.1%} of the limit (aim: 5% or less)")
