"""What a screen may ask of the application. Screens know the application only through this protocol."""

from pathlib import Path
from typing import Protocol

from overseer.board.commands import Outcome
from overseer.board.rows import Latest, Target


class Host(Protocol):
    latest: Latest
    drafts: dict[tuple[Path, str], str]
    """Unsent answers, by root and case id."""
    doing: list[str]
    """A few words for each command that is running."""

    def perform(self, action: str, root: Path, target: Target) -> None:
        """Apply one of `actions.ACTIONS` to a row."""

    def read_again(self, root: Path) -> None:
        """Refresh the status of one root soon."""

    def tell(self, outcome: Outcome) -> None:
        """Show how a command ended."""
