"""A digest for a terminal, and as Markdown."""

import re
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from lab.text import one_line
from overseer.digest import wording
from overseer.digest.model import Digest, Entry

SHOWN = 8
"""On a terminal, the most lines of a section in which nothing awaits the Captain."""
_COLOURS = {"needs": "yellow", "done": "green", "assumptions": "magenta", "running": "cyan", "failed": "red"}
_NAME = 24


def as_lines(digest: Digest, width: int | None) -> Iterator[Text]:
    """Render the digest for a terminal.

    With a `width`, each entry is cut to one line and long sections are cut short. No command is ever cut.
    """
    yield Text.assemble((one_line(wording.period(digest)), "bold"), f". {wording.cost(digest)}".rstrip())
    yield Text(wording.headline(digest))
    sections = wording.sections(digest)
    names = min(_NAME, max((cell_len(one_line(each.name)) for part in sections for each in part.entries), default=0))
    for key, heading, entries in sections:
        shown = entries[-SHOWN:] if key == "done" else entries[:SHOWN]
        shown = shown if width and key in ("done", "running") else entries
        yield Text(heading, f"bold {_COLOURS[key]}")
        for entry in shown:
            yield from _entry_lines(entry, names, width)
        if len(shown) < len(entries):
            yield Text(f"  and {len(entries) - len(shown)} more: --all lists them", "dim")
    yield from (Text(one_line(note)) for note in digest.unpushed)
    yield from (Text(one_line(f"warning: {problem}"), "magenta") for problem in digest.problems)


def _entry_lines(entry: Entry, names: int, width: int | None) -> Iterator[Text]:
    name = one_line(entry.name)
    start = Text.assemble("  ", (name, "bold"), " " * (names - cell_len(name) + 2))
    cost = f"  {entry.cost}" if entry.cost else ""
    title = Text(entry.title)
    if width:  # The title leaves most of the line to the reason.
        title.truncate(max(16, (width - start.cell_len) * 2 // 5), overflow="ellipsis")
    text = Text.assemble(start, title, ("  " if title else ""), (entry.reason, "dim" if title else ""))
    if width:
        text.truncate(max(20, width - len(cost)), overflow="ellipsis")
    yield text.append(cost)
    yield from (
        Text(f"      {x}", "dim") if x.startswith("tests:") else Text(f"    ! {x}", "yellow")
        for x in wording.flags(entry)
    )
    tasks = wording.tree(entry)
    longest = max((cell_len(label) for label, _ in tasks), default=0)
    for label, phase in tasks:
        yield Text.assemble("    ", label, " " * (longest - cell_len(label) + 2), (phase, "dim"))
    if commands := wording.commands(entry):
        yield Text("    $ " + "  # then ".join(map(one_line, commands)), "cyan")


def as_markdown(digest: Digest) -> str:
    parts = [f"# {_escaped(wording.period(digest))}", _escaped(f"{wording.headline(digest)} {wording.cost(digest)}")]
    for _, heading, entries in wording.sections(digest):
        parts += [f"## {heading}", "\n".join(map(_item, entries))]
    parts += map(_escaped, digest.unpushed)
    if digest.problems:
        parts += ["## Could not be read", "\n".join(f"- {_escaped(problem)}" for problem in digest.problems)]
    return "\n\n".join(parts)


def _item(entry: Entry) -> str:
    words = (wording.label(entry), entry.reason, f"({entry.cost})" if entry.cost else "")
    title, reason, cost = map(_escaped, words)
    line = f"- **{_escaped(entry.name)}** " + " ".join(filter(None, (title and f"{title} —", reason, cost)))
    tasks = (f"  - {_escaped(label.lstrip('├└│─ '))}: {phase}" for label, phase in wording.tree(entry))
    return "\n".join(
        [
            line,
            *(f"  - {_escaped(flag)}" for flag in wording.flags(entry)),
            *tasks,
            *(f"  - {_code(command)}" for command in wording.commands(entry)),
        ]
    )


def _escaped(text: str) -> str:
    """Escape text for Markdown, on one line, so that it can open no tag, link, image or emphasis."""
    return re.sub(r"[\\`*_\[\]<>&|~#@]|(?<=/)/|(?<=www)\.", r"\\\g<0>", one_line(text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * ("`" in text)
    return f"{fence}{pad}{one_line(text)}{pad}{fence}"
