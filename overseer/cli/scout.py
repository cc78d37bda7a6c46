from textwrap import indent

import click

from lab.work.errands import all_errands
from overseer.cli._output import acting, print_result, warn
from overseer.cli._routines import chosen, run_routine
from overseer.cli._target import project_argument
from overseer.permissions import require
from overseer.questions.wording import as_line


@click.command()
@project_argument
@click.option("--focus", metavar="TEXT", help="What to look at, such as 'error messages'.")
@click.option("--no-file", is_flag=True, help="Only save the proposals, for --show.")
@click.option("--show", is_flag=True, help="Print the last scan's proposals and what became of them. Start nothing.")
@acting()
def command(project: str | None, focus: str | None, no_file: bool, show: bool, dry_run: bool, output: str) -> None:
    """Have an agent study the project and propose at most three things to do.

    It returns at once. What a second agent finds to be new becomes a draft that awaits your `task approve`.
    In a lab, it covers every project unless one is named.
    """
    if not show:
        focus = "" if focus is None else as_line(focus, "focus", 2000)
        require("scout")
        run_routine("scout", project, dry_run, output, focus=focus, file=not no_file)
    elif focus is not None or no_file:
        raise click.UsageError("--show takes neither --focus nor --no-file.")
    else:
        _show(project, output)


def _show(project: str | None, output: str) -> None:
    from overseer.routines.scouting import proposed_in

    (targets, problems), scans, parts = chosen(project), [], []
    warn(*problems)
    for target in targets:
        for scan in all_errands(target.root, "scout")[-1:]:
            proposals = proposed_in(target.root, scan)
            fields = {"task": scan.task, "at": scan.at, "commit": scan.commits.get(""), "outcome": scan.outcome or None}
            scans.append(target.document(fields | {"focus": scan.options.get("focus") or None, "proposals": proposals}))
            name = target.name(scan.task)
            parts.append(f"{name}: {scan.title}" + ("" if scan.outcome else f". See `overseer why {name}`."))
            parts += [scan.outcome] if scan.outcome and not proposals else []
            for number, each in enumerate(proposals, 1):
                fate = f"{each.status.capitalize()}: {each.detail}".removesuffix(": ")
                parts.append(f"{number}. {each.title}\n   {fate}\n\n{indent(each.text.replace('**', ''), '   ')}")
    print_result({"scans": scans, "problems": problems}, "\n\n".join(parts) or "There has been no scan.", output)
