"""What the channels share: the message, the interface, and finding a token."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from lab.errors import OverseerError
from lab.settings import Settings
from lab.settings.env_files import named_env_file


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    id: str = ""
    """A later message with the same id replaces this one, where the channel can do that."""
    buttons: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The value that each button sends back, by its label."""


class Channel(Protocol):
    @property
    def id(self) -> str:
        """Return an identifier of the destination that holds no secret."""

    @property
    def name(self) -> str: ...

    @property
    def has_buttons(self) -> bool: ...

    async def send(self, message: Message) -> None:
        """Send the message, or raise an OverseerError that holds no secret."""


class Unsendable(OverseerError):
    """The service refuses this very message, and would take another."""


def secret(settings: Settings, key: str, variable: str) -> str:
    """The variable that `notify.<key>` names, from `notify.env_file` or else the environment."""
    from_file = named_env_file(settings, ("notify", "env_file"), settings.config.notify.env_file)
    value = (from_file.get(variable) or os.environ.get(variable, "")).strip()
    if not value:
        # A name with small letters may be the secret itself, pasted in the wrong place.
        name = variable if variable.isupper() else f"the variable that notify.{key} names"
        raise OverseerError(f"{name} is not set", "Set it in `notify.env_file`, or export it and restart the eyes")
    return value
