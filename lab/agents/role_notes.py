"""The roles' notes: short Markdown files in a repository, which join each coworker's brief once they are merged."""

import re
from pathlib import Path

from lab.system import git

FOLDER = ".ace/overseer/notes"
EVERYONE, PLANNER = "all", "planner"
MOST_CHARACTERS = 20_000
"""Of one file in a brief, however it was written."""
_ALSO_READS = {"goal-planner": (PLANNER,)}
_MAP = re.compile(r"^#+ *map\b.*\n((?:(?!#).*\n?)*)", re.IGNORECASE | re.MULTILINE)


def notes_at(root: Path, commit: str) -> dict[str, str]:
    """The text of each file at a commit, by its name without `.md`. A link or a folder is no note."""
    found: dict[str, str] = {}
    if git.may_exist(root, commit) and not git.may_exist(root, f"{commit}:{FOLDER}"):
        return found
    for entry in filter(None, git.git(root, "ls-tree", "-z", commit, "--", f"{FOLDER}/").split("\0")):
        details, _, path = entry.partition("\t")
        mode, _, blob = details.split()
        if mode.startswith("100") and path.lower().endswith(".md"):
            text = git.blob(root, blob).decode("utf-8-sig", "replace")
            found[path.rpartition("/")[2][:-3].lower()] = text.replace("\r\n", "\n")
    return found


def notes_for(root: Path, commit: str, role: str) -> str:
    """What everyone reads, then what this role does."""
    notes = notes_at(root, commit)
    texts = (notes.get(name, "").strip()[:MOST_CHARACTERS] for name in (EVERYONE, *_ALSO_READS.get(role, ()), role))
    return "\n\n".join(filter(None, texts))


def mapped_paths(planner_notes: str) -> list[str]:
    """The paths under the heading `Map`, where each line reads ``- `path`: its purpose``."""
    section = _MAP.search(planner_notes)
    entries = re.findall(r"^\s*[-*] +((?:`[^`\n]+`[, ]*)+)", section[1], re.MULTILINE) if section else []
    return [path for entry in entries for path in re.findall("`([^`]+)`", entry)]
