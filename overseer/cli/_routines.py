"""What `scout` and `learn` share."""

import sys
from typing import Any

from lab import membership
from lab.errors import OverseerError
from lab.roots import is_lab
from lab.runs import refuse_sandbox
from lab.work.handovers import set_halted
from overseer.addressing import project_id, project_root
from overseer.cli._arming import arm_eyes
from overseer.cli._output import current_root, print_status
from overseer.cli._target import Target, everywhere
from overseer.problems import noting
from overseer.routines.starting import Start, begin


def chosen(project: str | None) -> tuple[list[Target], list[str]]:
    """The named project; else this one, or all of this lab's. And why any is missing."""
    here = current_root()
    if project:
        root = project_root(here, project)
        return [Target(root, project=project_id(here, root))], []
    targets, problems = everywhere()
    return [each for each in targets if each.project or not is_lab(here)], problems


def run_routine(routine: str, project: str | None, dry_run: bool, output: str, **options: Any) -> None:
    (targets, problems), runs, lines = chosen(project), [], list[str]()
    for target in targets:
        with noting(problems, target.prefix):
            start = target.qualified(_begin(target, routine, dry_run, options, lines))
            runs.append(target.document(start))
            lines.append(target.prefix + start.message)
    if problems and not runs:
        raise OverseerError(" ".join(problems))
    began = any(each["task"] for each in runs)
    status = "partial" if problems else "dry_run" if dry_run else "running" if began else "nothing_new"
    text = "\n".join([*dict.fromkeys(lines), *problems]) or "The lab has no project on this machine."
    print_status(status, text, output, runs=runs, problems=problems)
    sys.exit(bool(problems))


def _begin(target: Target, routine: str, dry_run: bool, options: dict[str, Any], lines: list[str]) -> Start:
    if dry_run:
        return begin(target.settings(), routine, dry_run=True, **options)
    refuse_sandbox()
    membership.adopt(current_root(), target.root, target.project)
    start = begin(target.settings(), routine, **options)
    if start.task:
        set_halted(target.root, False)
        lines += arm_eyes([target.root], f"{start.task} is handed over, but nothing moves it")
    return start
