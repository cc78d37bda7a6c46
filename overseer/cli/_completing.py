"""Values that a shell can complete."""

import click

from lab.errors import OverseerError
from overseer.cli._output import current_root


def project_ids(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from lab.topology import whole_topology
    from overseer.addressing import lab_around

    try:
        projects = whole_topology(lab_around(current_root()))
    except (OverseerError, OSError):  # A complaint would land in the middle of the line being typed.
        return []
    return [project.id for project in projects if project.id.startswith(typed)]
