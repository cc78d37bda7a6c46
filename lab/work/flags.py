"""Flags: what a person should know about a task's work, beside what its agents say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Flag:
    """The field names are public."""

    kind: Literal["ungated", "stray_edit", "unconfined"]
    path: str | None
    summary: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.summary}"
