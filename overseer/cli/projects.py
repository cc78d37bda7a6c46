import click

from lab import runs
from lab.errors import OverseerError, describe
from lab.roots import label
from lab.runs.state import read_state
from lab.topology import Project, load_topology
from overseer.agents import lab_around
from overseer.cli._output import current_root, format_option, print_json, print_table, say


@click.group(invoke_without_command=True)
@format_option()
@click.pass_context
def command(ctx: click.Context, output: str) -> None:
    """List the lab's projects."""
    if ctx.invoked_subcommand:
        return
    lab = lab_around(current_root())
    projects = [_entry(project) for project in load_topology(lab)]
    if output == "json":
        print_json({"root": lab, "projects": projects, "count": len(projects)})
        return
    print_table(("Project", "Overseer", "Path"), ((each["id"], each["state"], each["root"]) for each in projects))
    for each in projects:
        if each["problem"]:
            say(f"\n{each['problem']}")


def _entry(project: Project) -> dict[str, object]:
    state, problem = None, project.problem
    if project.root and not problem:
        try:
            run = runs.latest(project.root)
            state = "not started" if not run else "stopped" if run.stopped else read_state(run).agent
        except (OverseerError, OSError) as error:
            state, problem = "unknown", describe(error)
    return {
        "id": project.id,
        "root": project.root,
        "label": project.root and label(project.root),
        "workspace": project.workspace,
        "state": state,
        "problem": problem,
    }
