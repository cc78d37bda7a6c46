import click

from lab import membership
from lab.agents import lab_reports
from lab.callers import calling_run
from lab.errors import OverseerError
from overseer.cli._output import acting, current_root, given_text, print_result, print_status
from overseer.permissions import require
from overseer.work.findings import Evidence, read_handed_in
from overseer.work.knowledge import take_lesson
from overseer.work.reporting import MAX_SUMMARY, report


@click.command()
@click.option("--result", type=click.Choice(["success", "error"], case_sensitive=False), help="How it ended.")
@click.option("--summary", help="What was done, or what is wrong. - is standard input.")
@click.option("--to", type=click.Choice(["lab"], case_sensitive=False), help="Tell the lab's overseer instead.")
@click.option(
    "--finding",
    nargs=3,
    multiple=True,
    metavar="blocking|minor FILE:LINES CLAIM",
    help="As a reviewer, one finding. Only a blocking one sends the work back. Repeatable.",
)
@click.option("--findings", metavar="FILE", help="The same as a YAML or JSON list. - is standard input.")
@click.option("--refute", nargs=2, multiple=True, metavar="NUMBER PROOF", help="As a refuter, a claim that is false.")
@click.option("--file", metavar="FILE", help="The YAML or JSON that your brief asks for. - is standard input.")
@click.option("--lesson", metavar="TEXT", help="What the next agent should know, for `learn`. It may stand alone.")
@acting()
def command(
    result: str | None,
    summary: str | None,
    to: str | None,
    finding: tuple[tuple[str, ...], ...],
    findings: str | None,
    refute: tuple[tuple[str, ...], ...],
    file: str | None,
    lesson: str | None,
    dry_run: bool,
    output: str,
) -> None:
    """As a coworker, report on your assignment. As a project's overseer, tell the lab that a goal is done or stuck."""
    if summary is None:
        if lesson is None or result or to or finding or findings or refute or file:
            raise click.UsageError("Missing option '--summary'.")
        kept = take_lesson(lesson, dry_run)
        text = "The lesson would be kept." if dry_run else "The lesson is kept, for `overseer learn`."
        print_status("dry_run" if dry_run else "kept", text, output, id=kept.id)
        return
    if [summary, findings, file].count("-") > 1:
        raise click.UsageError("Only one of --summary, --findings and --file can be standard input.")
    if to and (finding or findings or refute or file):
        raise click.UsageError("Findings and files go with --result, not with --to.")
    summary = given_text(summary, MAX_SUMMARY)
    if not summary.strip() or len(summary) > MAX_SUMMARY:
        raise OverseerError(f"a summary must hold some text, and at most {MAX_SUMMARY:,} characters")
    if lesson is not None and (to or result):  # First, since a coworker may be ended as soon as it has reported.
        take_lesson(lesson, dry_run)
    if to:
        require("report --to")
        run = calling_run()
        root = run.root if run else current_root()
        if not membership.lab_of(root):
            raise OverseerError("this project was not started by a lab", "Tell the Captain instead")
        entry = {} if dry_run else lab_reports.add_report(root, result, summary)
        text = "The lab would be told." if dry_run else "Reported to the lab."
        print_result({"status": "dry_run" if dry_run else "reported", **entry}, text, output)
    elif result:
        findings_text, file_text = (read_handed_in(name) if name else None for name in (findings, file))
        evidence = Evidence(finding, findings_text, refute, file_text)
        filed = report(result, summary, dry_run, evidence=evidence)
        print_result(filed, filed.message, output)
    else:
        raise click.UsageError("Give --result, or --to lab.")
