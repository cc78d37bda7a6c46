"""Turning a scout's proposals into draft tasks or issues, each once. The caller holds the scan's work."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lab import state
from lab.forges.markers import markers
from lab.forges.model import ForgeError, LostReply
from lab.settings import Settings
from lab.tasks import load_tasks
from lab.tasks.changes import create_task
from lab.tasks.outside import PROPOSED, hold_imports, save_imports
from lab.work import work_key
from lab.work.errands import Errand
from overseer.routines.proposals import Proposal, as_markdown
from overseer.routines.trackers import Tracker, trackers

SETTLE_SECONDS = 120
"""How long a forge may still act on a request whose reply was lost. Until then it is not sent again."""


@dataclass(frozen=True)
class Fate:
    """What became of one proposal."""

    status: Literal["draft", "issue", "saved", "refused", "sent"]
    """`sent` from before its issue is asked for until the forge is known to have it."""
    detail: str = ""
    """The task's id, the issue's link, or why it was refused."""
    at: float = 0


@dataclass(frozen=True)
class _Fates:
    proposals: Mapping[int, Fate] = field(default_factory=dict)


_FATES = state.Column("tasks", "fates", _Fates)


def load_fates(root: Path, errand: Errand) -> dict[int, Fate]:
    """Return what became of each proposal, by its number from 1."""
    return dict((_FATES.load(root, work_key(errand.task)) or _Fates()).proposals)


def set_fate(root: Path, errand: Errand, number: int, fate: Fate | None) -> None:
    fates = {**load_fates(root, errand), number: fate}
    _FATES.save(root, work_key(errand.task), _Fates({key: each for key, each in fates.items() if each}))


def marker_of(errand: Errand, number: int) -> str:
    """Name a proposal. The name holds the time, since another clone of the project has a scan of the same name."""
    return f"{errand.task}.{number}-{int(errand.at * 1000):x}"


def issue_tracker(settings: Settings) -> Tracker:
    found = trackers(settings)
    if not found:
        cause = "scout.file_as is issue, but the project names no forge"
        raise settings.error(("scout", "file_as"), cause, "Set ship.server or intake.server")
    return found[0]


def file_draft(root: Path, errand: Errand, number: int, proposal: Proposal) -> Fate:
    """File a proposal as a task. No agent starts on it, whatever its status, until the Captain approves its text."""
    marker = marker_of(errand, number)
    with hold_imports(root) as imports:
        task = next((each for each in load_tasks(root).by_id.values() if marker in each.page.body), None)
        if not task:
            text = f"{as_markdown(proposal)}\n\n{_origin(errand)} ({marker})"
            task = create_task(root, proposal.title, text, {"status": "draft"}).task
        save_imports(root, imports._replace(issues=imports.issues | {PROPOSED + marker: os.path.basename(task.path)}))
    return Fate("draft", task.id, time.time())


def file_issue(settings: Settings, errand: Errand, number: int, proposal: Proposal) -> Fate:
    root, tracker, marker = settings.root, issue_tracker(settings), marker_of(errand, number)
    sent = load_fates(root, errand).get(number)
    if not sent:
        set_fate(root, errand, number, Fate("sent", at=time.time()))
        text = f"{_inert(as_markdown(proposal))}\n\n{_origin(errand)}"
        try:
            issue = tracker.ask(lambda forge: forge.create_issue(tracker.repo, proposal.title, text, marker))
        except LostReply:
            return file_issue(settings, errand, number, proposal)
        except ForgeError:  # The forge refused, or was never reached.
            set_fate(root, errand, number, None)
            raise
        return Fate("issue", issue.url, time.time())
    if made := next((each for each in tracker.issues() if marker in markers(each.text)), None):
        return Fate("issue", made.url, time.time())
    if time.time() < sent.at + SETTLE_SECONDS:
        raise ForgeError("timeout", f"the reply to a new issue was lost, and {tracker.repo} does not show it yet")
    set_fate(root, errand, number, None)
    return file_issue(settings, errand, number, proposal)


def _origin(errand: Errand) -> str:
    return f"Proposed by Overseer's scout, a model, at commit {errand.commits[''][:12]}."


def _inert(text: str) -> str:
    """Escape text so that on a forge it mentions nobody, and opens no tag, link or image."""
    return re.sub(r"\\|<|(?<!^- )\[", r"\\\g<0>", text, flags=re.MULTILINE).replace("@", "@\u2060")
