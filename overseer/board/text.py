"""Prepare untrusted text for the board: never as markup, and only in characters of a width terminals agree on."""

import re

from rich.text import Text

from lab.text import one_line, printable

GOOD, WARN, BAD, ODD, KEY, FAINT = "green", "yellow", "red", "magenta", "cyan", "dim"
SEVERITIES = {"blocker": ("!", WARN), "failure": ("✗", BAD), "missing_data": ("?", ODD)}

_STYLES = {
    word: style
    for style, words in (
        (GOOD, "working succeeded passed success done merged in-progress running"),
        (WARN, "blocked held starting off draft paused"),
        (BAD, "dead failed failure lost stale invalid setup"),
        (ODD, "unknown ?"),
        (FAINT, "not stopped cancelled planned disabled closed none 0"),
    )
    for word in words.split()
}
_JOINERS = re.compile("[\u200d\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")  # These make one emoji of several, but not in tmux.
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)")


def line(value: object, style: str = "") -> Text:
    return Text("?" if value is None else one_line(_JOINERS.sub("", str(value)), 1000), style)


def state(value: object) -> Text:
    """Show a state in the colour of its first word. The colour adds nothing that the word does not say."""
    text = line(value)
    text.style = _STYLES.get(text.plain.partition(" ")[0], "")
    return text


def block(text: str, style: str = "") -> Text:
    return Text(printable(_JOINERS.sub("", text).expandtabs(4)), style)


def output_lines(output: str) -> list[str]:
    """Split a program's output into lines, without colours. A line that was redrawn keeps its last version."""
    lines = _ESCAPES.sub("", output).rstrip().split("\n")
    return block("\n".join(each.rstrip().rpartition("\r")[2] for each in lines)).plain.split("\n")
