"""What a place that keeps tasks promises."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from lab.scanning import Scan
from lab.tasks.task import Task


class Store(Protocol):
    def folders(self, root: Path) -> Sequence[Path]:
        """Where its files are, or would be."""

    def scan(self, root: Path) -> Scan[Task]:
        """Every task, the archived too. It writes nothing, and reports failures in the result."""
