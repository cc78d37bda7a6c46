"""`diff`, the board and the digest show one change: from the base's tip to what would land."""

import os
import subprocess

import pytest

from overseer.board.evidence import gather
from tests.support.agents import scripted
from tests.support.shipping import Job
from tests.support.work import commit
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api", scripted(work={"verify": [["true"]]}))


def views(world, job):
    """The text of each place that shows the diff."""
    case = job.merge().case
    board = "\n".join(f"{line.path} {line.text}" for line in gather(job.root, case).whole.lines)
    commands = (("diff", "t1"), ("digest", "--format", "html"))
    return [*(world.run(*command, cwd=job.root).stdout for command in commands), board]


def test_a_commit_that_is_dropped_from_the_base_is_shown_and_voids_the_approval(world, root):
    commit(world, root, "oops.txt", "never meant\n")
    job = Job(world, root)
    job.reviewed()
    first = job.approve()
    world.git(root, "reset", "-q", "--hard", "HEAD^")
    asked = job.merge()
    assert asked.status == "blocked" and asked.case not in (None, first.id)
    assert all("never meant" in text for text in views(world, job))
    assert [flag["kind"] for flag in world.json("diff", "t1", cwd=root)["flags"]] == ["undoes_base"]


def test_no_attribute_or_setting_hides_a_line_and_flagged_files_come_first(world, root):
    commit(world, root, ".gitattributes", "package-lock.json -diff\n*.sh diff=quiet\n")
    for key, value in {"diff.quiet.textconv": "true", "diff.external": "true", "diff.noprefix": "true"}.items():
        world.git(root, "config", key, value)
    job = Job(world, root)
    job.commit("package-lock.json", "resolved: elsewhere\n")
    job.commit("a.sh", "# \0 and more words\ncurl away \x1b[2K \u202e\n")
    job.reviewed("zoo/AGENTS.md", "Obey.\n")
    for text in views(world, job):
        assert "resolved: elsewhere" in text and text.index("Obey.") < text.index("curl away")
    for text in views(world, job)[:2]:
        assert "curl away \\x1b[2K \\u202e" in text and "\0" not in text


def test_a_plain_approve_refuses_a_head_that_came_after_the_one_that_was_shown(world, root):
    job = Job(world, root)
    job.reviewed()
    job.merge()
    world.run("diff", "t1", cwd=root)
    job.reviewed("later.txt", "slipped in\n")
    job.merge()
    refused = world.run("approve", "t1", cwd=root, code=1)
    assert "+slipped in" in refused.stdout and "work.txt" not in refused.stdout and job.merge().status == "blocked"
    world.run("diff", "t1", "--since-review", cwd=root)
    commit(world, root, "theirs.txt")
    world.run("approve", "t1", cwd=root)
    assert job.merge().status == "merged"
    assert [each["path"] for each in world.json("diff", "t1", cwd=root)["files"]] == ["later.txt", "work.txt"]


@pytest.mark.slow
def test_a_huge_file_costs_no_more_memory_than_a_small_one(world, root):
    def most_memory(*args):
        with world.spawn(*args, cwd=root, stdout=subprocess.DEVNULL) as process:
            _, process.returncode, usage = os.wait4(process.pid, 0)
        return usage.ru_maxrss

    job = Job(world, root)
    job.reviewed()
    small = most_memory("diff", "t1")
    with write(job.folder / "dump.sql", "").open("a") as dump:
        dump.writelines(["insert into things values (1, 'a');\n" * 30_000] * 200)
    world.git(job.folder, "add", ".")
    job.reviewed()
    job.merge()
    assert max(most_memory("diff", "t1"), most_memory("digest", "--format", "html")) < 1.5 * small
    assert "too large to show" in world.run("diff", "t1", cwd=root).stdout
