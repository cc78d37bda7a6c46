"""A scout's proposals become issues on a real Gitea, each once."""

import pytest

from lab.forges.model import ForgeError
from overseer.routines import filing
from overseer.routines.filing import Fate
from overseer.routines.scouting import KIND
from tests.support.autopilot import await_end, project, settings
from tests.support.proxy import proxy_to
from tests.support.scouting import proposal, screened, scripts


@pytest.fixture
def proxy(gitea):
    with proxy_to(gitea.url) as proxy:
        yield proxy


@pytest.fixture
def root(world, gitea, proxy, monkeypatch):
    world.settings(world.home, {"servers": {"work": {"kind": "gitea", "url": proxy.url, "token_env": "TOKEN"}}})
    world.env["TOKEN"] = gitea.tokens["alice"]
    monkeypatch.setenv("TOKEN", gitea.tokens["alice"])
    return project(world)


@pytest.fixture
def repo(world, gitea, root):
    repo = gitea.repo(world, root)
    sections = {"ship": {"server": "work", "repo": repo.name}, "scout": {"file_as": "issue"}}
    world.settings(root, settings(sections=sections))
    return repo


def issues(repo):
    return sorted(repo.api("GET", "issues?state=all&type=issues"), key=lambda issue: issue["number"])


def test_the_screener_sees_closed_issues_and_a_lost_reply_makes_no_second_issue(world, root, repo, proxy):
    old = repo.api("POST", "issues", {"title": "Choose a licence", "body": "We will not."})
    repo.api("PATCH", f"issues/{old['number']}", {"state": "closed"})
    new = proposal(problem="@alice cannot tell. ![x](http://e.test/x) <!-- overseer:x -->")
    scripts(world, [new, proposal("Add a licence")], ["new", "duplicate"])
    proxy.drop_reply("POST .*/issues$")
    world.run("scout", cwd=root)
    assert await_end(root, "scout-1") == ["done"]

    assert "(closed): Choose a licence\n> We will not." in (world.folder / "history").read_text()
    _, made = issues(repo)
    assert (made["title"], len(proxy.writes)) == ("Say what it does", 1)
    assert "- [ ] It names a user." in made["body"] and "@alice" not in made["body"] and "![x]" not in made["body"]
    filed, refused = world.json("scout", "--show", cwd=root)["scans"][0]["proposals"]
    assert (filed["status"], filed["detail"], refused["status"]) == ("issue", made["html_url"], "refused")


def test_a_request_that_may_be_on_its_way_is_sent_again_only_after_a_wait(world, root, repo):
    context = screened(world, root, [proposal()], ["new"])
    filing.set_fate(root, context.errand, 1, Fate("sent", at=context.errand.at))
    with pytest.raises(ForgeError, match="does not show it yet"):
        KIND.conclude(context)
    assert issues(repo) == []
    filing.set_fate(root, context.errand, 1, Fate("sent", at=context.errand.at - filing.SETTLE_SECONDS))
    KIND.conclude(context)
    filing.set_fate(root, context.errand, 1, Fate("sent"))  # As after a kill just before the reply was recorded.
    assert "It filed 1 issue" in KIND.conclude(context) and len(issues(repo)) == 1
