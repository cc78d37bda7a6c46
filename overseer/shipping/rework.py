"""Sending a task back to a worker, on the same branch and pull request."""

import time
from collections.abc import Sequence
from pathlib import Path

from lab.forges.model import Details
from lab.lifecycle.decisions import Complaint, Do
from lab.lifecycle.landing import decide_merge
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import NOT_ASKED
from lab.settings import Settings
from lab.work import Work
from overseer.delegation.attempts import plan_attempt, worker_role
from overseer.shipping.approval import close_cases
from overseer.shipping.gating import Gate


def plan_rework(root: Path, work: Work, complaints: Sequence[Complaint]) -> Work:
    """Plan a worker with these complaints, unless other rework is planned already. The caller holds the work."""
    if not work.upcoming:
        reason, own_fault = "\n\n".join(each.text for each in complaints), not all(each.excused for each in complaints)
        work = plan_attempt(root, work, worker_role(work), reason, own_fault, complaints)
    close_cases(root, work)
    return work


def send_back(settings: Settings, work: Work, gate: Gate, details: Details | None) -> Work | None:
    """Plan the task's rework. Return None if a worker can mend nothing, or has had this complaint before."""
    view = look(Scene(settings), work.task, work, forge=details or NOT_ASKED, gate=True)
    decision = decide_merge(view, settings.config, time.time())
    if isinstance(decision, Do) and decision.step.kind == "rework":
        return plan_rework(settings.root, work, decision.step.complaints)
    return None
