from pathlib import Path

import click

from lab.roots import SETTINGS_FILE, find_root, poke_eyes
from lab.settings import load_settings, trust
from overseer.cli._output import acting, confirm, print_status, say, warn, yes_option
from overseer.cli._target import everywhere
from overseer.problems import noting


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@yes_option
@acting("trust")
def command(path: Path | None, yes: bool, dry_run: bool, output: str) -> None:
    """Show the committed settings that run a program, set a variable or loosen a guard, and accept them.

    With no PATH, it covers this project, or this lab and its projects.
    """
    targets, problems = ([], []) if path else everywhere()
    roots = [find_root(path)] if path else [target.root for target in targets]
    waiting = {}
    for root in roots:
        with noting(problems, "", reraise=len(roots) == 1):
            settings = load_settings(root)
            if settings.in_force.waiting is not None or settings.in_force.is_gone:
                waiting[root] = settings
    warn(*problems)
    files = [
        {"root": root, "path": root / SETTINGS_FILE, "lines": list(map(str, settings.untrusted))}
        for root, settings in waiting.items()
    ]
    for root, settings in waiting.items() if output != "json" else ():
        lines = map(str, settings.untrusted) if settings.untrusted else ["It is gone. All that it set is dropped."]
        say("\n  ".join([str(root / SETTINGS_FILE), *lines]))
    if not waiting:
        print_status("trusted", "No setting awaits your trust.", output, files=files)
    elif dry_run:
        print_status("dry_run", "Would trust these settings.", output, files=files)
    else:
        confirm("Trust these settings?", yes)
        for root, settings in waiting.items():
            trust.accept(root, settings.in_force.waiting)
            poke_eyes(root)
        print_status("trusted", "These settings are now in force.", output, files=files)
