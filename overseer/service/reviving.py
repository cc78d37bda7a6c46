"""Starting a dead overseer again, for the eyes."""

import os
from dataclasses import replace
from pathlib import Path

from lab import membership, runs
from lab.errors import OverseerError
from lab.roots import is_lab
from lab.settings import load_settings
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
    if run.server and os.path.isdir(os.path.dirname(run.server)):
        os.environ["TMUX"] = f"{run.server},0,0"  # tmux then uses the socket that the overseer was on.
    os.environ.pop("TMUX_PANE", None)
    [(_, report)] = start_all([replace(target, workspace=target.workspace or run.workspace)], fresh=False)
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
