import sys

import click

from lab.text import count
from overseer.cli._output import current_root, format_option, print_json, print_table, say
from overseer.doctor import examine

_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@click.option("--deep", is_flag=True, help="Also run each project's setup and verify in a throwaway worktree.")
@format_option()
def command(deep: bool, output: str) -> None:
    """Check the programs, settings, tokens and agents of this lab or project, and say how to mend each fault."""
    root = current_root()
    findings = examine(root, deep)
    errors, warnings = ([each for each in findings if each.status == status] for status in ("error", "warning"))
    message = f"{count(len(errors), 'error')} and {count(len(warnings), 'warning')}."
    status = "blocked" if errors else "ready"
    if output == "json":
        print_json({"status": status, "root": root, "findings": findings, "message": message})
    else:
        rows = [
            ((each.status, _STYLES[each.status]), each.check, each.subject, f"{each.message} {each.remedy}".strip())
            for each in findings
        ]
        print_table(("Status", "Check", "Of", "Finding"), rows)
        say(f"\n{status}: {message}")
    sys.exit(bool(errors))
