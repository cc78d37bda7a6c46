"""What a start reports. The field names are public."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.roots import label
from lab.terminal import workspace_name
from overseer.eyes.arming import Arming
from overseer.starting.targets import Scope, Target

FirstTurn = Literal["confirmed", "failed", "unconfirmed"]


@dataclass(frozen=True, kw_only=True)
class Report:
    """The outcome of starting one overseer."""

    id: str | None = None
    status: Literal["started", "reused", "blocked", "dry_run"]
    scope: Scope = "project"
    root: Path | None
    label: str | None
    workspace: str | None = None
    pane: str | None = None
    agent: str | None = None
    profile: str | None = None
    instructions: dict[str, str] | None = None
    first_turn: FirstTurn = "unconfirmed"
    prompt_failed: bool = False
    replaced_pane: str | None = None
    resumed: bool = False
    drift: Sequence[str] = ()
    eyes: Arming | None = None
    """None if nothing was started."""
    message: str = ""
    host: str | None = None

    @property
    def ready(self) -> bool:
        unwatched = self.eyes and self.eyes.failed
        return self.status == "dry_run" or (
            self.status != "blocked" and self.first_turn == "confirmed" and not unwatched
        )


@dataclass(frozen=True, kw_only=True)
class LabReport:
    status: Literal["ready", "partial", "blocked", "dry_run"]
    scope: Scope = "lab"
    root: Path
    label: str
    workspace: str | None = None
    pane: str | None = None
    first_turn: FirstTurn | None = None
    """None when the lab's own agent was not asked about."""
    prompt_failed: bool = False
    overseer: Report | None = None
    """The full report on the lab's own agent."""
    projects: Sequence[Report] = ()
    count: int = 0
    unlisted: Sequence[dict[str, str]] = ()
    eyes: Arming | None = None
    message: str = ""

    @property
    def ready(self) -> bool:
        return self.status in ("ready", "dry_run")


def planned(target: Target) -> Report:
    """Return the dry-run report for a target, with the fields that its settings determine."""
    workspace = None if target.foreground else target.workspace or workspace_name(target.root.name)
    where = "in this terminal" if target.foreground else f"in the session '{workspace}'"
    return Report(
        id=target.id,
        status="dry_run",
        scope=target.scope,
        root=target.root,
        label=label(target.root),
        workspace=workspace,
        agent=target.agent.profile.harness,
        profile=target.agent.name,
        instructions={"source": target.guide.source, "path": str(target.guide.path)},
        message=f"Would start {target.agent.profile.harness} {where}, unless its overseer is alive.",
    )


def blocked(root: Path | None, message: str) -> Report:
    return Report(status="blocked", root=root, label=label(root) if root else None, message=message)
