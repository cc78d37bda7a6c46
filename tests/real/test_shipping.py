"""Publishing and merging on both forges: real Gitea, and the stand-in that is held to GitHub's schemas."""

from itertools import count

import pytest

from lab.errors import OverseerError
from lab.forges import merging
from lab.forges.markers import markers
from lab.settings import load_settings
from observe.ledger.pending import pending_rows
from overseer import questions
from overseer.work.base import starting_point
from tests.support.loopback import Response
from tests.support.proxy import proxy_to
from tests.support.shipping import Job
from tests.support.trackers import rows
from tests.support.work import commit, killed_at
from tests.support.world import wait_until


class Forge:
    """A project that ships to a forge as alice. A subclass does there what people and CI would do."""

    def job(self, task="t1", **ship):
        server = {"kind": self.kind, "url": self.proxy.url, "token_env": "FORGE_TOKEN"}
        self.world.settings(self.world.home, {"servers": {"work": server}})
        ship = {"server": "work", "repo": self.name, "approval": "forge"} | ship
        return Job(self.world, self.root, task).configure(**ship)

    def published(self, task="t1", **ship):
        job = self.job(task, **ship)
        head = job.reviewed(f"{task}.txt")
        self.number = job.publish().number
        return job, head

    def push_from_elsewhere(self, branch, name="theirs.txt"):
        folder = self.world.folder / "elsewhere"
        self.world.git(self.root, "worktree", "add", "-q", "--detach", folder, f"origin/{branch}")
        head = commit(self.world, folder, name, "Theirs.\n")
        self.world.git(folder, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        self.world.git(self.root, "worktree", "remove", folder)
        return head

    def sent(self, ending):
        return sum(line.endswith(ending) for line in self.proxy.writes)


class OnGitea(Forge):
    kind, ready = "gitea", "PATCH"

    def __init__(self, world, gitea):
        self.world, self.server, self.repo = world, gitea, gitea.repo(world)
        self.name, self.root = self.repo.name, self.repo.root

    def review(self, head, user="bob", approve=True, text="Fine"):
        verdict = {"commit_id": head, "event": "APPROVED" if approve else "REQUEST_CHANGES", "body": text}
        return self.repo.api("POST", f"pulls/{self.number}/reviews", verdict, user)["id"]

    def dismiss(self, review):
        self.repo.api("POST", f"pulls/{self.number}/reviews/{review}/dismissals", {"message": "Too soon"})

    def check(self, head, passed):
        self.repo.api("POST", f"statuses/{head}", {"context": "test", "state": "success" if passed else "failure"})

    def conflict(self):
        self.push_from_elsewhere("main", "t1.txt")

    def close(self):
        self.repo.api("PATCH", f"pulls/{self.number}", {"state": "closed"})

    def merge(self):
        self.repo.api("PATCH", f"pulls/{self.number}", {"title": "Mine"})
        self.repo.wait_mergeable(self.number)
        self.repo.api("POST", f"pulls/{self.number}/merge", {"Do": "squash", "delete_branch_after_merge": True}, "bob")

    def pulls(self):
        return [(pull["body"], pull["draft"], pull["merged"]) for pull in self.repo.api("GET", "pulls?state=all")]

    def posts(self):
        paths = (f"issues/{self.number}/comments", f"pulls/{self.number}/reviews")
        return [each["body"] for path in paths for each in self.repo.api("GET", path) if markers(each["body"])]


class OnGitHub(Forge):
    kind, name, ready = "github", "team/api", "graphql"

    def __init__(self, world, github):
        self.world, self.server, self.root = world, github, world.repo("api")
        self.bare = world.folder / "bare.git"
        world.git(self.root, "clone", "-q", "--bare", ".", self.bare)
        world.git(self.root, "remote", "add", "origin", self.bare)
        github.repo(self.name)
        github.interfere = self._follow_branches

    def _follow_branches(self, request):
        for pull in self.server.pulls.values():
            if pull.state == "OPEN":
                pull.head = self.world.git(self.bare, "rev-parse", pull.branch)

    @property
    def pull(self):
        return self.server.pulls[self.name, self.number]

    def review(self, head, user="bob", approve=True, text="Fine"):
        return self.pull.review("APPROVED" if approve else "CHANGES_REQUESTED", text, user, commit=head)

    def dismiss(self, review):
        review.state = "DISMISSED"

    def check(self, head, passed):
        self.pull.checks[head] = "SUCCESS" if passed else "FAILURE"

    def conflict(self):
        self.pull.mergeable = "CONFLICTING"

    def close(self):
        self.pull.state = "CLOSED"

    def pulls(self):
        return [(pull.body, pull.draft, pull.state == "MERGED") for pull in self.server.pulls.values()]

    def posts(self):
        return [each.body for each in (*self.pull.comments, *self.pull.reviews) if markers(each.body)]


@pytest.fixture(params=["gitea", "github"])
def forge(request, world, monkeypatch):
    forge = {"gitea": OnGitea, "github": OnGitHub}[request.param](world, request.getfixturevalue(request.param))
    world.env["FORGE_TOKEN"] = forge.server.tokens["alice"]
    monkeypatch.setenv("FORGE_TOKEN", world.env["FORGE_TOKEN"])
    with proxy_to(forge.server.url) as forge.proxy:
        yield forge


def only(kind):
    return pytest.mark.parametrize("forge", [kind], indirect=True)


def test_a_task_is_published_once_observed_and_merged_without_waking_anyone(forge, world):
    job = forge.job()
    job.commit()
    assert "no accepted report covers" in job.cli("publish", code=1)["message"]
    head = job.accept(f"Fine, @carol.\n```\nfixes #1 {world.env['FORGE_TOKEN']}")
    world.run("observe", "--pending", cwd=job.root)
    assert job.publish(dry_run=True).status == "dry_run" and not world.git(job.root, "ls-remote", "origin", job.branch)

    forge.number = job.cli("publish")["number"]
    assert job.publish().number == forge.number == 1 and len(forge.proxy.writes) == 2
    ((body, draft, _),) = forge.pulls()
    assert draft and f"These checks passed on {head}:\n\n```\ntrue\n```" in body
    (verdict,) = forge.posts()
    assert f"**accepted** {head}" in verdict and "````\nFine, @carol.\n```\nfixes #1 $FORGE_TOKEN\n````" in verdict

    def news():
        world.run("observe", "--pending", cwd=job.root)
        return [row.key.partition(":")[0] for row in pending_rows(job.root) if row.key.startswith("pr")]

    assert rows(job.root)[f"pr:work/{forge.name}#1"].facts["head"] == head and news() == []
    assert (job.merge().status, list(job.missing())) == ("blocked", ["approval"])
    forge.review(head)
    offline = job.gate(offline=True)
    assert (offline.status, offline.unseen) == ("blocked", "the forge was not asked")
    assert {each.status for each in offline.missing} == {"unknown"}
    assert job.cli("gate")["status"] == "ready" and job.cli("merge")["status"] == "merged"
    assert forge.pulls() == [(body, False, True)] and news() == ["pr-activity"]
    assert job.record()["approval"]["by"] == "bob"


def test_a_stale_dismissed_read_only_or_own_approval_does_not_count(forge):
    job, old = forge.published()
    forge.review(old, "carol")
    assert "carol has no write access" in job.missing()["approval"]
    forge.dismiss(forge.review(old))
    assert "approval" in job.missing()
    forge.review(old)
    assert job.missing() == {}

    new = job.reviewed()
    assert job.missing().keys() == {"approval", "pull_request"}
    job.publish()
    assert f"bob approved {old}, but the head is {new}" in job.merge().message
    assert sum(f"These checks passed on {new}" in text for text in forge.posts()) == 1
    forge.review(new)
    job.accept(account="bob")
    assert "bob cannot approve their own work" in job.merge().message and not forge.sent("/merge")


@only("github")
def test_the_authors_own_approval_does_not_count(forge):
    job, head = forge.published()
    forge.review(head, "alice")
    assert "alice cannot approve" in job.missing()["approval"]


@only("gitea")
def test_the_account_of_a_workers_own_token_is_noted_at_its_launch(forge, world):
    job, _ = forge.published()
    path = job.root / ".ace/overseer/config.yml"
    path.write_text(path.read_text() + "roles: {worker: {token_command: [printenv, BOB], revoke_command: [echo]}}\n")
    job.cli("handoff", "--role", "worker", "--reason", "More", env={"BOB": forge.server.tokens["bob"]})
    assert job.work.current.account == "bob" == job.record()["leases"][0]["account"]


def test_a_push_between_the_gate_and_the_merge_is_refused_and_never_overwritten(forge, monkeypatch):
    job, head = forge.published()
    forge.review(head)
    late, merge = [], merging.merge

    def after_a_push(*args, **options):
        late.append(forge.push_from_elsewhere(job.branch))
        return merge(*args, **options)

    monkeypatch.setattr(merging, "merge", after_a_push)
    refused = job.merge()
    assert refused.status == "rework" and f"is {late[0]}, not {head}" in refused.message
    assert not forge.pulls()[0][2] and not job.work.shipment.merge
    assert f"git merge {late[0]}" in job.work.upcoming.reason

    job.reviewed()
    with pytest.raises(OverseerError, match="someone else pushed"):
        job.publish()
    job.world.git(job.folder, "merge", "-q", "--no-edit", late[0])
    assert job.accept() == job.publish().head == job.gate().head


@only("gitea")
def test_a_rebased_branch_replaces_what_we_pushed(forge):
    job, _ = forge.published()
    job.world.git(job.folder, "commit", "-q", "--amend", "-m", "Reworded")
    head = job.accept()
    assert job.publish().number == 1 and job.world.git(job.root, "ls-remote", "origin", job.branch).startswith(head)


@pytest.mark.parametrize("trouble", ["conflict", "red check", "objection"])
def test_trouble_goes_back_to_a_worker_on_the_same_pull_request(forge, trouble):
    job, head = forge.published(require_checks=trouble == "red check")
    forge.review(head, approve=trouble != "objection", text="Name it better")
    forge.check(head, passed=False)
    if trouble == "conflict":
        forge.conflict()
        wait_until(lambda: "conflicts" in job.missing(), 120, 0.5)
    sent = job.merge()
    assert (sent.status, sent.next, len(sent.missing)) == (
        "rework",
        "overseer handoff --task t1",
        2 if trouble == "objection" else 1,
    )
    words = {"conflict": "conflicts with main", "red check": f"failed on {head}: test", "objection": "Name it better"}
    assert words[trouble] in job.work.upcoming.reason

    if trouble != "conflict":
        job.commit()
    elif forge.kind == "gitea":
        job.world.git(job.folder, "merge", "-q", "--no-edit", "-X", "ours", "origin/main")
    else:
        forge.pull.mergeable = "MERGEABLE"
    head = job.accept()
    assert job.publish().number == 1
    if trouble != "conflict":
        assert job.merge().status == "blocked"
    forge.review(head)
    forge.check(head, passed=trouble == "red check")
    assert job.merge().status == "merged" and len(forge.pulls()) == 1


def test_a_lost_reply_to_each_write_repeats_none(forge):
    # Until Gitea has tested the merge, the reply that is lost would be a refusal.
    forge.proxy.drop_reply(forge.ready, then=lambda: forge.kind == "gitea" and forge.repo.wait_mergeable(1))
    for write in ("/pulls$", "/reviews$", "/comments$", "/merge$"):
        forge.proxy.drop_reply(write, instead=Response(status=502) if write == "/reviews$" else None)
    job, _ = forge.published()
    head = job.reviewed()
    job.publish()
    forge.review(head)
    assert job.merge().status == "merged" and not job.work.shipment.merged.by_hand
    assert (len(forge.pulls()), len(forge.posts())) == (1, 3) and not forge.proxy._plans


@only("gitea")
def test_a_forge_that_goes_down_with_the_reply_is_looked_at_by_the_next_run(forge):
    job = forge.job()
    head = job.reviewed()
    for write, act in (("/pulls$", job.publish), ("/merge$", job.merge)):
        forge.proxy.drop_reply(write, then=forge.server.stop)
        with pytest.raises(OverseerError):
            act()
        assert job.row.facts["stage"] == "held"
        forge.server.start()
        forge.number = act().number
        if act == job.publish:
            forge.review(head)
    assert forge.sent("/pulls") == 1 and not job.work.shipment.merged.by_hand and job.row.facts["stage"] == "merged"


def test_the_captain_can_approve_in_place_of_an_account_but_not_over_an_objection(forge):
    job, head = forge.published(approval="captain")
    (case,) = job.open_cases()
    assert job.work.shipment.pull.url in case.context
    forge.review(head)
    assert job.merge().case == case.id
    questions.answer(job.root, case.id, "yes")
    objection = forge.review(head, approve=False)
    assert list(job.missing()) == ["objections"]
    forge.dismiss(objection)
    assert job.merge().status == "merged" and not job.open_cases()


def test_a_closed_pull_request_is_neither_replaced_nor_merged(forge):
    job, head = forge.published()
    forge.review(head)
    forge.close()
    with pytest.raises(OverseerError, match="is closed"):
        job.publish()
    assert "closed" in job.merge().message and len(forge.pulls()) == 1


@only("gitea")
def test_a_merge_by_hand_is_recorded_as_such_and_ships(forge, world):
    job, head = forge.published(steps=[{"name": "build", "command": ["test", "-f", "t1.txt"]}])
    forge.merge()
    assert job.publish().next == "overseer merge --task t1"
    merged = job.merge()
    assert job.ship().status == "done"
    chain = job.record()
    assert chain["merge"]["by_hand"] and chain["steps"][0]["commit"] == merged.commit != head
    assert world.json("prune", "--yes", cwd=job.root)["worktrees"][0]["status"] == "pruned"


@only("gitea")
def test_a_repository_that_is_renamed_under_a_published_task_still_takes_its_merge(forge, world):
    job, head = forge.published()
    forge.review(head)
    new = forge.repo.name = forge.repo.api("PATCH", "", {"name": f"{forge.name.split('/')[1]}-renamed"})["full_name"]
    assert f"has been renamed to {new}" in world.run("doctor", cwd=job.root, code=None).stdout
    job.configure(server="work", repo=new, approval="forge")
    assert job.merge().status == "merged" and [merged for *_, merged in forge.pulls()] == [True]


@only("github")
def test_doctor_tries_the_account_that_will_ship(forge, world):
    root = forge.job().root
    vars(forge.server.repo(forge.name)).update(required=("ci",), approvals=1, methods=("squash",))
    said = world.run("doctor", cwd=root, code=None).stdout
    assert "it ships to team/api on work, as alice" in said
    assert "allows squash; its base branch requires check ci, 1 approving review" in said
    said = world.run(
        "doctor", cwd=forge.job("t2", method="merge").root, env={"FORGE_TOKEN": forge.server.tokens["carol"]}, code=1
    ).stdout
    assert "carol may not push to team/api" in said and "ship.method is merge, but team/api allows squash" in said
    assert "refuses the token" in world.run("doctor", cwd=root, env={"FORGE_TOKEN": "old"}, code=1).stdout


@only("github")
def test_unpushed_commits_of_the_local_base_stay_out_of_a_task(forge, world):
    pushed, job = world.git(forge.root, "rev-parse", "main"), forge.job()
    mine = commit(world, forge.root)
    assert starting_point(load_settings(forge.root), "main") == pushed
    assert starting_point(job.configure(server="none").settings, "main") == mine


@only("github")
def test_publish_and_merge_killed_at_any_step_write_everything_once(forge, world):
    for step in count(1):
        job = forge.job(f"t{step}", verify=[])
        head = job.reviewed()
        killed = killed_at(world, step, "publish", "--task", job.task, cwd=job.root)
        forge.number = job.publish().number
        forge.review(head)
        killed |= killed_at(world, step, "merge", "--task", job.task, cwd=job.root)
        assert job.merge().status == "merged" and not job.work.shipment.merged.by_hand
        assert [forge.sent(write) for write in ("/pulls", "/reviews", "/graphql", "/merge")] == [step] * 4
        if not killed:
            break
    assert step > 6
