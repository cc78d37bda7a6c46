"""Slack, mail and the rest, through Apprise. Each URL is a channel, so that one which fails makes no other repeat."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import anyio

from lab.errors import OverseerError
from lab.settings import Settings
from observe.threads import in_thread
from overseer.notify.channel import Channel, Message, secret

if TYPE_CHECKING:
    from apprise import NotifyBase

_TIMEOUT = 30
# Chat services read these as mentions or links: <!channel>, <@U123>, <https://a|b>, @everyone.
_MARKUP = re.compile(r"<(?=[!@#]|\w+:)|@(?=everyone|here|channel|all|room)")


@dataclass(frozen=True)
class AppriseChannel:
    id: str
    name: str
    service: "NotifyBase" = field(repr=False)
    has_buttons: bool = False

    async def send(self, message: Message) -> None:
        import apprise

        title, body = (_MARKUP.sub("\\g<0>\u200b", text) for text in (message.title, message.body))
        notify = partial(apprise.Apprise(self.service).notify, body, title, body_format=apprise.NotifyFormat.TEXT)
        with anyio.move_on_after(_TIMEOUT):
            if await in_thread(notify):
                return
        # Not Apprise's own words, which may quote the URL.
        raise OverseerError("the service refused it or gave no answer", "`apprise -vv -b test URL` shows why")


@dataclass(frozen=True)
class Unusable:
    error: OverseerError
    id: str = "apprise"
    name: str = "Apprise"
    has_buttons: bool = False

    async def send(self, message: Message) -> None:
        raise self.error.with_traceback(None)


def apprise_channels(settings: Settings, variable: str) -> list[Channel]:
    try:
        urls = secret(settings, "urls_env", variable)
        import apprise
    except OverseerError as error:
        return [Unusable(error)]
    except ImportError:
        remedy = "Install the extra `lab-overseer[notify]`, or run `pipx inject lab-overseer apprise`"
        return [Unusable(OverseerError("Apprise is not installed", remedy))]
    # By default each notice names an icon on GitHub, which the reader's device then fetches.
    services = apprise.Apprise(asset=apprise.AppriseAsset(image_url_mask="", image_url_logo=""))
    all_valid = services.add(urls) and len(services)
    channels: dict[str, Channel] = {}
    for number, service in enumerate(services, 1):
        url: str = service.url()  # type: ignore[no-untyped-call]
        key = f"apprise:{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:16]}"
        channels.setdefault(key, AppriseChannel(key, f"Apprise {number} ({service.service_name})", service))
    invalid = OverseerError(f"{variable} holds a URL that Apprise does not accept", "Check it with `apprise --dry-run`")
    return [*channels.values(), *([] if all_valid else [Unusable(invalid)])]
