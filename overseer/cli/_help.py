"""The commands that `overseer --help` lists, and the groups in which `--help-all` lists every one."""

from collections.abc import Iterable

DAILY = {
    "Hand work over": "init plan task run",
    "See how it goes": "status digest why logs",
    "Decide": "diff approve reject",
    "Step in": "send take revert stop",
    "Keep an agent in each project to talk to": "start",
}
# To place a new command, add its name to one of the two.
OTHERS = {
    "Follow and answer": "board web hitl cost record attach",
    "Hold and resume work": "pause resume retry cancel",
    "Find work": "intake scout learn",
    "Set up": "demo doctor config trust projects hosts notify service completion",
    "Move one task step by step": "work-on process-reports handoff publish gate merge ship prune advance",
    "For agents": "observe ack report guide eyes",
}
UNGROUPED = "Other commands"
MORE = (
    "`overseer board` shows it all live in a terminal, and `overseer web` in a browser. --help-all lists every command."
)


def grouped(commands: Iterable[str], everything: bool = True) -> dict[str, list[str]]:
    """Sort command names under their headings. Empty groups are left out."""
    remaining = set(commands)
    groups = {}
    for heading, names in (DAILY | OTHERS if everything else DAILY).items():
        groups[heading] = [name for name in names.split() if name in remaining]
        remaining -= set(groups[heading])
    groups[UNGROUPED] = sorted(remaining) if everything else []
    return {heading: names for heading, names in groups.items() if names}
