"""Whether notices can leave, who can answer them, and whether idle sleep can be held off. Nothing is sent."""

import shutil
from collections.abc import Iterator, Mapping

from lab.errors import OverseerError
from lab.settings import Settings
from lab.settings.sections import UNGUESSABLE, Ntfy
from overseer.doctor.finding import Finding, failure
from overseer.starting.targets import Target

CHECK = "notify"
_TRY = "`overseer notify test` tries it."


def examine(targets: Mapping[str, Target]) -> Iterator[Finding]:
    for name, target in targets.items():
        if hours := target.settings.config.notify.quiet_hours:
            from overseer.notify.quiet import unknown_exceptions

            for word, remedy in unknown_exceptions(hours).items():
                cause = f"'{word}' is neither a kind of need nor a severity, so it lets nothing through quiet hours"
                keys = ("notify", "quiet_hours", "except")
                yield failure(CHECK, name, target.settings.error(keys, cause, remedy))
    if any(target.settings.config.eyes.keep_awake for target in targets.values()):
        from overseer.daemon.awake import inhibitors

        program = inhibitors()[0][0]
        if not shutil.which(program):
            message = f"{program} is not on PATH, so idle sleep cannot be held off."
            yield Finding("eyes", "keep_awake", "warning", message, "Install it, or set `eyes.keep_awake: false`.")
    # The other channels come from the user's file, so any root's settings have them.
    if settings := next((target.settings for target in targets.values()), None):
        config = settings.config.notify
        yield from [_ntfy(settings, config.ntfy)] if config.ntfy else ()
        yield from _apprise(settings, config.urls_env) if config.urls_env else ()


def _ntfy(settings: Settings, config: Ntfy) -> Finding:
    from overseer.notify.ntfy import NtfyChannel

    channel = NtfyChannel(settings, config)
    try:
        own = channel.authorization("token_env")
        in_buttons = channel.authorization("reply_token_env") if config.reply_topic else {}
    except OverseerError as error:
        return failure(CHECK, "ntfy", error)
    if not own:
        exposed = "read your notices and answer them as you" if config.has_buttons else "read your notices"
        message = f"The topic has no token: whoever knows or guesses its name can {exposed}."
        if config.reply_topic and not config.has_buttons:
            message += f" So notices have no buttons, unless both topics have at least {UNGUESSABLE} characters."
        remedy = "Protect the topic on the server, and set notify.ntfy.token_env."
    elif own == in_buttons:
        message = "The reply token is the token that reads the topic, and every button holds a copy of it."
        remedy = "Give reply_token_env a token that can only write to the reply topic."
    elif config.reply_topic and not in_buttons:
        message = "The buttons carry no token, so they work only if anyone may write to the reply topic."
        remedy = "Give notify.ntfy.reply_token_env a token that can only write there."
    else:
        answers = " Whoever can read the topic can answer." if config.reply_topic else ""
        return Finding(CHECK, "ntfy", "ok", f"{config.url}, with a token.{answers} {_TRY}")
    return Finding(CHECK, "ntfy", "warning", message, remedy)


def _apprise(settings: Settings, variable: str) -> Iterator[Finding]:
    from overseer.notify.apprise_urls import Unusable, apprise_channels

    for channel in apprise_channels(settings, variable):
        if isinstance(channel, Unusable):
            yield failure(CHECK, channel.name, channel.error)
        else:
            yield Finding(CHECK, channel.name, "ok", f"Its URL is valid. {_TRY}")
