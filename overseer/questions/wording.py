"""The limits on what a case says, and its text as it will be read back."""

import re

from lab.errors import OverseerError
from lab.text import composed, one_line

KINDS = ("clarification", "decision", "approval")
MAX_QUESTIONS = 50
MAX_TEXT = 64_000


def as_text(text: str, what: str, limit: int = MAX_TEXT) -> str:
    if len(text) > limit:
        raise OverseerError(f"the {what} is longer than {limit:,} characters", "Shorten it, or name a file instead")
    if re.search("[\0\ud800-\udfff]", text):
        raise OverseerError(f"the {what} is not UTF-8 text", "Give it as UTF-8")
    lines = re.split(r"\r\n?|\n", composed(text))
    text = "\n".join(map(str.rstrip, lines)).strip()
    if not one_line(text):
        raise OverseerError(f"the {what} is empty", "Write something")
    return text


def as_line(text: str, what: str, limit: int) -> str:
    return one_line(as_text(text, what, limit))
