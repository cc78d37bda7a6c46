"""The channels that the user's settings name."""

from lab.settings import Settings
from overseer.notify.apprise_urls import apprise_channels
from overseer.notify.channel import Channel
from overseer.notify.ntfy import NtfyChannel


def configured(settings: Settings) -> list[Channel]:
    """List the channels. One that is set up wrongly is listed too, and says why when it is used."""
    config = settings.config.notify
    channels: list[Channel] = [NtfyChannel(settings, config.ntfy)] if config.ntfy else []
    return channels + (apprise_channels(settings, config.urls_env) if config.urls_env else [])
