"""The groups in which `overseer --help` lists the commands."""

from collections.abc import Iterable

# To place a new command, add its name here. A name that has no file in this folder is not shown.
GROUPS = {
    "Hand work over (the Captain)": "start task plan run send intake scout learn pause resume stop",
    "Follow and review it (the Captain)": "digest board status why diff approve reject hitl cost record attach",
    "Set up (the Captain)": "demo init projects hosts config trust doctor notify service completion",
    "Move one task step by step (an overseer, or you)": (
        "work-on process-reports handoff publish gate merge ship retry cancel prune advance"
    ),
    "Watch and report (agents)": "observe ack report guide eyes",
}
UNGROUPED = "Other commands"


def grouped(commands: Iterable[str]) -> dict[str, list[str]]:
    """Sort command names under their headings, in the order of `GROUPS`. Empty groups are left out."""
    remaining = set(commands)
    groups = {}
    for heading, names in GROUPS.items():
        groups[heading] = [name for name in names.split() if name in remaining]
        remaining -= set(groups[heading])
    groups[UNGROUPED] = sorted(remaining)
    return {heading: names for heading, names in groups.items() if names}
