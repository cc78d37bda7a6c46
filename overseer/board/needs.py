"""What needs the Captain, across the lab. The board opens on it, so it imports little."""

import time
from collections.abc import Iterable

from rich.text import Text

from observe.model import LabStatus, Need, agents_of
from observe.status import wording
from overseer.board.page import Page
from overseer.board.rows import CASES, Part, Row, Target, next_step, project_of, summary_of
from overseer.board.table import Column
from overseer.board.text import FAINT, GOOD, KEY, SEVERITIES, line

_AGENT_NEEDS = ("dialog", "breaker", "first_turn", "turn_failed", "dead", "unconfirmed")


class NeedsPage(Page):
    tab, crumb, heading = 1, "Needs you", "Needs you, oldest first"
    columns = Column("Age"), Column("Project", 16), Column("Kind"), Column("What", shrinks=True), Column("Next", 20)

    def rows(self, status: LabStatus, now: float) -> Iterable[Row]:
        for need in status.needs:
            seat, task = need.subject if need.kind in _AGENT_NEEDS else None, None
            project = project_of(status, Target(need.project, need.root))
            for work in (project and project.work) or ():
                about_task = need.kind not in CASES and work.task == need.subject
                if work.current and (work.current.id == seat or about_task):
                    seat, task = work.current.id, work.task
            yield _row(need, now, seat, task)

    def recalled(self) -> Iterable[Row]:
        return (_row(need, time.time()) for need in self.board.latest.recalled)

    def parts(self, status: LabStatus, target: Target) -> list[Part]:
        from overseer.board import details

        return details.of_need(status, target)

    def nothing(self, status: LabStatus) -> Text:
        if not status.projects:
            hint = "This lab has no projects. `overseer projects add PATH` lists one."
        elif not any(agent.live for each in status.roots for agent in agents_of(each.agent, each.work or ())):
            hint = "No agent is running. G hands over a goal."
        else:
            hint = "Questions and faults appear here as they come."
        return Text.assemble(("✓ Nothing needs you.", f"bold {GOOD}"), "\n\n", (hint, FAINT))


def _row(need: Need, now: float, seat: str | None = None, task: str | None = None) -> Row:
    mark, style = SEVERITIES[need.severity]
    kind = line(f"{mark} {need.kind.replace('_', ' ')}", style)
    cells = line(wording.age(need.since, now)), line(need.project, "bold"), kind, line(summary_of(need))
    return Row(need.key, (*cells, line(next_step(need)[1], KEY)), Target(need.project, need.root, seat, task, need))
