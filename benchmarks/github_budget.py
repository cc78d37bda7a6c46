"""What 50 unchanged pull requests in 30 projects cost of GitHub's hourly limits, counted on the stand-in."""

import os
from unittest import mock

from lab.lifecycle.forge_waits import FORGE_SECONDS
from tests.support.github import HOURLY_LIMIT, running_github
from tests.support.quiet_lab import INTERVAL, QuietLab
from tests.support.world import REPOSITORY, new_world

POLLS = 4


def main():
    tools = REPOSITORY / ".tools"
    if not (tools / "installed").exists():
        print("  not run: it needs GitHub's schemas, which `make test-real` installs")
        return
    with new_world() as world, mock.patch.dict(os.environ, world.env, clear=True), running_github(tools) as github:
        lab = QuietLab(world, github)
        lab.poll()
        print(f"  first poll: {github.points} GraphQL points, {github.rest_calls} REST requests")
        github.points = github.rest_calls = 0
        github.requests.clear()
        for _ in range(POLLS):
            lab.poll()
        print(f"  each later poll: {len(github.requests) / POLLS:g} requests, free ones included")
        points, calls = (spent / POLLS * 3600 / INTERVAL for spent in (github.points, github.rest_calls))
        github.points = 0
        lab.inspect_all()
        with_autopilot = points + github.points * 3600 / FORGE_SECONDS
        figures = {"GraphQL points": points, "with all 50 handed over, points": with_autopilot, "REST requests": calls}
        for name, hourly in figures.items():
            print(f"  {name} an hour: {hourly:g}, {hourly / HOURLY_LIMIT:.1%} of the limit (aim: 5% or less)")
