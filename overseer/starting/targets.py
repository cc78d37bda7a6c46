"""Turn settings into a Target for each overseer that should run. Nothing here writes or calls tmux."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import handbook
from lab import membership
from lab.agents.guides import Guide, guide_at, named_guide
from lab.agents.launch import Order
from lab.agents.profiles import Agent, overseer_agent
from lab.errors import OverseerError
from lab.roots import is_git_top, label
from lab.runs import OVERSEER
from lab.settings import Settings, load_settings
from lab.terminal import LAB_WORKSPACE
from lab.topology import Project

Scope = Literal["project", "lab"]


@dataclass(frozen=True)
class Target:
    scope: Scope
    settings: Settings
    workspace: str | None
    """The tmux session. None means the caller's own session, or one named after the folder."""
    agent: Agent
    guide: Guide
    lab: Path | None = None
    """The lab that is starting this project."""
    id: str | None = None
    """The project's id in that lab."""
    foreground: bool = False

    @property
    def root(self) -> Path:
        return self.settings.root

    def order(self, prompt: str, resume: str | None) -> Order:
        timeout = self.settings.config.start.first_turn_timeout
        return Order(
            self.root, OVERSEER, self.root, label(self.root), self.agent, self.guide, prompt, timeout, resume=resume
        )


def lab_target(settings: Settings, foreground: bool = False) -> Target:
    # Instructions in the user's file, and the built-in project guide, are meant for projects.
    written = settings.own.get("start", "instructions") if settings.own else None
    guide = _guide(settings, written if written not in (None, handbook.PROJECT_GUIDE) else handbook.LAB_GUIDE)
    return Target("lab", settings, LAB_WORKSPACE, overseer_agent(settings), guide, foreground=foreground)


def lone_target(settings: Settings) -> Target:
    """Return the target for a project that is started from its own folder, not by its lab."""
    if not is_git_top(settings.root):
        raise OverseerError(f"{settings.root} is not a git repository", "Run this in a project, or run `git init`")
    lab = membership.lab_of(settings.root)
    return Target(
        "project", settings, None, overseer_agent(settings, load_settings(lab) if lab else None), _own_guide(settings)
    )


def listed_target(project: Project, lab: Settings) -> Target:
    if project.problem or not project.root:
        raise OverseerError(str(project.problem))
    settings = load_settings(project.root)
    if settings.config.start.scope == "lab":
        cause = f"the project '{project.id}' says `scope: lab`, and a lab cannot start another"
        raise settings.error(("start", "scope"), cause, "Set `scope: project`, or take it off the list")
    agent = overseer_agent(settings, lab)
    return Target("project", settings, project.workspace, agent, _own_guide(settings), lab.root, project.id)


def _own_guide(settings: Settings) -> Guide:
    return _guide(settings, settings.config.start.instructions or handbook.PROJECT_GUIDE)


def _guide(settings: Settings, reference: str) -> Guide:
    keys = ("start", "instructions")
    try:
        if reference.startswith(handbook.SCHEME):
            return named_guide(reference, settings.root)
        return guide_at(reference, settings.path(keys, reference))
    except OverseerError as error:
        raise (error if error.path else settings.error(keys, error.cause, error.remedy)) from None
