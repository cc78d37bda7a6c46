"""`diff`, `approve` and `reject`, from the lab."""

import pytest

from lab.errors import OverseerError
from lab.text import short_hashes
from lab.work.approvals import decision
from overseer import questions
from overseer.changes import change_of, since_review
from overseer.verdicts import give_verdict
from tests.support.callers import seat_env
from tests.support.shipping import Job
from tests.support.work import commit
from tests.support.world import write


@pytest.fixture
def job(world):
    return Job(world, world.repo("api")).configure(verify=())


def verdict(job, reason=None, head=None):
    return give_verdict(job.settings, job.task, reason, head, dry_run=False)


def paths(job, change=None):
    return [each.file.path for each in (change or change_of(job.settings, job.work)).patches(job.root)]


def test_from_the_lab_a_change_is_read_rejected_and_approved(world, job):
    lab, first = world.lab("api"), job.reviewed("one.txt", "first\n")
    commit(world, job.root, "elsewhere.txt")
    job.merge()
    pager = {"GIT_PAGER": "false"}  # In a pipe git uses none.
    patch = world.run("diff", "api/t1", cwd=lab, env=pager).stdout
    flag, _, patch = patch.partition("\n")
    assert flag == "! untested: nothing has tested it: work.verify is empty"
    assert "+first" in patch and "elsewhere" not in patch
    shown = world.json("diff", "t1", cwd=lab)
    assert (shown["head"], shown["project"], shown["patch"].strip()) == (first, "api", patch.strip())
    assert shown["files"] == [{"path": "one.txt", "renamed_from": None, "added": 1, "removed": 0}]

    assert world.json("approve", "t1", "--dry-run", cwd=lab)["status"] == "dry_run"
    assert (
        "only the Captain approves" in world.run("approve", "t1", cwd=job.root, env=seat_env(job.root), code=1).stderr
    )
    world.run("reject", "t1", "--reason", " ", cwd=lab, code=2)
    assert job.open_cases()[0].answer == ""
    rejected = world.json("reject", "t1", "--reason", "-", cwd=lab, input="No problems, but rename it.\r\n")
    assert (rejected["status"], rejected["next"]) == ("rejected", "overseer merge --task api/t1")
    assert job.merge().status == "rework" and "but rename it" in job.work.upcoming.reason

    second = job.reviewed("two.txt")
    job.merge()
    refused = world.json("approve", "t1", "--head", first[:8], cwd=lab, code=1)["message"]
    assert first[:8] in refused and second[:12] in refused and "overseer diff api/t1" in refused
    assert world.json("approve", "t1", "--head", second.upper(), cwd=lab)["head"] == second
    assert job.merge().status == "merged"
    assert "already approved" in verdict(job).message
    with pytest.raises(OverseerError, match="already merged"):
        verdict(job, "Too late.")


def test_an_approval_whose_branch_has_moved_is_not_answered(job):
    asked = job.reviewed()
    job.merge()
    moved = job.commit()
    with pytest.raises(OverseerError, match=f"moved from {asked[:12]} to {moved[:12]}"):
        verdict(job)
    assert job.open_cases()[0].answer == ""


@pytest.mark.parametrize("head", ["", "abc", "HEAD", "main"])
def test_a_head_that_is_no_commit_id_approves_nothing(job, head):
    job.reviewed()
    job.merge()
    with pytest.raises(OverseerError, match="not a commit id"):
        verdict(job, head=head)


def test_what_a_coworker_asks_leave_for_is_not_its_tasks_approval(job):
    case = questions.ask(job.root, "Drop the table?", kind="approval", fields={"task": "t1", "assignment": "w"}).case
    with pytest.raises(OverseerError, match=f"awaits no approval.*hitl show {case.id}"):
        verdict(job)


def test_a_verdict_that_is_not_yet_applied_can_be_changed(job):
    job.reviewed()
    job.merge()
    verdict(job)
    assert "replaces" in verdict(job, "it looks good, merge it").message
    assert decision(job.open_cases()[0]) == "no"


def test_what_the_base_brought_is_no_part_of_the_change_nor_of_the_rework(world, job):
    job.reviewed("one.txt")
    job.merge()
    commit(world, job.root, "elsewhere.txt")
    world.git(job.folder, "merge", "-q", "--no-edit", "main")
    job.reviewed("two.txt")
    assert paths(job) == ["one.txt", "two.txt"]
    assert paths(job, since_review(job.root, job.work, change_of(job.settings, job.work))) == ["two.txt"]
    job.approve()
    assert job.merge().status == "merged"
    assert paths(job) == ["one.txt", "two.txt"]


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_merged_task_still_shows_what_it_brought(world, job, method):
    job.configure(verify=(), method=method)
    commit(world, job.root, "elsewhere.txt")
    job.merged()
    assert paths(job) == ["work.txt"]


def test_renamed_and_binary_files_with_odd_names_are_listed(world, job):
    world.git(job.folder, "mv", "README.md", "read\tme.md")
    write(job.folder / "é logo.png", b"\0\1")
    world.git(job.folder, "add", ".")
    world.git(job.folder, "commit", "-qm", "Odd")
    files = [each.file for each in change_of(job.settings, job.work).patches(job.root)]
    assert [(each.path, each.renamed_from, each.added) for each in files] == [
        ("read\tme.md", "README.md", 0),
        ("é logo.png", None, None),
    ]


def test_hashes_are_cut_for_people_except_in_paths_and_links():
    whole = "0123456789abcdef" * 2 + "01234567"
    kept = f"/jobs/verify-{whole}/log https://forge.test/commit/{whole}"
    assert short_hashes(f"on {whole}: `git diff {whole}..{whole}` {kept}") == (
        f"on 0123456789ab: `git diff 0123456789ab..0123456789ab` {kept}"
    )
