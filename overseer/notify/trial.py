"""Sending a test notice through each channel, whatever the hour."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from lab.errors import OverseerError, describe
from lab.settings import Settings, load_settings
from observe.status.reading import place_of
from observe.threads import run_loop
from overseer.notify import channels, local
from overseer.notify.channel import Message
from overseer.notify.ntfy import NtfyChannel

_TEXT = "a test of the notices"


@dataclass(frozen=True)
class Trial:
    channel: str
    status: Literal["sent", "failed", "dry_run"]
    message: str = ""


def try_channels(root: Path, dry_run: bool) -> list[Trial]:
    place = place_of(root)
    for each in filter(None, (place.lab, root)):
        load_settings(each)  # The eyes pass over a broken file. A test must not.
    settings = local.settings_for(place)
    config, headline = settings.config.notify, f"{place.name}: {_TEXT}"
    done: Literal["sent", "dry_run"] = "dry_run" if dry_run else "sent"
    trials = [
        Trial(name, done, "Only attached tmux clients show it.") for name in ("tmux", "osc9") if getattr(config, name)
    ]
    if not dry_run:
        local.announce(place, config, f"Overseer, {headline}")
    if config.command:
        fields = {"id": "test", "project": place.name, "kind": "test", "severity": "blocker", "message": headline}
        failure = "" if dry_run else local.run_command(config, fields, settings.root)
        trials.append(Trial("command", "failed" if failure else done, failure))
    return trials + run_loop(_try_remote(settings, Message("Overseer", headline), dry_run))


async def _try_remote(settings: Settings, message: Message, dry_run: bool) -> list[Trial]:
    actions: dict[str, Callable[[], Awaitable[None]]] = {}
    for channel in channels.configured(settings):
        actions[channel.name] = partial(channel.send, message)
        if isinstance(channel, NtfyChannel) and channel.has_buttons:
            actions["ntfy replies"] = channel.try_reply
    trials = {name: Trial(name, "dry_run" if dry_run else "sent") for name in actions}
    # One by one: an Apprise URL may lead to the same ntfy server, which refuses some requests that overlap.
    for name in () if dry_run else actions:
        try:
            await actions[name]()
        except (OverseerError, OSError) as error:
            trials[name] = Trial(name, "failed", describe(error))
    return list(trials.values())
