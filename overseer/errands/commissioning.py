"""Making an errand, and handing it to the autopilot."""

import time
from dataclasses import replace
from typing import Literal

from lab.agents.launch import find_program
from lab.formats import editing
from lab.settings import Settings
from lab.tasks import PRIVATE, STORES
from lab.tasks.own import create_own_task
from lab.tasks.task import Task
from lab.terminal import terminal
from lab.work import hold_work
from lab.work.errands import Errand, load_errand, save_errand
from overseer.work.errands.kinds import kind_of
from overseer.work.handing import hand_over
from overseer.work.roles import cast


def check(settings: Settings, errand: Errand) -> None:
    """Refuse now what would only fail at its launch. It writes nothing."""
    store, root = STORES[PRIVATE], settings.root
    page = editing.compose({"id": errand.task, "status": "pending"}, "")
    task = store.parse(root, str(store.folders(root)[0] / errand.task / f"{errand.task}.s.md"), page)
    kind_of(errand).check(settings, errand)
    terminal().check()
    for role in errand.roles:
        find_program(cast(settings, role, task).agent)


def commission(settings: Settings, errand: Errand, by: Literal["plan", "routine"] | None = None) -> Task:
    """Record the errand and its task unless they exist, and hand it over. The caller sees to it that the eyes run.

    `by` is left out when a person or an overseer asks, and naming it again then tries afresh what has failed.
    """
    root = settings.root
    with hold_work(root, errand.task):
        errand = load_errand(root, errand.task) or save_errand(root, replace(errand, at=time.time()))
        task = create_own_task(root, errand.task, errand.title, errand.text)
    if not task.finished:
        hand_over(root, [task], by)
    return task
