"""Reading a permission request, and putting one to the Captain as a case."""

import difflib
import json
import os
import re
import shlex
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acp import schema

from lab import runs
from lab.cases import Case
from lab.errors import OverseerError
from lab.runs.courier import redact
from lab.text import one_line, revealed
from overseer.acp.rules import Request

_LONGEST_DETAILS = 20_000
_REMEMBERED = "This agent offers no yes for one time. It will remember a yes, and may save it in your settings."


class Answer(NamedTuple):
    allowed: bool
    words: str = ""
    """What the Captain said with a refusal, if it is more than a plain no."""


def read_request(call: schema.ToolCallUpdate, title_is_command: bool) -> Request:
    given = call.raw_input if isinstance(call.raw_input, dict) else {}
    command, folder = given.get("command"), given.get("workdir") or given.get("cwd") or "."
    texts, paths = [], [location.path for location in call.locations or ()]
    for item in call.content or ():
        if isinstance(item, schema.FileEditToolCallContent):
            paths.append(item.path)
            texts.append(_diff(item))
        elif isinstance(item, schema.ContentToolCallContent) and isinstance(item.content, schema.TextContentBlock):
            texts.append(item.content.text)
    if isinstance(command, list):
        words = [str(word) for word in command]
        in_shell = len(words) == 3 and re.fullmatch(r"(/usr)?(/bin/)?(ba|z)?sh -l?c", " ".join(words[:2]))
        command = words[2] if in_shell else shlex.join(words)
    elif title_is_command and call.kind == "execute":
        command = call.title
        elsewhere = re.match(r"\[in (.*?)\]( \(| \[|$)", texts[0] if texts else "", re.DOTALL)
        folder = elsewhere[1] if elsewhere else "."
    command = command if isinstance(command, str) and call.kind == "execute" else None
    if not (texts or command) and call.raw_input:
        texts.append(json.dumps(call.raw_input, indent=2, ensure_ascii=False))
    title = command or call.title or "a tool that it does not name"
    return Request(call.kind or "other", title, command, str(folder), list(dict.fromkeys(paths)), "\n".join(texts))


def _diff(edit: schema.FileEditToolCallContent) -> str:
    old, new = ((text or "")[: 10 * _LONGEST_DETAILS].splitlines() for text in (edit.old_text, edit.new_text))
    return "\n".join(difflib.unified_diff(old, new, edit.path, edit.path, lineterm=""))


def summary(request: Request) -> str:
    verb = {"execute": "run", "other": "use"}.get(request.kind, request.kind.replace("_", " "))
    what = ", ".join(request.paths) if request.paths and request.kind != "execute" else request.title
    lasting = ", now and from now on" if request.yes_is_remembered else ""
    return one_line(redact(f"{verb} {what}", os.environ), 200) + lasting


def in_full(request: Request) -> str:
    """Describe all that a yes would allow. Characters that a person would not see are spelt out."""
    place = f"in {Path.cwd() / request.folder}" if request.command else "\n".join(request.paths)
    warning = _REMEMBERED if request.yes_is_remembered else ""
    text = revealed(redact("\n".join(filter(None, (warning, request.title, place, request.details))), os.environ))
    cut = len(text) - _LONGEST_DETAILS
    return text if cut <= 0 else f"{text[:_LONGEST_DETAILS]}\n… and {cut:,} more characters, which are not shown"


def open_case(folder: Path, request: Request) -> Case:
    from overseer import questions  # It is slow to import, and many runs never ask.

    run = runs.load(folder)
    if not run:
        raise OverseerError("the run's record is gone")
    question = "Allow this from now on?" if request.yes_is_remembered else "Allow this once?"
    return questions.ask(
        run.root,
        f"May {run.seat} {summary(request)}?",
        kind="approval",
        questions=[f"{question} Answer `yes`, or `no` and what it should do instead."],
        context=f"The agent waits, and asks for this:\n\n{textwrap.indent(in_full(request), '    ')}",
        fields={"permission_for_run": run.id},
    ).case


def close_case(folder: Path, case: Case, typed: str = "") -> None:
    """Apply the case's answer, which may have been `typed` in the pane, or withdraw the case if it has none."""
    from lab.cases.files import hold_cases, update_case
    from overseer import questions

    root = folder.parents[4]
    with suppress(OverseerError, OSError):  # It is closed or gone. If it stays open, it closes with this run.
        if typed:
            with hold_cases(root):
                case = update_case(case, {"status": "answered", "answered": True, "answered_via": "pane"}, answer=typed)
        if case.answer:
            questions.apply(root, case.id)
        else:
            questions.cancel(root, case.id, "The agent no longer waits for this.")
