"""Naming an overseer on the command line, and reaching, messaging or stopping it."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn

from lab import membership, runs
from lab.agents.ending import OutOfSight, end_seat, end_without_records
from lab.agents.receipts import await_receipts, pane_of
from lab.callers import calling_run, current_caller
from lab.capacity.budgets import refuse_if_spent
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere
from lab.roots import is_git_top, is_lab, label
from lab.runs import Run, messages
from lab.runs.process_table import folders_in_use, live_agents
from lab.runs.state import AgentState, read_state
from lab.system.processes import processes_ending_in
from lab.terminal import Pane, TerminalError, terminal
from lab.topology import Project, find_project, load_topology
from lab.work import load_work
from lab.work.finished import open_seats
from observe.ledger.records import live_server
from overseer.addressing import choose_host, lab_roots, project_root, task_of_key
from overseer.eyes.arming import disarm
from overseer.eyes.claim import end
from overseer.permissions import require
from overseer.starting.plan import marked

HERE = "."
MAX_MESSAGE = 100_000


@dataclass(frozen=True)
class Seat:
    """An agent's place, under the name that the user knows it by."""

    name: str
    root: Path
    seat: str = runs.OVERSEER


@dataclass(frozen=True)
class Delivery:
    status: Literal["confirmed", "waiting", "failed", "dry_run"]
    project: str
    id: str | None
    message: str


@dataclass(frozen=True)
class Stop:
    name: str
    root: Path
    status: Literal["stopped", "not_running", "blocked", "dry_run"]
    was: AgentState
    pids: Sequence[int] = ()
    message: str = ""


def lab_around(root: Path) -> Path:
    """The lab whose list gives projects their names here: this root, or the lab that started it."""
    return root if is_lab(root) else membership.lab_of(root) or root


def listed_project(root: Path, name: str) -> Project:
    return find_project(lab_around(root), name)


def named_seat(root: Path, name: str | None) -> Seat:
    """The overseer of the project `name` or of this root itself; or a coworker, by its assignment or its task."""
    if name is None or name == HERE:
        return Seat(root.name, root)
    owner, _, seat = name.rpartition("/")
    if seat != runs.OVERSEER and not owner and seat in runs.seats(root):
        return Seat(name, root, seat)
    coworker = next((each for each in all_seats(root, finished=True) if each.name == name), None) if owner else None
    if coworker:
        return coworker
    lab = lab_around(root)
    try:
        project = find_project(lab, name)
    except OverseerError:
        # One that was taken off the list, or whose list is broken, can still be reached and stopped.
        for member, member_name in membership.members(lab).items():
            if member_name == name:
                return Seat(name, member)
        if coworker := _coworker(root, name):
            return coworker
        raise
    if project.problem or not project.root:
        raise OverseerError(str(project.problem))
    return Seat(name, project.root)


def _coworker(root: Path, name: str) -> Seat | None:
    """The assignment `name` of one of the lab's projects, or the latest one of the task with exactly this id.

    A part of an id will not do: a mistyped project must not stop some task's agent.
    """
    project, _, wanted = name.rpartition("/")
    roots = {project_root(root, project): project} if project else lab_roots(root)
    found = []
    for each, owner in roots.items():
        with suppress(OverseerError, OSError):
            work = load_work(each, wanted) or load_work(each, task_of_key(each, wanted.lower()) or wanted)
            seat = work.current.id if work and work.current else wanted.lower()
            if seat != runs.OVERSEER and seat in runs.seats(each):
                found.append(Seat(f"{owner}/{seat}" if owner else seat, each, seat))
    if not project and not (found and found[0].root == root):
        choose_host(root, name, "coworkers", [seat.name for seat in found], _coworkers_named)
    if len(found) > 1 and found[0].root != root:
        listed = ", ".join(seat.name for seat in found)
        raise OverseerError(f"'{name}' fits {len(found)} coworkers: {listed}", "Give one of those")
    return found[0] if found else None


@anywhere
def _coworkers_named(lab: Path, name: str) -> list[str]:
    seat = _coworker(lab, name)
    return [seat.name] if seat else []


def all_roots(root: Path) -> dict[Path, str]:
    """Name each project that this lab lists or has started, and last `root` itself. No fault hides any of them."""
    names: dict[Path, str] = {}
    with suppress(OverseerError, OSError):
        names |= membership.members(root)
    with suppress(OverseerError, OSError):
        for project in load_topology(root):
            # One whose folder or repository is gone may still have agents.
            if project.root and (not project.problem or (project.root not in names and not is_git_top(project.root))):
                names[project.root] = project.id
    return names | {root: root.name}


def all_seats(root: Path, finished: bool = False) -> list[Seat]:
    """Every agent of this root and, if it is a lab, of its projects. Its own overseer comes last.

    They are found by their records, and by tmux and the process table, which still show those that lost theirs.
    Pruning ended the agents of `finished` work, so their records are left out unless asked for.
    """
    panes, folders = _panes(), folders_in_use()
    seats = []
    for each, name in all_roots(root).items():
        found = {folder.parent.name for folder in folders if folder.parent.parent == runs.seat_dir(each).parent}
        found |= {pane.label for pane in panes if pane.root == str(each) and pane.label not in ("", label(each))}
        with suppress(OSError):
            found.update(runs.seats(each) if finished else open_seats(each))
        seats += [Seat(f"{name}/{seat}", each, seat) for seat in sorted(found - {runs.OVERSEER})]
        seats.append(Seat(name, each))
    return seats


def attach(seat: Seat) -> NoReturn:
    run = runs.latest(seat.root, seat.seat)
    pane = pane_of(run) if run and (run.process.alive() or not run.foreground) else None
    pane = pane or next(iter(_marked(seat)), None)
    if pane:
        terminal().attach(pane)
    if run and run.foreground and run.process.alive():
        raise OverseerError(f"the agent of '{seat.name}' runs outside tmux, in the terminal that started it")
    raise _not_running(seat)


def send(seat: Seat, text: str, timeout: float, dry_run: bool) -> Delivery:
    if not text.strip() or len(text) > MAX_MESSAGE:
        raise OverseerError(f"a message must hold some text, and at most {MAX_MESSAGE:,} characters")
    require("send", seat.root)
    refuse_if_spent(_live_run(seat).root, seat.seat)
    if dry_run:
        return Delivery("dry_run", seat.name, None, f"Would send the message to {seat.name}.")
    sender = calling_run()
    if sender and (sender.root, sender.seat) == (seat.root, seat.seat):
        raise OverseerError("an agent cannot send to itself")
    # The heading also keeps a leading `/` or `!` from being read as a command of the harness.
    heading = f"Message from {caller_in_words()}:"
    with runs.hold_seat(seat.root, seat.seat):
        run = _live_run(seat)
        body = f"{heading}\n\n{text}"
        # Sent again while the first copy still waits, it is the same message, not a second goal.
        kind = f"send:{hashlib.sha256(body.encode(errors='replace')).hexdigest()[:16]}"
        queued = [message.sent.id for message in read_state(run).waiting if message.sent.kind == kind]
        message_id = queued[0] if queued else messages.send(run.folder, body, kind, timeout=timeout)
    _, receipt = next(await_receipts({seat: (run, message_id)}))
    notes = {
        "confirmed": f"{seat.name} has the message, and its model answered.",
        "waiting": f"Not confirmed yet: {receipt.problem}. It stays queued for when the agent is idle.",
        "failed": f"The message failed: {receipt.problem}.",
    }
    if receipt.message.error and receipt.message.error.retry and live_server(seat.root):
        notes["failed"] += " Overseer will try it again, so do not send it twice."
    return Delivery(receipt.message.status, seat.name, message_id, notes[receipt.message.status])


def caller_in_words() -> str:
    caller = current_caller()
    person = {"captain": "the Captain", "autopilot": "the autopilot", "job": "a job"}.get(caller.kind)
    return person or f"the {caller.name or 'unrecorded'} agent of {caller.root.name if caller.root else 'a project'}"


def state_of(seat: Seat) -> AgentState:
    try:
        run = runs.latest(seat.root, seat.seat)
        agent = read_state(run).agent if run else "dead"
    except (OverseerError, OSError):
        run, agent = None, "dead"
    if agent != "dead" or (run and seat.seat != runs.OVERSEER):
        return agent
    in_table = any(each.belongs_to(seat.root) and each.seat == seat.seat for each in live_agents())
    return "unknown" if (in_table and not run) or any(pane.runs_our_process for pane in _marked(seat)) else "dead"


def stop(seat: Seat, dry_run: bool) -> Stop:
    """End a seat's agent. A fault is reported as `blocked`, never raised, so that it keeps no other seat running."""
    was = state_of(seat)
    if dry_run:
        return Stop(seat.name, seat.root, "not_running" if was == "dead" else "dry_run", was)
    try:
        pids = _end(seat)
    except (OverseerError, OSError) as error:
        return Stop(seat.name, seat.root, "blocked", was, message=describe(error))
    return Stop(seat.name, seat.root, "stopped" if pids else "not_running", was, pids)


def _end(seat: Seat) -> list[int]:
    if not os.path.isdir(runs.seat_dir(seat.root, seat.seat)):  # Taking its lock would make the state folder again.
        panes = _marked(seat)
        return end_seat(seat.root, seat.seat, panes) if panes else end_without_records(seat.root, seat.seat, ())
    try:
        with runs.hold_seat(seat.root, seat.seat):
            return end_seat(seat.root, seat.seat, _marked(seat))
    except OutOfSight:
        raise
    except (OverseerError, OSError):  # Such as a full disk, a lock that is stuck, or a record of a newer version.
        pids = end_without_records(seat.root, seat.seat, _marked(seat))
        if not pids:
            raise
        return pids


def stop_eyes(root: Path) -> bool:
    """End the eyes of `root`, also if their records are gone. Return whether they ran."""
    recorded = disarm(root)
    unrecorded = processes_ending_in("-m", "overseer.daemon", str(root))
    for process in unrecorded:
        end(process)
    return bool(recorded or unrecorded)


def _panes() -> list[Pane]:
    with suppress(TerminalError):  # They matter only when a run folder was deleted.
        return terminal().panes()
    return []


def _marked(seat: Seat) -> list[Pane]:
    if seat.seat == runs.OVERSEER:
        return marked(seat.root, _panes())
    return [pane for pane in _panes() if (pane.label, pane.root) == (seat.seat, str(seat.root))]


def _live_run(seat: Seat) -> Run:
    run = runs.latest(seat.root, seat.seat)
    if not run or run.process.alive() is False:
        raise _not_running(seat)
    if read_state(run).first_turn != "confirmed":
        raise OverseerError(
            f"the first turn of '{seat.name}' is not confirmed", "`overseer start --reconcile` says why"
        )
    return run


def _not_running(seat: Seat) -> OverseerError:
    remedy = "Start it with `overseer start`, or a lab's projects with `overseer start --reconcile`"
    return OverseerError(f"'{seat.name}' has no running overseer", remedy)
