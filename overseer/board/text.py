"""Prepare untrusted text for the board: never as markup, and only in characters of a width terminals agree on."""

import re
from typing import Annotated, Any

from rich.text import Text

from lab.text import one_line, printable

GOOD, WARN, BAD, ODD, KEY, FAINT = "green", "yellow", "red", "magenta", "cyan", "dim"
SEVERITIES = {"blocker": ("!", WARN), "failure": ("✗", BAD), "missing_data": ("?", ODD)}

_STYLES = {
    word: style
    for style, words in (
        (GOOD, "working succeeded passed success done merged landed in-progress running"),
        (WARN, "blocked held starting off draft paused proposed awaiting"),
        (BAD, "dead failed failure lost stale invalid setup"),
        (ODD, "unknown ?"),
        (FAINT, "not stopped cancelled planned disabled closed none 0"),
    )
    for word in words.split()
}
_JOINERS = re.compile("[\u200d\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")  # These make one emoji of several, but not in tmux.
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)")


_PLAIN_STYLE = re.compile(rf"(?:(?:not|bold|{GOOD}|{WARN}|{BAD}|{ODD}|{KEY}|{FAINT})(?: |$))*")


class _AsData:
    """Lets a Text come from a host. It is checked like any other untrusted text, and keeps only our own styles."""

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> Any:
        from pydantic_core import core_schema

        def dump(text: Text | str) -> object:
            text = Text(text) if isinstance(text, str) else text
            return text.plain, str(text.style), [(each.start, each.end, str(each.style)) for each in text.spans]

        def load(data: tuple[str, str, list[tuple[int, int, str]]]) -> Text:
            text = Text(printable(data[0]))
            for start, end, style in [(0, len(text), data[1]), *data[2]]:
                if _PLAIN_STYLE.fullmatch(style):
                    text.stylize(style, start, end)
            return text

        schema = handler.generate_schema(tuple[str, str, list[tuple[int, int, str]]])
        dumping = core_schema.plain_serializer_function_ser_schema(dump)
        return core_schema.no_info_after_validator_function(load, schema, serialization=dumping)


Styled = Annotated[Text, _AsData()]
Label = Annotated[str | Text, _AsData()]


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
