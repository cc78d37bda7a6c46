"""Hidden marker lines in what we post, so that we can find our own posts and not report them as news."""

import re

from lab.forges.model import Forge, PullId, Remark

_ID = r"[\w.:-]+"
# A line of its own: a reply that quotes our comment is someone else's.
_MARKER = re.compile(rf"^<!-- overseer:({_ID}) -->\r?$", re.MULTILINE)


def marked(text: str, marker: str) -> str:
    """Append a marker line to `text`, removing any that it already has."""
    if not re.fullmatch(_ID, marker):
        raise ValueError(f"not a marker: {marker!r}")
    return f"{_MARKER.sub('', text).rstrip()}\n\n<!-- overseer:{marker} -->"


def markers(text: str | None) -> list[str]:
    return _MARKER.findall(text or "")


async def find_post(forge: Forge, id: PullId, marker: str) -> Remark | None:
    """Return the comment or review that this account posted with `marker`. Copies by other accounts are ignored."""
    account = await forge.account()
    remarks = (await forge.inspect(id)).remarks
    return next((remark for remark in remarks if remark.author == account and marker in markers(remark.text)), None)
