"""The cases of a root, or of a lab and its projects, and the one that a name means."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.formats.scanning import Scan
from lab.hosts.calls import anywhere
from lab.text import one_line
from overseer.addressing import ambiguous, choose_host, lab_hosts, project_root, survey


class Found(NamedTuple):
    root: Path
    project: str
    """Its project's id in the lab; empty for a case of the root that was searched."""
    case: Case

    @property
    def name(self) -> str:
        return f"{self.project}/{self.case.id}" if self.project else self.case.id


def cases_in(root: Path) -> Scan[Case]:
    try:
        return load_cases(root)
    except (OverseerError, OSError) as error:
        found = load_cases(root, ())  # The root's own cases can be read without git.
        found.unseen.append(describe(error))
        return found


def all_cases(root: Path, projects: bool = False) -> Scan[Found]:
    """The root's cases, oldest first; with `projects`, then those of each project of the lab that it is."""
    roots, problems = survey(root) if projects else ({root: ""}, [])
    found: Scan[Found] = Scan(unseen=problems)
    for each, project in roots.items():
        scan = cases_in(each)
        cases = sorted(scan.items, key=lambda case: (str(case.page.fields.get("created_at", "")), case.id))
        found.add(Scan([Found(each, project, case) for case in cases], scan.invalid, scan.unseen))
    return found


@anywhere
def _cases_named(lab: Path, name: str) -> list[str]:
    found, wanted = all_cases(lab, projects=True).items, name.strip().lower()
    whole = [each.name for each in found if each.case.id.lower() == wanted]
    return whole or [each.name for each in found if wanted and wanted in each.case.id.lower()]


def find_case(root: Path, name: str, projects: bool = False) -> Found:
    """The case whose id is `name`, else contains it. In a lab, `api/ID` looks in one project and `./ID` in none."""
    found, wanted, shown = all_cases(root, projects), name.strip().lower(), one_line(name, 80)
    items, invalid = found.items, found.invalid
    matches = [each for each in items if each.case.id.lower() == wanted]
    if not matches and projects and "/" not in wanted and lab_hosts(root):
        choose_host(root, name, "cases", _cases_named(root, wanted), _cases_named)
    if not matches and "/" in wanted:
        project, _, wanted = wanted.rpartition("/")
        if projects and lab_hosts(root):
            with suppress(OverseerError):  # It raises Elsewhere for a project on a host.
                project_root(root, project)
        items = [each for each in items if (each.project.lower() or ".") == project]
        matches = [each for each in items if each.case.id.lower() == wanted]
    if not matches:
        for bad in invalid:
            if wanted and any(wanted in each.lower() for each in bad.ids):
                raise bad.error
        if found.unseen:  # The case that is meant may be in the folder that can't be read.
            raise OverseerError(f"can't tell which case '{shown}' is: {found.unseen[0]}", "Give its whole id")
        matches = [each for each in items if wanted and wanted in each.case.id.lower()]
    if not matches:
        raise OverseerError(f"no case has '{shown}' in its id", "See `overseer hitl list --all`")
    if len(matches) > 1:
        mixed = any(each.project for each in matches)
        names = [f"./{each.name}" if mixed and not each.project else each.name for each in matches]
        raise ambiguous(name, "cases", names)
    return matches[0]
