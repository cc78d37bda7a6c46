"""`overseer hitl`."""

import sys
from pathlib import Path
from typing import Any

import click

from lab.cases import Case
from lab.cases.defaults import local_time, timestamp
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.system.brokered import is_brokered
from lab.text import one_line, printable
from overseer import questions
from overseer.cli._duration import duration
from overseer.cli._listed import Cells, Listed, across_hosts
from overseer.cli._output import acting, format_option, print_result
from overseer.questions.callers import calling_root
from overseer.questions.finding import Found, all_cases, find_case
from overseer.questions.wording import KINDS, MAX_TEXT

_id_argument = click.argument("name", metavar="ID")


@click.group()
def command() -> None:
    """Ask the Captain, and answer as the Captain.

    Any unique part of an id names a case. In a lab, its projects' cases are found too.
    """


@command.command()
@click.argument("title")
@click.argument("argv", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--kind", type=click.Choice(KINDS, case_sensitive=False), help="By default, clarification; for a secret, approval."
)
@click.option("--question", "questions", multiple=True, help="One thing to be answered. Repeatable.")
@click.option("--context", default="", help="What the Captain needs to know, in Markdown.")
@click.option("--default", metavar="TEXT", help="Go on with this, as an assumption, if no answer comes in time.")
@click.option("--wait", metavar="TIME", callback=duration, help="With --default: how long to wait. By default, 30m.")
@click.option("--secret", metavar="NAME", help="Run COMMAND once, with the Captain's unseen answer in this variable.")
@click.option(
    "--timeout", type=click.IntRange(1, 86400), default=3600, metavar="SECONDS", help="How long COMMAND may run."
)
@click.option("--no-wait", is_flag=True, help="Return at once. The end of COMMAND revises the case.")
@acting()
def ask(
    title: str,
    argv: tuple[str, ...],
    kind: str | None,
    default: str | None,
    wait: float | None,
    secret: str | None,
    timeout: int,
    no_wait: bool,
    dry_run: bool,
    output: str,
    **request: Any,
) -> None:
    """Open a case. Its answer wakes the agent that asked."""
    if (secret is not None) != bool(argv):
        raise click.UsageError(
            "Give TITLE as one quoted argument, and `--secret NAME -- COMMAND...` together or not at all."
        )
    if wait is not None and default is None:
        raise click.UsageError("--wait goes with --default.")
    if default is not None and secret is not None:
        raise OverseerError("a secret takes no default", "Ask without --default")
    if secret is not None and is_brokered():
        raise OverseerError("a secret's command would run outside your sandbox", "Ask the Captain to run it")
    root = calling_root()
    request |= {"kind": kind or ("clarification" if secret is None else "approval"), "dry_run": dry_run}
    if secret is None:
        case, new = questions.ask(root, title, default=default, wait=wait or questions.DEFAULT_WAIT, **request)
    else:
        from overseer.questions.secrets import ask_secret

        case, new = ask_secret(root, title, secret, argv, Path.cwd(), timeout=timeout, **request)
    step = f"The Captain answers with `overseer hitl answer {case.id}`."
    if case.default_at:
        step += f" With no answer by {local_time(case.default_at)}, the default is assumed."
    if case.answer:
        step = f"It is answered: run `overseer hitl apply {case.id}`."
    elif case.asked_by and (no_wait or not secret):
        step += " End your turn: you will be woken."
    message = f"{'Asked' if new else 'Already asked as'} {case.id}: {one_line(case.title)}\n{step}"
    if dry_run and new:
        message = f"Would ask: {case.title}"
    if secret and not (no_wait or dry_run):
        click.echo(printable(f"{message} Waiting; the command keeps its place if this is interrupted."), err=True)
        _await_command(root, case, new, output)
    else:
        _report(Found(root, "", case), message, output, new=new, dry_run=dry_run)


def _await_command(root: Path, case: Case, new: bool, output: str) -> None:
    from lab import jobs
    from overseer.questions.secrets import wait_for_command

    case = wait_for_command(root, case)
    run = case.secret_run
    assert run
    job = jobs.read(run.log.parent) if run.log and run.log.exists() else None
    printed = job.last_lines() if job else ""
    if printed.startswith("$ "):  # The job's own first line, which names the waiting process.
        printed = printed.partition("\n")[2]
    _report(Found(root, "", case), f"{printed}\n{_outcome(case)}".strip(), output, new=new, output_tail=printed)
    if run.state != "passed":
        raise SystemExit(1)


@command.command()
@_id_argument
@click.argument("text")
@acting()
def suggest(name: str, text: str, dry_run: bool, output: str) -> None:
    """Offer an answer for the Captain to weigh. It releases nothing."""
    found = _find(name)
    case = questions.suggest(found.root, found.case.id, text, dry_run)
    message = f"{'Would add' if dry_run else 'Added'} a suggestion to {found.name}. It still awaits the Captain."
    _report(found._replace(case=case), message, output, dry_run=dry_run)


@command.command()
@_id_argument
@click.argument("words", nargs=-1, metavar="[TEXT]")
@click.option("--via", type=click.Choice(["web"]), hidden=True)
@acting("hitl answer")
def answer(name: str, words: tuple[str, ...], via: str | None, dry_run: bool, output: str) -> None:
    """Answer as the Captain.

    Without TEXT it is asked for, or read from standard input. A secret is only ever given that way, and is not shown.
    """
    root, _, case = found = _find(name)
    questions.check_answerable(root, case)
    if not words and (case.secret or sys.stdin.isatty()):
        click.echo(printable(_page(found)) + "\n", err=True)
    if words or via or not case.secret:
        text = " ".join(words) if words else _read("Answer", hidden=False)
        case = questions.answer(root, case.id, text, dry_run, via=via)
        replaced = ", replacing the earlier answer" if found.case.answer not in ("", case.answer) else ""
        message = f"{'Would answer' if dry_run else 'Answered'} {found.name}{replaced}."
    elif dry_run:
        message = f"Would ask for {case.secret}, and run that command with it."
    else:
        from overseer.questions.secrets import answer_secret

        case = answer_secret(root, case.id, _read(f"{one_line(case.secret)} (not shown)", hidden=True))
        message = f"Handed the value over. {_outcome(case)}"
    _report(found._replace(case=case), message, output, dry_run=dry_run)


def _read(prompt: str, hidden: bool) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=hidden, err=True))
    return sys.stdin.buffer.read(4 * MAX_TEXT + 8).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


@command.command()
@_id_argument
@acting()
def apply(name: str, dry_run: bool, output: str) -> None:
    """Print the answer and close the case. This succeeds once.

    If a default has taken force instead, it prints that.
    """
    found = _find(name)
    case = questions.apply(found.root, found.case.id, dry_run)
    message = f"Would apply:\n{case.answer}" if dry_run else case.answer
    if case.assumption:
        message = f"No answer came in time. Go on with the default, and name it as an assumption:\n{case.assumption}"
    _report(found._replace(case=case), message, output, dry_run=dry_run)


@command.command()
@_id_argument
@click.option("--reason", default="", help="Why it needs no answer.")
@acting()
def cancel(name: str, reason: str, dry_run: bool, output: str) -> None:
    """Withdraw a case."""
    found = _find(name)
    case = questions.cancel(found.root, found.case.id, reason, dry_run)
    message = f"{'Would cancel' if dry_run else 'Cancelled'} {found.name}."
    _report(found._replace(case=case), message, output, dry_run=dry_run)


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Closed cases too.")
@click.option("--reports", is_flag=True, help="Coworkers' reports too.")
@format_option()
def list_(everything: bool, reports: bool, output: str) -> None:
    """List the cases that await an answer, or its applying."""
    found = across_hosts(calling_root(), _listed, everything, reports)
    otherwise = "No cases." if everything else "No open cases."
    found.show("cases", ("Id", "Status", "Kind", "Asked by", "Title"), otherwise, output)


@anywhere
def _listed(root: Path, everything: bool, reports: bool) -> Listed:
    scan = all_cases(root, projects=True)
    found = [
        each for each in scan.items if (everything or not each.case.closed) and (reports or each.case.type != "report")
    ]
    problems = [*scan.unseen, *(str(bad.error) for bad in scan.invalid)]
    return Listed(list(map(_document, found)), list(map(_cells, found)), problems, complete=not scan.unseen)


@command.command()
@_id_argument
@format_option()
def show(name: str, output: str) -> None:
    """Print a case."""
    found = _find(name)
    _report(found, _page(found), output, message=None)


def _find(name: str) -> Found:
    return find_case(calling_root(), name, projects=True)


def _report(found: Found, text: str, output: str, **more: object) -> None:
    print_result(_document(found) | {"message": text} | more, text.expandtabs(4), output)


def _document(found: Found) -> dict[str, object]:
    case = found.case
    asked = "id", "title", "type", "kind", "context"
    answered = "suggestion", "answer", "default", "assumption", "result"
    asker = "asked_by", "task", "assignment"
    return {key: getattr(case, key) or None for key in (*asked, *answered, *asker)} | {
        "status": case.state,
        "questions": case.questions,
        "default_at": case.default_at and timestamp(case.default_at),
        "answered_via": case.page.fields.get("answered_via"),
        "suggested_by": case.page.fields.get("suggested_by"),
        "secret": case.secret_run and {"variable": case.secret, **case.secret_run.facts},
        "project": found.project or None,
        "root": found.root,
        "path": case.path,
    }


def _status(case: Case) -> str:
    if case.secret_run and case.secret_run.state != "waiting":
        return case.secret_run.state.replace("_", " ")
    notes = ("archived" if case.archived else "", "suggested" if case.suggestion and case.state == "pending" else "")
    return ", ".join(filter(None, (case.state, case.result, *notes)))


def _kind(case: Case) -> str:
    return "secret" if case.secret else "report" if case.type == "report" else case.kind or case.type


def _cells(found: Found) -> Cells:
    case = found.case
    title = f"{case.title} (assumed: {case.assumption})" if case.assumption else case.title
    texts = (found.name, _status(case), _kind(case), case.asked_by, title)
    return tuple((one_line(text, 200) or None, "dim" if case.closed else "") for text in texts)


def _outcome(case: Case) -> str:
    run = case.secret_run
    assert run
    advice = {
        "waiting": "The command waits for the value.",
        "running": "The command is running.",
        "never_started": "It is safe to ask again: the command never started.",
        "unknown": "The outcome is unknown: check what it did before asking again.",
    }
    log = f"Its log is {run.log}." if run.log and run.state not in ("waiting", "never_started") else ""
    return " ".join(filter(None, (run.detail, advice.get(run.state), log)))


def _about_default(case: Case) -> dict[str, str]:
    if not case.default_at or case.answer:
        return {}
    if not case.assumption:
        heading = f"Default, assumed at {local_time(case.default_at)} unless answered"
        return {} if case.closed else {heading: case.default}
    return {
        f"Assumption, since no answer came by {local_time(case.default_at)}": case.assumption,
        "Typed after that, and not used": case.late_answer,
    }


def _page(found: Found) -> str:
    """Every line of a case's own text is indented, so that none can pass for one of our headings."""
    case, fields = found.case, found.case.page.fields
    about = (
        _status(case),
        _kind(case),
        case.asked_by and f"asked by {case.asked_by}",
        case.task and f"task {case.task}",
    )
    by = f" by {fields['suggested_by']}" if fields.get("suggested_by") else ""
    via = f", by {fields['answered_via']}" if fields.get("answered_via") else ""
    parts = {
        "Questions": "\n".join(f"- {question}" for question in case.questions if question != case.title),
        "Context": case.context,
        "Text": case.other_text,
        f"Suggestion{by} (not an answer)": case.suggestion,
        f"Answer{via}": case.answer,
        **_about_default(case),
        "Cancelled because": str(fields.get("cancel_reason") or ""),
    }
    if run := case.secret_run:
        command = run.shown and f"{run.shown}\nin {one_line(run.cwd)}"
        parts[f"Command, run once with the value in ${case.secret}"] = command
    lines = [one_line(f"{found.name}: {case.title}"), one_line(", ".join(filter(None, about))), one_line(case.path)]
    for heading, text in parts.items():
        if text:
            lines += ["", f"{one_line(heading)}:", *(f"  {line}".rstrip() for line in text.split("\n"))]
    return "\n".join(lines + (["", _outcome(case)] if run and run.state != "waiting" else []))
