"""A plan over two repositories on real Gitea."""

import os

import pytest

from lab.cases import load_cases
from lab.tasks import load_tasks
from tests.support.autopilot import settings
from tests.support.plans import await_plan, eventful_night


@pytest.mark.timeout(900)
def test_six_tasks_end_as_one_merged_pull_request_in_each_repository_after_two_actions(world, gitea):
    repos = [gitea.repo(world, world.repo(name)) for name in ("api", "web")]
    world.settings(world.home, {"servers": {"work": {"kind": "gitea", "url": gitea.url, "token_env": "FORGE_TOKEN"}}})
    os.environ["FORGE_TOKEN"] = world.env["FORGE_TOKEN"] = gitea.tokens["alice"]
    for repo in repos:
        world.settings(repo.root, settings(ship={"server": "work"}, eyes={"remote_interval": 1}))
    lab = world.lab("web", "api")
    before = [repo.api("GET", "branches/main")["commit"]["id"] for repo in repos]

    plan, asked = eventful_night(world, lab, repos[0].root)
    assert [repo.api("GET", "branches/main")["commit"]["id"] for repo in repos] == before
    for repo, keys in zip(repos, (("count", "store", "reply"), ("client", "docs", "page")), strict=True):
        (pull,) = repo.api("GET", "pulls?state=all")
        assert pull["head"]["ref"] == f"overseer/plan-{plan}" and pull["head"]["sha"] in asked.questions[0]
        assert pull["html_url"] in asked.context and all(f"Do {key}" in pull["body"] for key in keys)
    world.run("approve", plan, cwd=lab)

    await_plan(lab, plan, "done")
    for repo in repos:
        assert [pull["merged"] for pull in repo.api("GET", "pulls?state=all")] == [True]
        assert [each.status for each in load_tasks(repo.root).by_id.values()] == ["done"] * 3
        assert len(repo.git("worktree", "list").splitlines()) == 1
    assert sum(bool(each.answer) for root in (lab, *(x.root for x in repos)) for each in load_cases(root).items) == 2
