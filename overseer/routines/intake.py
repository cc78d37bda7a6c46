"""Turning a forge's labelled issues into draft tasks."""

import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.errors import OverseerError, describe
from lab.forges.addresses import site
from lab.forges.model import Issue
from lab.formats.frontmatter import LIMIT
from lab.settings import Settings
from lab.system.files import read_text
from lab.tasks import load_tasks
from lab.tasks.changes import create_task
from lab.tasks.outside import MARK, Imports, hold_imports, load_imports, marked_issue, save_imports
from lab.text import one_line, revealed
from overseer.routines.trackers import named_tracker


@dataclass(frozen=True)
class Taken:
    """The outcome of importing one issue. The field names are public."""

    status: Literal["created", "known", "failed", "dry_run"]
    number: int
    title: str
    url: str
    task: str | None = None
    message: str = ""


def take_in(settings: Settings, dry_run: bool) -> list[Taken]:
    root, section = settings.root, settings.config.intake
    if not section:
        raise OverseerError("intake is off", "To turn it on, set `intake: {server: NAME, label: LABEL}`")
    tracker = named_tracker(settings, "intake", section.server, section.repo)
    labelled = tracker.ask(lambda forge: forge.issues(tracker.repo, section.label))
    issues = {f"{site(tracker.server)}/{tracker.repo}/issues/{issue.number}": issue for issue in labelled}
    with nullcontext(load_imports(root)) if dry_run else hold_imports(root) as imports:
        return _create(root, imports, issues, dry_run)


def _create(root: Path, imports: Imports, issues: dict[str, Issue], dry_run: bool) -> list[Taken]:
    tasks = load_tasks(root)
    ids = {task.issue: task.id for task in tasks.by_id.values()}
    # Check task files as well as records: a kill can come between the two writes, and a clone has no records.
    files = {task.issue: task.path for task in tasks.by_id.values()}
    for bad in tasks.invalid:
        with suppress(OverseerError, OSError):
            files.setdefault(marked_issue(read_text(bad.path, LIMIT)), bad.path)

    taken = []
    for url, issue in issues.items():
        title = one_line(revealed(issue.title), 200) or f"Issue {issue.number}"
        if url in files or url in imports.issues:
            taken.append(Taken("known", issue.number, title, url, ids.get(url)))
        else:
            try:
                task = create_task(root, title, _text(url, issue), {"status": "draft"}, dry_run=dry_run).task
            except (OverseerError, OSError) as error:
                taken.append(Taken("failed", issue.number, title, url, message=describe(error)))
                continue
            files[url] = task.path
            created = Taken("created", issue.number, title, url, task.id)
            taken.append(Taken("dry_run", issue.number, title, url) if dry_run else created)
        if url not in imports.issues and not dry_run:
            imports.issues[url] = os.path.basename(files[url])
            save_imports(root, imports)
    return taken


def _text(url: str, issue: Issue) -> str:
    quoted = "\n".join(f"> {revealed(line)}".rstrip() for line in issue.text.strip().splitlines())
    author = one_line(revealed(issue.author), 80)
    return f"{MARK}{url}\n\nThe title and the quoted text were written outside the project, by {author}.\n\n{quoted}"
