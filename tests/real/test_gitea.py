import pytest

from tests.support.remote import Watcher


@pytest.fixture
def watcher(world, gitea):
    return Watcher(world, "gitea", gitea.url, gitea.tokens["alice"], {"server": "work", "number": 1})


@pytest.fixture
def repo(world, gitea, watcher):
    repo = gitea.repo(world, watcher.root)
    repo.open_pull()
    return repo


def test_each_event_revises_exactly_its_rows(repo, watcher):
    def after(method, path, body=None, user="alice"):
        repo.api(method, path, body, user)
        return watcher.revised()

    assert watcher.revised() == {"pr", "pr-activity", "pr-checks"}
    assert set(watcher.rows()) == {f"{kind}:work/{repo.name}#1" for kind in ("pr", "pr-activity", "pr-checks")}
    assert all(row.open for row in watcher.rows().values())
    head = repo.push("feature")
    assert watcher.revised() == {"pr", "pr-checks"}

    comment = repo.api("POST", "issues/1/comments", {"body": "Why?"}, "bob")["id"]
    assert watcher.revised() == {"pr-activity"}
    assert after("PATCH", f"issues/comments/{comment}", {"body": "Why not?"}, "bob") == {"pr-activity"}
    assert after("DELETE", f"issues/comments/{comment}", user="bob") == {"pr-activity"}
    assert after("POST", "pulls/1/requested_reviewers", {"reviewers": ["bob"]}) == set()
    inline = [{"path": "feature.txt", "new_position": 1, "body": "Here"}]
    unsent = repo.api("POST", "pulls/1/reviews", {"event": "PENDING", "body": "Hm", "comments": inline})["id"]
    assert watcher.revised() == set()
    assert after("POST", f"pulls/1/reviews/{unsent}", {"event": "COMMENT", "body": "Sent"}) == {"pr-activity"}
    assert (watcher.facts("pr-activity")["comments"], watcher.facts("pr-activity")["reviews"]) == (1, 1)
    assert after("POST", "pulls/1/reviews", {"event": "REQUEST_CHANGES", "body": "No"}, "bob") == {"pr-activity"}
    approval = repo.api("POST", "pulls/1/reviews", {"event": "APPROVED"}, "bob")["id"]
    assert watcher.revised() == {"pr-activity"}
    assert watcher.facts("pr-activity").items() >= {"event": "approval", "author": "bob", "number": 1}.items()
    assert after("POST", f"pulls/1/reviews/{approval}/dismissals", {"message": "Too soon"}) == {"pr-activity"}

    failed = {"context": "ci", "state": "failure"}
    assert after("POST", f"statuses/{head}", failed | {"target_url": "https://ci.example.test/1"}) == {"pr-checks"}
    assert after("POST", f"statuses/{head}", failed | {"target_url": "https://ci.example.test/2"}) == set()
    assert after("POST", f"statuses/{head}", {"context": "ci", "state": "success"}) == {"pr-checks"}
    repo.push("main")
    assert after("PATCH", "pulls/1", {"body": "More words"}) == set()

    for change, event in [
        ({"title": "WIP: Add a feature"}, "draft"),
        ({"title": "Add a feature"}, "open"),
        ({"state": "closed"}, "closed"),
        ({"state": "open"}, "open"),
    ]:
        assert after("PATCH", "pulls/1", change) == {"pr"}
        assert watcher.facts("pr")["event"] == event
    repo.wait_mergeable(1)
    assert after("POST", "pulls/1/merge", {"Do": "merge", "delete_branch_after_merge": True}) == {"pr"}
    assert watcher.facts("pr")["state"] == "merged"
    assert not any(row.open for row in watcher.rows().values())


def test_lists_longer_than_a_page_are_read_whole(repo, watcher):
    head = repo.git("rev-parse", "HEAD")
    repo.api("POST", "pulls/1/reviews", {"event": "PENDING", "body": "Hidden from alice"}, "carol")
    for n in range(55):
        repo.api("POST", f"statuses/{head}", {"context": f"job {n}", "state": "success" if n else "failure"})
        repo.api("POST", "issues/1/comments", {"body": f"Comment {n}"})
        repo.api("POST", "pulls/1/reviews", {"event": "COMMENT", "body": f"Review {n}"}, "bob")
    assert watcher.facts("pr-checks")["result"] == "failure"
    assert watcher.facts("pr-activity").items() >= {"comments": 55, "reviews": 55}.items()


def test_a_failure_costs_only_what_it_hides(gitea, repo, watcher):
    healthy = watcher.read()
    watcher.watch(f"{gitea.url}/{repo.name}/pulls/1", {"server": "work", "number": 99})
    reading = watcher.read()
    assert (reading.rows, reading.fault.kind) == (healthy.rows, "not_found")
    assert f"{repo.name}#99" in reading.fault.error

    watcher.watch({"server": "work", "number": 1})
    watcher.use_token(gitea.scoped_token("alice", "read:repository"))
    reading = watcher.read()
    assert ({row.key.split(":")[0] for row in reading.rows}, reading.fault.kind) == ({"pr", "pr-checks"}, "auth")


def test_a_bad_token_or_a_stopped_server_degrades_only_that_source(world, gitea, repo, watcher):
    def degraded(**env):
        report = world.json("observe", cwd=repo.root, env=env)
        assert not any(token in str(report) for token in (*env.values(), *gitea.tokens.values()))
        return {name: source["class"] for name, source in report["sources"].items() if source["status"] != "ok"}

    healthy = world.json("observe", cwd=repo.root)
    assert f"pr:work/{repo.name}#1" in [row["key"] for row in healthy["rows"]]
    for _ in range(3):
        assert degraded(WORK_TOKEN="0" * 40) == {"remote:work": "auth"}
    assert degraded() == {}
    gitea.stop()
    assert degraded() == {"remote:work": "unreachable"}
    gitea.start()
    assert world.json("observe", cwd=repo.root) == healthy


def test_a_renamed_repository_keeps_its_rows(repo, watcher):
    watcher.revised()
    repo.api("PATCH", "", {"name": f"{repo.name.split('/')[1]}-renamed"})
    assert watcher.revised() == set()
