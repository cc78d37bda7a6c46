"""A copy of a remote project's text files, for a planner in the lab to read.

It is a repository of one commit. Hidden files are left out, since settings and hooks among them name programs.
"""

import json
import os
import re
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts.calls import anywhere, at_project
from lab.plans.reach import part_root
from lab.remote_roots import hosts_dir
from lab.repository.remotes import base_ref
from lab.settings import load_settings
from lab.system import git
from lab.system.commands import run_command
from lab.system.files import MIB
from lab.text import one_line
from lab.work import work_key
from overseer.work.base import base_branch

_LARGEST_FILE = MIB // 4
_MOST_TEXT = 10 * MIB
_MOST_FILES = 20_000
_LEFT_OUT = "Left out of this copy: it is large, or not text.\n"
_PLAIN_PATH = re.compile(r'(?:[^./"\\\n][^/\\\n]{0,199}(?:/(?!\Z)|\Z))+')


def copy_of(lab: Path, project: str) -> Path:
    """Fetch the files of the project's base branch, and return the repository that holds them."""
    files = at_project(lab, project, _text_files)
    folder = hosts_dir(lab) / "copies" / work_key(project)
    folder.mkdir(parents=True, exist_ok=True)
    git.git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    stream = [b"commit refs/heads/main\ncommitter Overseer <overseer@localhost> 0 +0000\ndata 4\nCopy\n"]
    for path, text in files.items():
        if _PLAIN_PATH.fullmatch(path):
            data = text.encode()
            stream.append(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data))
    _piped(folder, b"".join(stream), "fast-import", "--quiet", "--force")
    return folder


@anywhere
def _text_files(lab: Path, project: str) -> dict[str, str]:
    """The smallest first, while there is room. The others are only named."""
    root = part_root(lab, project)
    settings = load_settings(root)
    listed = git.git(root, "ls-tree", "-r", "-l", "-z", base_ref(settings, base_branch(settings))).split("\0")[:-1]
    entries = ((facts.split(), path) for facts, _, path in (entry.partition("\t") for entry in listed))
    blobs = sorted(
        (int(size), name, path)
        for (mode, _, name, size), path in entries
        if mode.startswith("100") and path.isprintable() and _PLAIN_PATH.fullmatch(path)
    )[:_MOST_FILES]
    files, chosen, total = {path: _LEFT_OUT for _, _, path in blobs}, [], 0
    for size, name, path in blobs:
        total += size
        if size <= _LARGEST_FILE and total <= _MOST_TEXT:
            chosen.append((size, name, path))
    output = _piped(root, "".join(f"{name}\n" for _, name, _ in chosen).encode(), "cat-file", "--batch")
    at, room = 0, _MOST_TEXT
    for size, _, path in chosen:
        at = output.index(b"\n", at) + 1
        text, at = output[at : at + size].decode(errors="replace").replace("\r\n", "\n"), at + size + 1
        if "\0" not in text and (room := room - len(json.dumps(text))) >= 0:
            files[path] = text
    return files


def _piped(folder: Path, data: bytes, *args: str) -> bytes:
    env = {name: value for name, value in os.environ.items() if name not in git.REPOSITORY_VARIABLES}
    done = run_command(["git", "-C", folder, *args], timeout=120, env=env, input=data)
    if done.returncode:
        raise OverseerError(f"git {args[0]} failed: {one_line(os.fsdecode(done.stderr), 500)}", path=folder)
    return bytes(done.stdout)
