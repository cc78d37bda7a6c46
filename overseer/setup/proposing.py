"""The `work` settings that `init` and `doctor` propose for a project."""

from dataclasses import dataclass
from pathlib import Path

from lab.formats.editing import render
from lab.repository.remotes import remote_of
from lab.settings import Settings
from lab.system import git
from overseer.setup.toolchains import Command, detect


@dataclass(frozen=True)
class Proposal:
    """The field names are public."""

    root: Path
    tools: tuple[str, ...] = ()
    base: str | None = None
    setup: tuple[Command, ...] = ()
    verify: tuple[Command, ...] = ()

    @property
    def empty(self) -> bool:
        return not (self.base or self.setup or self.verify)


def propose(settings: Settings) -> Proposal:
    """Propose values for what is unset. With no remote, the base would otherwise change with each `git switch`."""
    root, work = settings.root, settings.config.work
    base = None if work.base or remote_of(root) else git.current_branch(root)
    if work.verify:
        return Proposal(root, base=base)
    found = detect(root)
    return Proposal(root, found.tools, base, () if work.setup else found.setup, found.verify)


def work_section(proposal: Proposal) -> list[str]:
    """The lines for a settings file."""
    lines = [f"  base: {render(proposal.base)}  # the branch that work starts from"] if proposal.base else []
    for key, commands, meaning in (
        ("setup", proposal.setup, "run once in each new worktree"),
        ("verify", proposal.verify, "must pass before work is reviewed or merged"),
    ):
        if commands:
            lines += [f"  {key}:  # {meaning}", *(f"    - {render(command)}" for command in commands)]
    return ["work:", *lines] if lines else []


def inline(proposal: Proposal) -> str:
    """Render a proposal as one line of YAML."""
    values = {"base": proposal.base, "setup": proposal.setup, "verify": proposal.verify}
    return f"work: {render({key: value for key, value in values.items() if value})}"
