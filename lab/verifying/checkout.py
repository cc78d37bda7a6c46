"""A clean checkout: one commit's files, `work.copy`, and what `setup` made. All else is deleted between two uses.

Git writes it from the real repository, with an index that no command there can reach.
"""

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lab.roots import common_git_dir, own_git_dir
from lab.sandbox import git_config, private_git
from lab.system import git
from lab.system.files import DamagedRecord, read_record, write_record
from lab.system.stamps import stamp_of
from lab.verifying.slots import Slot, remove
from lab.work import copying

_MANIFEST = re.compile(
    r"(^|/)([^/]*(\.lockb?|[-.]lock\.\w+|\.gemspec|\.csproj|\.gradle(\.kts)?)|(requirements|constraints)[^/]*\.(txt|in)"
    r"|package\.json|pnpm-workspace\.yaml|\.(npmrc|yarnrc.*|nvmrc|tool-versions|python-version|gitmodules)"
    r"|pyproject\.toml|setup\.(py|cfg)|Pipfile|Cargo\.toml|go\.(mod|sum|work)|Gemfile|pom\.xml|mix\.exs|composer\.json"
    r"|(GNUm|M|m)akefile|[Jj]ustfile)$"
)
_OWN_INDEX = ("core.splitIndex", "core.untrackedCache", "core.fsmonitor", "core.ignoreStat", "index.sparse")
_OFF = (*_OWN_INDEX, "submodule.recurse", "core.trustctime")
_FOLDER = "folder"
_TIMEOUT = 3600

Inventory = dict[str, str]
"""For each path, a stamp that any write changes."""


@dataclass(frozen=True)
class Checkout:
    root: Path
    slot: Slot
    commit: str
    refs: Mapping[str, str]
    """The commits that its commands find under the base's names."""
    copy: Sequence[str]
    setup: Sequence[Sequence[str]]
    guard: Mapping[str, str]
    """The variables with which git runs nothing that the commit holds."""

    @cached_property
    def _tracked(self) -> dict[str, git.Entry]:
        return git.tree_entries(self.root, self.commit)

    @cached_property
    def _copies(self) -> dict[str, copying.Copy]:
        names = copying.matches(self.root, self.copy)
        return copying.wanted(self.root, self.slot.checkout, self._tracked.keys(), names)

    def prepare(self, keep: bool) -> bool:
        """Put the commit's files there. Return whether what `setup` made was kept, so that it need not run."""
        record, top = self._take_record(), self.slot.checkout
        before, now = record.get("files", {}), inventory(top)
        made = {path: stamp for path, stamp in before.items() if path in record["made"]} if before else {}
        keep = keep and bool(record) and made.items() <= now.items() and made.keys().isdisjoint(self._files)
        keep = keep and record["modules"] == inventory(self._modules)
        # Which copies are links depends on the files that are there, so a changed commit may cost a needless setup.
        keep = keep and record["inputs"] == self._inputs(record["read"])
        spared = {*self._tracked, *(made if keep else ())}
        _sweep(top, now, {path for path in spared if now.get(path) == before.get(path)})
        self._git("read-tree", "--reset", "-u", self.commit)
        if self._git("diff-files", "--name-only", "--diff-filter=D", "--ignore-submodules=all"):
            raise OSError(0, "git could not write every file. Is the disk full?")
        self._lend_git(keep)
        if keep:
            self._save(record["read"], made)
            return True
        vars(self).pop("_copies", None)
        copying.apply(top, self._copies)
        for path, info in self._stats() if self.setup else ():
            os.utime(top / path, ns=(0, info.st_mtime_ns), follow_symlinks=False)
        return False

    def note_setup(self) -> list[str]:
        """Record what `setup` has made and read, unless it has changed tracked files. Return those."""
        read = [path for path, info in self._stats() if info.st_atime_ns] if self.setup else []
        if not (changed := self.changed_files() if self.setup else []):
            self._save(read, None)
        return changed

    def changed_files(self) -> list[str]:
        listed = self._git("diff", "--name-only", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all")
        return listed.split("\0")[:-1]

    @property
    def _files(self) -> list[str]:
        return [path for path, entry in self._tracked.items() if entry.mode != "160000"]

    @property
    def _modules(self) -> Path:
        return self.slot.folder / "git/modules"

    def _stats(self) -> list[tuple[str, os.stat_result]]:
        found = []
        for path, entry in self._tracked.items():
            with suppress(OSError):  # A sparse checkout lacks it.
                found += [(path, os.lstat(f"{self.slot.checkout}/{path}"))] if entry.mode.startswith("100") else []
        return found

    def _inputs(self, read: Collection[str]) -> str:
        """A digest of what `setup` depends on: its manifests, the files that it names or has read, and the copies."""
        named = {*read, *(os.path.normpath(word) for word in re.findall(r"[\w./-]+", json.dumps(self.setup)))}
        tracked = self._tracked.items() if self.setup else ()
        files = [
            (path, each) for path, each in tracked if path in named or each.mode == "160000" or _MANIFEST.search(path)
        ]
        copies = [(name, each.link or stamp_of(str(each.source))) for name, each in self._copies.items()]
        return hashlib.sha256(json.dumps([self.setup, files, copies]).encode()).hexdigest()

    def _take_record(self) -> dict[str, Any]:
        """It is gone until the checkout is ready again, so that after a kill nothing is kept."""
        file, record = self.slot.folder / "files.json", None
        with suppress(DamagedRecord):
            record = read_record(file)
        for path in (file, self.slot.folder / "index.lock", *[self.slot.folder / "index"] * (not record)):
            path.unlink(missing_ok=True)
        return record | {"made": set(record["made"])} if record else {}

    def _save(self, read: Sequence[str], made: Collection[str] | None) -> None:
        files = inventory(self.slot.checkout)
        if made is None:
            ours = {*self._tracked, *_folders_above(self._tracked), ".git"}
            made = [path for path in files if path not in ours and "__pycache__" not in path.split("/")]
        record = {"files": files, "made": list(made), "read": read, "inputs": self._inputs(read)}
        write_record(self.slot.folder / "files.json", record | {"modules": inventory(self._modules)})

    def _lend_git(self, keep_submodules: bool) -> None:
        """Make anew the git folder that the commands see."""
        box, aside = self.slot.folder, self.slot.folder / "modules"
        remove(aside)
        if keep_submodules and self._modules.is_dir():
            self._modules.rename(aside)
        remove(box / "git")
        config = [*git_config.read(self.root), git_config.Entry("local", "core.trustctime", "false")]
        private_git.make(box, common_git_dir(self.root), config)
        if aside.exists():
            remove(self._modules)
            aside.rename(self._modules)
        for name, commit in {"HEAD": self.commit, **self.refs}.items():
            private_git.put(box / "git", name, f"{commit}\n".encode())
        shutil.copy2(box / "index", box / "git/index")
        shutil.copyfile(box / "pointer", self.slot.checkout / ".git")

    def _git(self, *args: str) -> str:
        top = self.slot.checkout
        env = {**self.guard, "GIT_INDEX_FILE": str(self.slot.folder / "index")}
        env |= {"GIT_DIR": str(own_git_dir(self.root)), "GIT_WORK_TREE": str(top)}
        options = [word for key in _OFF for word in ("-c", f"{key}=false")] + ["-c", f"core.hooksPath={os.devnull}"]
        return git.output(top, git.run(top, *options, *args, timeout=_TIMEOUT, more_env=env, guarded=False))


def inventory(top: Path) -> Inventory:
    """List all that is below `top`, each folder before what it holds."""
    found, left = {}, [""] if top.is_dir() and not top.is_symlink() else []
    while left:
        inside = left.pop()
        if not os.access(top / inside, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(top / inside, stat.S_IRWXU)
        with os.scandir(top / inside) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    found[inside + entry.name] = _FOLDER
                    left.append(f"{inside}{entry.name}/")
                else:
                    info = entry.stat(follow_symlinks=False)
                    changed = (
                        info.st_ctime_ns if info.st_nlink == 1 else info.st_mtime_ns
                    )  # A new link moves the ctime.
                    found[inside + entry.name] = f"{info.st_ino} {info.st_mode} {info.st_size} {changed}"
    return found


def _folders_above(paths: Collection[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def _sweep(top: Path, present: Inventory, spared: Collection[str]) -> None:
    """Delete all but the `spared` paths and the folders above them."""
    needed = {"", *_folders_above([path for path in spared if path in present])}
    for path in present:
        parent = path.rpartition("/")[0]
        if path not in spared and path not in needed and (parent in needed or parent in spared):
            remove(top / path)
