"""The task that a command is about, which from a lab may be in one of its projects."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import click

from lab.callers import calling_run, current_caller
from lab.errors import OverseerError
from overseer.addressing import locate_task, project_id, project_root, qualify, survey
from overseer.cli._completing import project_ids
from overseer.cli._output import current_root, warn

if TYPE_CHECKING:
    from lab.settings import Settings

Report = TypeVar("Report")


class Target(NamedTuple):
    root: Path
    task: str = ""
    """Its name in `root`."""
    project: str = ""
    """The root's id, if the command was run somewhere else."""

    def settings(self) -> "Settings":
        from lab.settings import load_settings

        settings = load_settings(self.root)
        warn(*settings.warnings)
        return settings

    @property
    def prefix(self) -> str:
        """What to put before a message about this root."""
        return f"{self.project}: " if self.project else ""

    def name(self, task: str) -> str:
        """Name a task or assignment of this root as it is named from where the command was run."""
        return f"{self.project}/{task}" if self.project else task

    def qualified(self, report: Report) -> Report:
        """The dataclass `report`, with the commands in its `next` and `message` made to work from here."""
        texts = {key: getattr(report, key, None) for key in ("next", "message")}
        changes = {key: qualify(text, self.project) for key, text in texts.items() if text}
        return cast(Report, replace(cast(Any, report), **changes))

    def document(self, report: Any) -> dict[str, Any]:
        """Convert `report` for JSON output, adding the project if that is not where the command was run."""
        fields = asdict(self.qualified(cast(Any, report))) if is_dataclass(report) else report
        return fields | ({"project": self.project} if self.project else {})


def everywhere() -> tuple[list[Target], list[str]]:
    """Return this root and, in a lab, its projects, with a message for each that cannot be reached."""
    roots, problems = survey(current_root())
    return [Target(root, project=project) for root, project in roots.items()], problems


@contextmanager
def own_changes() -> Iterator[list[Target]]:
    """Keep what an overseer's command changes from waking that overseer. Add each task that it acts on to the list."""
    touched: list[Target] = []
    changes_things = click.get_current_context().params.get("dry_run") is False
    if not changes_things or current_caller().kind != "overseer":
        yield touched
        return
    from overseer.eyes.own_changes import acknowledging
    from overseer.work import named_task

    run, tasks = calling_run(), set[str]()
    with acknowledging(run, tasks) if run else nullcontext():
        yield touched
        for target in touched:
            with suppress(OverseerError, OSError):
                if run and target.root == run.root and target.task:
                    tasks.add(named_task(target.root, target.task).id)


@contextmanager
def targeting(name: str) -> Iterator[Target]:
    """Find the task `name`. A remedy in an error from the block is rewritten to work from here."""
    here = current_root()
    root, task = locate_task(here, name)
    target = Target(root, task, project_id(here, root))
    try:
        with own_changes() as touched:
            yield target
            touched.append(target)
    except OverseerError as error:
        if not target.project:
            raise
        raise OverseerError(target.prefix + qualify(str(error), target.project)) from error


project_argument = click.argument("project", required=False, shell_complete=project_ids)


def root_of(project: str | None) -> Path:
    """The root of the project that a command names, or else the one that it is run in."""
    return project_root(current_root(), project) if project else current_root()
