"""A harness that settings describe by its command."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.errors import OverseerError
from lab.harnesses import Command, Launch


@dataclass(frozen=True)
class Custom:
    program: str
    args: Sequence[str]
    resumes = False
    TESTED = None

    def command(self, launch: Launch) -> Command:
        if launch.profile.permissions in ("ask", "edit"):
            cause = f"Overseer cannot hold {launch.profile.harness} to `permissions: {launch.profile.permissions}`"
            raise OverseerError(cause, "Remove that from its profile, and give the program its own option in `args`")
        return self.filled_in(launch)

    def filled_in(self, launch: Launch) -> Command:
        profile = launch.profile
        values = {
            "{instructions}": str(launch.instructions),
            "{prompt}": launch.prompt,
            "{model}": profile.model or "",
            "{thinking}": profile.thinking or "",
        }
        # One pass, so that braces in a value, and any others in the command, stay text.
        args = [re.sub(r"\{\w+\}", lambda name: values.get(name[0], name[0]), word) for word in self.args]
        return Command([*args, *profile.args], carries_prompt=any("{prompt}" in word for word in self.args))

    def dialog(self, screen: str) -> None:
        return None

    def will_ask_trust(self, folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> None:
        return None
