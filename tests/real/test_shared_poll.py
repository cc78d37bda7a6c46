"""One poll of GitHub for all the projects that the eyes watch."""

from lab.forges import cache
from lab.lifecycle.forge_waits import FORGE_SECONDS
from tests.support.github import HOURLY_LIMIT
from tests.support.quiet_lab import INTERVAL, QuietLab
from tests.support.world import wait_until


def test_fifty_quiet_pull_requests_in_thirty_projects_cost_a_twentieth_of_the_limit(world, github):
    lab = QuietLab(world, github)
    before = lab.poll()
    github.points = github.rest_calls = 0
    assert len(before) == 150 and lab.poll() == before
    assert (github.points, github.rest_calls) == (1, 0)
    lab.pulls = lab.pulls[:1]
    lab.inspect_all()  # As the autopilot does now and then.
    assert 3600 / INTERVAL + 50 * (github.points - 1) * 3600 / FORGE_SECONDS <= HOURLY_LIMIT * 0.05


def test_a_shared_answer_is_not_used_in_a_later_slot_or_after_a_write(world, github):
    lab = QuietLab(world, github, projects=2, pulls=2)
    before = lab.poll()
    lab.pulls[1].comment("New")
    assert lab.poll(later=0) == before
    after = lab.poll()
    assert [key for key in after if after[key] != before[key]] == ["pr-activity:work/team/repo1#2"]
    lab.pulls[0].title = "Changed"
    cache.remember(f"write {github.url}", {"at": lab.now + 0.001})
    assert lab.poll(later=0.002) != after


def test_the_eyes_of_separate_projects_share_their_polls(world, github):
    pulls = [github.open_pull(f"team/repo{n}") for n in range(2)]
    world.settings(world.home, {"servers": {"work": {"kind": "github", "url": github.url, "token_env": "T"}}})
    world.env["T"] = github.tokens["alice"]
    for n, pull in enumerate(pulls):
        watching = {"observe": {"remote": {"pull_requests": [pull.url]}}, "eyes": {"remote_interval": 1, "grace": 600}}
        world.run("eyes", "start", cwd=world.repo(f"project{n}", watching))
    github.requests.clear()
    wait_until(lambda: len(github.requests) >= 6, 120)
    assert all("n1" in request.json["variables"] for request in github.requests[3:])
