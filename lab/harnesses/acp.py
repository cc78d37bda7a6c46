"""Any agent that speaks the Agent Client Protocol. Its courier, `overseer.acp`, is the pane's program."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from lab.errors import OverseerError
from lab.harnesses import Command, Launch
from lab.harnesses.custom import Custom
from lab.harnesses.verifying import verify_commands
from lab.system.files import write_record
from lab.system.installation import python_module

OPTIONS_FILE = "courier.json"


@dataclass(frozen=True)
class Options:
    """What the courier must arrange over the protocol. Each is None if it is unset, or already in the command."""

    guide: str | None
    """The path of its file."""
    model: str | None
    thinking: str | None
    resume: str | None
    permissions: Literal["ask", "edit", "full"] | None
    verify: list[list[str]]


@dataclass(frozen=True)
class Acp(Custom):
    resumes = True

    def command(self, launch: Launch) -> Command:
        if self._has("{prompt}"):
            raise OverseerError("an `acp` command takes no {prompt}", "Remove it: prompts go over the protocol")
        wanted = options_of(launch)
        options = replace(
            wanted,
            guide=None if self._has("{instructions}") else wanted.guide,
            model=None if self._has("{model}") else wanted.model,
            thinking=None if self._has("{thinking}") else wanted.thinking,
        )
        return through_courier(launch, self.filled_in(launch).args, options)

    def _has(self, placeholder: str) -> bool:
        return any(placeholder in word for word in self.args)


def options_of(launch: Launch) -> Options:
    profile = launch.profile
    wanted = profile.model, profile.thinking, launch.resume, profile.permissions
    return Options(str(launch.instructions), *wanted, verify_commands(launch))


def through_courier(launch: Launch, args: Sequence[str], options: Options) -> Command:
    write_record(launch.run / OPTIONS_FILE, asdict(options))
    return Command(args, wrapper=python_module("overseer.acp"))
