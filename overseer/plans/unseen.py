"""What a plan's tasks landed with, that would have asked a person about a task on its own."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lab.lifecycle.concerns import critical_match
from lab.repository import merges
from lab.repository.remotes import base_ref
from lab.settings import Settings
from lab.system import git
from lab.work import Work
from lab.work.findings import refuted
from lab.work.notes import load_notes


def critical_files(settings: Settings, part: Work, head: str) -> dict[str, str]:
    """Map each critical file that the plan's branch changes to the reason why it is critical."""
    root, patterns = settings.root, settings.config.work.critical_paths
    base = git.commit_of(root, base_ref(settings, str(part.base))) if patterns else None
    reasons = {file: critical_match([file], patterns) for file in (merges.touched(root, base, head) if base else ())}
    return {file: reason for file, reason in reasons.items() if reason}


def refuted_findings(root: Path, tasks: Iterable[str]) -> Iterator[str]:
    """Describe each blocking finding on these tasks that was refuted, and so not mended."""
    for task in filter(None, tasks):
        for each in refuted(load_notes(root, task).findings):
            yield f"{task}: {each.place}: {each.claim} The refuter: {each.refutation}"
