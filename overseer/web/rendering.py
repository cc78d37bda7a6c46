"""The templates, and the digest as one page with no script."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from lab.errors import OverseerError, describe
from lab.repository.diffs import Line
from lab.text import one_line, printable, revealed
from overseer.digest import wording
from overseer.digest.model import Digest, Entry
from overseer.web.reviews import Review, read_review

FILES = Path(__file__).with_name("files")
MOST_LINES, LONGEST_LINE = 3000, 1000
"""In a digest, for each approval. What is left out is said."""
_SIGNS = {"added": "+", "removed": "-", "context": " "}


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(FILES)
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    found.filters |= {"line": one_line, "revealed": revealed, "printable": printable, "diff_lines": _diff_lines}
    found.globals |= {"wording": wording}
    return found


def render(name: str, **values: object) -> str:
    return _templates().get_template(name).render(**values)


def _diff_lines(lines: list[Line], cut: bool) -> Markup:
    """In Python, since a template's loop takes five times as long."""

    def shown(line: Line) -> str:
        text = f"{line.text[:LONGEST_LINE]}… (cut)" if cut and len(line.text) > LONGEST_LINE else line.text
        signed = escape(revealed(_SIGNS.get(line.kind, "") + text))
        return f'<div class="{escape(line.kind)}" data-n="{line.number or ""}">{signed}</div>'

    return Markup("".join(map(shown, lines)))


def as_html(digest: Digest) -> str:
    reviews = {entry: _review(entry) for entry in digest.needs if entry.kind == "approval" and entry.case}
    return render("home.html", digest=digest, reviews=reviews, live=False, acts=False, cases={}, agents=[], error="")


def _review(entry: Entry) -> Review | str:
    try:
        return read_review(entry.root, str(entry.case), room=MOST_LINES)
    except (OverseerError, OSError) as error:
        return f"Its diff cannot be read: {describe(error)}"
