"""A reviewed task, made without launching agents, and the Captain's part in shipping it."""

import os
from dataclasses import replace

from lab import jobs
from lab.cases import load_cases
from lab.settings import load_settings
from lab.tasks import load_tasks
from lab.work import Assignment, Work, load_work, save_work
from overseer import questions
from overseer.shipping.gating import gate
from overseer.shipping.merging import merge
from overseer.shipping.publishing import publish
from overseer.shipping.record import record
from overseer.shipping.steps import ship
from overseer.work.inspecting import inspect
from overseer.work.verifying import start_verify
from tests.support.agents import scripted
from tests.support.trackers import rows, write_task
from tests.support.work import commit


class Job:
    """One task of `root`. The operations run in this process, on the settings as they are at each call."""

    def __init__(self, world, root, task="t1"):
        self.world, self.root, self.task = world, root, task
        self.folder, self.branch = world.folder / f"{root.name}.worktrees" / task, f"overseer/{task}"
        write_task(root, task, f"# Task {task}")
        world.git(root, "worktree", "add", "-q", "-b", self.branch, self.folder, "main")
        start, roles = world.git(root, "rev-parse", "main"), ("worker", "reviewer")
        save_work(root, Work(task, f"Task {task}", False, self.folder, self.branch, "main", start, roles))

    def configure(self, verify=(("true",),), **ship):
        self.world.settings(self.root, scripted(work={"verify": [list(argv) for argv in verify]}, ship=ship))
        return self

    @property
    def settings(self):
        return load_settings(self.root)

    @property
    def work(self):
        return load_work(self.root, self.task)

    @property
    def status(self):
        return load_tasks(self.root).get(self.task).status

    @property
    def row(self):
        return rows(self.root)[f"shipment:{self.task}"]

    def commit(self, name="work.txt", text=None):
        return commit(self.world, self.folder, name, text or f"{os.urandom(4).hex()}\n")

    def accept(self, summary="Looks right.", account=None):
        """Leave the receipts of a worker and a reviewer for the worktree's HEAD."""
        work, head = self.work, self.world.git(self.folder, "rev-parse", "HEAD")
        kept = [each for each in work.assignments if each.state != "planned"]
        for role, said in (("worker", "Done."), ("reviewer", summary)):
            attempt = sum(each.role == role for each in kept) + 1
            fields = {"head": head, "summary": said, "account": account if role == "worker" else None}
            name = f"{role}-{self.task}-{attempt}"
            kept.append(Assignment(name, role, attempt, os.urandom(4).hex(), "succeeded", **fields))
        save_work(self.root, work := replace(work, assignments=tuple(kept)))
        if self.settings.config.work.verify:
            jobs.wait(start_verify(self.settings, *inspect(self.settings, work, head)))
        return head

    def reviewed(self, *args):
        self.commit(*args)
        return self.accept()

    def publish(self, **options):
        return publish(self.settings, self.task, **options)

    def gate(self, **options):
        return gate(self.settings, self.task, **options)

    def missing(self, **options):
        return {each.name: each.evidence for each in self.gate(**options).missing}

    def merge(self, **options):
        return merge(self.settings, self.task, **options)

    def ship(self, *args, **options):
        return ship(self.settings, self.task, *args, **options)

    def record(self):
        return record(self.settings, self.task)

    def approve(self, answer="yes"):
        """Have `merge` ask, and answer as the Captain."""
        return questions.answer(self.root, self.merge().case, answer)

    def merged(self):
        self.reviewed()
        self.approve()
        merged = self.merge()
        assert merged.status == "merged", merged
        return merged.commit

    def open_cases(self):
        return [case for case in load_cases(self.root).items if not case.closed]

    def cli(self, command, *args, **options):
        return self.world.json(command, "--task", self.task, *args, cwd=self.root, **options)
