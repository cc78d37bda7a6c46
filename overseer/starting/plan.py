"""Decide, without side effects, whether to launch, reuse or refuse the overseer of one root."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.roots import label
from lab.runs import Run
from lab.terminal import Pane


@dataclass(frozen=True)
class Open:
    replaces: Sequence[Pane]


@dataclass(frozen=True)
class Reuse:
    run: Run | None
    """None if the run's folder was deleted while its agent lived."""
    pane: Pane | None
    """None if it runs in the foreground or on another server."""


@dataclass(frozen=True)
class Refuse:
    reason: str


def marked(root: Path, panes: Sequence[Pane]) -> list[Pane]:
    """Return the panes, dead or alive, that were opened for the overseer of `root`."""
    return [pane for pane in panes if pane.label == label(root) and pane.root == str(root)]


def plan(
    root: Path, workspace: str, run: Run | None, alive: bool | None, panes: Sequence[Pane]
) -> Open | Reuse | Refuse:
    if run and alive is None:
        return Refuse(
            f"its overseer (pid {run.process.pid}) cannot be seen from here, so it may be alive. "
            f"Run this outside the sandbox or container. If that agent is gone for good, delete {run.folder}."
        )
    ours = marked(root, panes)
    recorded = run.process.pid if run else None
    owners = [pane for pane in ours if pane.runs_our_process and (alive or pane.pid != recorded)]
    others = [f"pane {pane.id}" for pane in owners if pane.pid != recorded]
    claims = [f"pid {recorded}"] * bool(alive) + others
    if len(claims) > 1:
        return Refuse(f"it has two overseers or more: {', '.join(claims)}. Close all but one, then start again.")
    if alive:
        own = next((pane for pane in panes if pane.pid == recorded and not pane.dead), None)
        if own and own.root not in ("", str(root)):
            return Refuse(
                f"its overseer was started in {own.root}, and no message reaches it since that folder moved. "
                f"End it with `overseer stop` in {root}, then start again."
            )
        return Reuse(run, own)
    if owners:
        return Reuse(None, owners[0])
    for pane in panes:
        if pane.workspace == workspace and pane.label == label(root) and pane not in ours:
            return Refuse(
                f"pane {pane.id} in the session '{workspace}' has the label {pane.label} for another root, "
                f"{pane.root or 'unnamed'}. Close that pane, or use another session name."
            )
    return Open(ours)
