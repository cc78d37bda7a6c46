"""Hidden marker lines in what we post, so that we can find our own posts and not report them as news."""

import re

from lab.forges.model import Forge, PullId, Remark

_ID = r"[\w.:-]+"
# A line of its own: a reply that quotes our comment is someone else's.
_MARKER = re.compile(rf"^<!-- overseer:({_ID}) -->\r?$", re.MULTILINE)
_FIX = re.compile(r"^ {0,3}/overseer[ \t]+fix\b", re.MULTILINE | re.IGNORECASE)
_FENCED = re.compile(r"^(```|~~~).*?(^\1|\Z)", re.MULTILINE | re.DOTALL)


def marked(text: str, marker: str) -> str:
    """Append a marker line to `text`, removing any that it already has."""
    if not re.fullmatch(_ID, marker):
        raise ValueError(f"not a marker: {marker!r}")
    return f"{_MARKER.sub('', text).rstrip()}\n\n<!-- overseer:{marker} -->"


def markers(text: str | None) -> list[str]:
    return _MARKER.findall(text or "")


def asks_for_fix(text: str) -> bool:
    """Whether someone's comment has a line that starts with `/overseer fix`, outside any block of code."""
    return not markers(text) and bool(_FIX.search(_FENCED.sub("", text)))


async def find_post(forge: Forge, id: PullId, marker: str) -> Remark | None:
    """Return the comment or review that this account posted with `marker`. Copies by other accounts are ignored."""
    account = await forge.account()
    remarks = (await forge.inspect(id)).remarks
    return next((remark for remark in remarks if remark.author == account and marker in markers(remark.text)), None)
