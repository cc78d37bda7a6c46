"""Starting an overseer again, because it died or its context is full, for the eyes."""

import os
from dataclasses import replace
from pathlib import Path

from lab import membership, runs
from lab.agents.ending import end_seat
from lab.errors import OverseerError
from lab.harnesses import claude
from lab.roots import is_lab
from lab.runs import Run
from lab.runs.state import read_state
from lab.settings import load_settings
from lab.terminal import terminal
from lab.topology import load_topology
from overseer.starting.apply import start_all
from overseer.starting.reports import Report
from overseer.starting.targets import Target, lab_target, listed_target, lone_target


def revive(root: Path, run_id: str) -> Report:
    """Unlike a start, it leaves the eyes alone, and does nothing if that run was stopped or replaced meanwhile."""
    target = _target(root)
    run = runs.latest(root)
    if not run or run.id != run_id or run.stopped or run.process.alive() is not False:
        raise OverseerError("the overseer was stopped or started by someone else meanwhile")
    return _start(target, run, fresh=False)


def refresh(root: Path, run_id: str) -> Report:
    """Start an idle Claude Code afresh, since it cannot be asked to compact. It does nothing over a person's draft."""
    target = _target(root)
    with runs.hold_seat(root):
        run = runs.latest(root)
        state = read_state(run) if run and run.id == run_id else None
        if not (run and state and state.agent == "idle") or state.waiting:
            raise OverseerError("the overseer is not idle any more")
        if run.foreground or not (run.pane and claude.has_empty_prompt(terminal(run.server).screen(run.pane))):
            raise OverseerError("the overseer's input box may hold a draft")
        end_seat(root, runs.OVERSEER)
    try:
        return _start(target, run, fresh=True)
    finally:
        if runs.latest(root) == run:  # Nobody stopped it, so it must show as dead.
            (run.folder / "stopped").unlink(missing_ok=True)


def _start(target: Target, run: Run, fresh: bool) -> Report:
    if run.server and os.path.isdir(os.path.dirname(run.server)):
        os.environ["TMUX"] = f"{run.server},0,0"  # tmux then uses the socket that the overseer was on.
    os.environ.pop("TMUX_PANE", None)
    [(_, report)] = start_all([replace(target, workspace=target.workspace or run.workspace)], fresh)
    return report


def _target(root: Path) -> Target:
    settings = load_settings(root)
    if is_lab(root) and settings.config.start.scope != "project":
        return lab_target(settings)
    if not (lab := membership.lab_of(root)):
        return lone_target(settings)
    project = next((each for each in load_topology(lab) if each.root == root), None)
    if not project:
        raise OverseerError(f"{root.name} is no longer listed in the lab at {lab}")
    return listed_target(project, load_settings(lab))
