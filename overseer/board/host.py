"""What a screen may ask of the application. Screens know the application only through this protocol."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from observe.status.latest import Latest
from overseer.board.commands import Outcome
from overseer.board.rows import Target

if TYPE_CHECKING:
    from overseer.board.comments import Comments


class Host(Protocol):
    latest: Latest
    drafts: dict[tuple[Path, str], str]
    """Unsent text, by its root and what it is about."""
    comments: dict[tuple[Path, str], "Comments"]
    """Unsent comments on diffs, by root and task."""
    shown_heads: dict[tuple[Path, str], str]
    """The commit that was last shown for review, by root and task."""
    doing: list[str]
    """A few words for each command that is running."""

    async def perform(self, action: str, root: Path, target: Target) -> None:
        """Apply one of `actions.ACTIONS` to a row."""

    def read_again(self, root: Path) -> None:
        """Refresh the status of one root soon."""

    def tell(self, outcome: Outcome) -> None:
        """Show how a command ended."""
