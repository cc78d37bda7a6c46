"""What a plan's tasks landed with, that would have asked a person about a task on its own."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lab.work.findings import refuted
from lab.work.notes import load_notes


def refuted_findings(root: Path, tasks: Iterable[str]) -> Iterator[str]:
    """Describe each blocking finding on these tasks that was refuted, and so not mended."""
    for task in filter(None, tasks):
        for each in refuted(load_notes(root, task).findings):
            yield f"{task}: {each.place}: {each.claim} The refuter: {each.refutation}"
