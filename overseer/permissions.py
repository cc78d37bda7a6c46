"""The table of who may do what. It binds a confined coworker. For any other caller it stops only mistakes."""

from pathlib import Path
from typing import NamedTuple

from lab.callers import Caller, Kind, current_caller
from lab.cases import Case, live_asker
from lab.errors import OverseerError

CAPTAIN: tuple[Kind, ...] = ("captain",)
MANAGERS: tuple[Kind, ...] = ("captain", "overseer")
DRIVERS: tuple[Kind, ...] = ("captain", "overseer", "autopilot")
EVERYONE: tuple[Kind, ...] = ("captain", "overseer", "autopilot", "coworker", "job")


class Rule(NamedTuple):
    doing: str
    """Completes "a coworker may not ...", or, for the Captain's own actions, "only the Captain ..."."""
    anywhere: tuple[Kind, ...]
    own_task: tuple[Kind, ...] = ()
    """Those who may do it only to the task that they work for, or in the project that it bootstraps."""
    remedy: str = ""
    at_home: bool = False
    """The action concerns no task, so those in `own_task` may do it in their own root."""


RULES: dict[str, Rule] = {
    # Decisions.
    "hitl answer": Rule("answers", CAPTAIN),
    "notify reply": Rule("answers", CAPTAIN),
    "approve": Rule("approves", CAPTAIN),
    "reject": Rule("rejects", CAPTAIN),
    "trust": Rule("trusts settings", CAPTAIN, remedy="Ask with `overseer hitl ask`"),
    "task approve": Rule("approves tasks", CAPTAIN),
    "ship --outcome": Rule("says how a step ended", CAPTAIN),
    "retry": Rule("can retry, since it lifts the limit on attempts", CAPTAIN, remedy="Ask with `overseer hitl ask`"),
    "take": Rule("takes a task over", CAPTAIN),
    "web": Rule("serves the page, whose link can approve", CAPTAIN, remedy="Ask the Captain to run it"),
    "config set": Rule("changes settings", CAPTAIN, remedy="Ask with `overseer hitl ask`"),
    "service": Rule("installs or removes the service", CAPTAIN, remedy="Ask with `overseer hitl ask`"),
    # A task's life cycle.
    "run": Rule("hand tasks to the autopilot", DRIVERS),
    "advance": Rule("advance work", DRIVERS),
    "work-on": Rule("start work", DRIVERS),
    "handoff": Rule("hand work off", DRIVERS),
    "process-reports": Rule("process reports", DRIVERS),
    "publish": Rule("publish", DRIVERS),
    "merge": Rule("merge", DRIVERS),
    "ship": Rule("ship", DRIVERS),
    "prune": Rule("prune", DRIVERS),
    "cancel": Rule("cancel work", DRIVERS),
    "intake": Rule("take in issues", DRIVERS),
    "scout": Rule("begin a scan", MANAGERS),
    "learn": Rule("begin an edit to the notes", MANAGERS),
    "plan new": Rule("commission a plan", MANAGERS),
    "plan amend": Rule("change a plan", MANAGERS),
    "revert": Rule("revert work", MANAGERS),
    "plan submit": Rule("submit this plan", DRIVERS, ("coworker",)),
    "plan try": Rule("check out a plan", MANAGERS),
    "plan cancel": Rule("cancel a plan", MANAGERS),
    # Tasks and cases.
    "task create": Rule("create tasks", EVERYONE),
    "task update --note": Rule("add a note to another task than its own", DRIVERS, ("coworker", "job")),
    "task update": Rule("change a task, except to add a note to its own", DRIVERS),
    "task --private": Rule("write the overseer's private tasks", DRIVERS, remedy="Tell the overseer instead"),
    "hitl ask": Rule("ask", EVERYONE),
    "hitl suggest": Rule("suggest", EVERYONE),
    "hitl apply": Rule("apply an answer", EVERYONE),  # `require_asker` says to which cases.
    "hitl cancel": Rule("cancel a case", EVERYONE),
    "report --to": Rule("report to the lab", DRIVERS),
    "report --lesson": Rule("keep a lesson", EVERYONE),
    "ack": Rule("acknowledge rows", MANAGERS, ("coworker",), at_home=True),
    "send": Rule("message any agent but its own overseer", DRIVERS, ("coworker",), at_home=True),
    # The lab itself.
    "start": Rule("start overseers", DRIVERS),
    "stop": Rule("stop agents", MANAGERS),
    "pause": Rule("pause work", MANAGERS),
    "resume": Rule("end a pause", MANAGERS),
    "eyes start": Rule("start the eyes", DRIVERS, ("coworker",), at_home=True),
    "eyes stop": Rule("stop the eyes", MANAGERS),
    "eyes resume": Rule("release held wakes", MANAGERS),
    "eyes deadline": Rule("set a deadline: only an overseer has deadlines", MANAGERS),
    "notify test": Rule("send test notices", MANAGERS),
    "init": Rule("write settings outside the project that it bootstraps", MANAGERS, ("coworker",)),
    "hosts serve": Rule("links a lab to this machine", CAPTAIN, remedy="The lab runs this itself"),
    "projects": Rule("change the lab's projects", MANAGERS),
}

# The commands that the broker runs for a sandbox. None of them opens a path or runs a program that its caller names.
_BROKERED = {"report", "task", "hitl", "ack", "send", "plan"}
_BROKERED |= {"observe", "status", "why", "gate", "diff", "record", "guide", "cost"}
_BROKERED_IN_BOOTSTRAP = {"init", "start"}

_NAMES = {"overseer": "an overseer", "coworker": "a coworker", "job": "a job", "autopilot": "the autopilot"}


def allowed(action: str, root: Path | None = None, task: str | None = None) -> bool:
    return _allows(RULES[action], current_caller(), root, task)


def require(action: str, root: Path | None = None, task: str | None = None) -> None:
    """Refuse unless the caller may do `action`, a key of RULES. `root` and `task` say what it is done to."""
    rule, caller = RULES[action], current_caller()
    if _allows(rule, caller, root, task):
        return
    if rule.anywhere == CAPTAIN:
        place = _NAMES[caller.kind] if caller.kind in ("job", "autopilot") else "an agent's run"
        remedy = rule.remedy or "The Captain runs this in their own terminal. An agent may use `overseer hitl suggest`"
        raise OverseerError(f"only the Captain {rule.doing}, and this was called from inside {place}", remedy)
    if caller.kind == "coworker" and not caller.root:
        cause = f"a coworker may not {rule.doing}, nor may an agent whose run is no longer recorded"
        raise OverseerError(cause, "If this is your own terminal, unset OVERSEER_RUN")
    usual = "Report to the overseer instead" if caller.kind == "coworker" else "Leave it to the Captain or the overseer"
    raise OverseerError(f"{_NAMES[caller.kind]} may not {rule.doing}", rule.remedy or usual)


def _allows(rule: Rule, caller: Caller, root: Path | None, task: str | None) -> bool:
    if caller.kind in rule.anywhere:
        return True
    if caller.kind not in rule.own_task or root is None or caller.root is None:
        return False
    if task is not None:
        return caller.root == root and _works_for(caller, root, task)
    return caller.root == root if rule.at_home else _bootstraps(caller, caller.root, root)


def _bootstraps(caller: Caller, lab: Path, folder: Path) -> bool:
    from lab.work import work_of_seat

    found = work_of_seat(lab, caller.name)
    return found is not None and found[0].branch is None and found[0].worktree == folder


def _works_for(caller: Caller, root: Path, task: str) -> bool:
    from lab.work import load_work

    work = load_work(root, task)
    if not work:
        return False
    return work.key == caller.name if caller.kind == "job" else work.assignment(caller.name) is not None


def require_asker(root: Path, case: Case, verb: str) -> None:
    """Refuse to apply or cancel someone else's case.

    Once an asker is dead, its overseer takes over, or a later role on its task; but no coworker takes an approval over.
    """
    caller = current_caller()
    if caller.kind in ("captain", "autopilot"):
        return
    if caller.root not in (root, None):
        raise OverseerError(f"{case.id} is a case of {root.name}", f"Leave it to that project's agents to {verb}")
    asker = case.page.text("asked_by_job") if caller.kind == "job" else case.asked_by
    if caller.root and caller.name == asker:
        return
    later_role = caller.kind == "coworker" and case.task and case.kind != "approval"
    heir = caller.kind == "overseer" or (later_role and _works_for(caller, root, case.task))
    if not heir or live_asker(root, case):
        remedy = f"Leave it to them to {verb}; `overseer hitl show {case.id}` reads it"
        raise OverseerError(f"{case.id} was asked by {case.asked_by or 'someone else'}", remedy)


def require_brokered(command: str) -> None:
    """Refuse a command that is not run for a sandbox."""
    if command in _BROKERED or (command in _BROKERED_IN_BOOTSTRAP and allowed("init", Path.cwd())):
        return
    if command in RULES:
        require(command)
    raise OverseerError(f"`overseer {command}` cannot be run from a sandbox", "Leave it to the Captain or the overseer")
