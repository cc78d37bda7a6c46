"""The files that a root has and once had, and the tasks that its build files define."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lab.errors import OverseerError
from lab.roots import is_git_top
from lab.system import git
from lab.system.files import MIB, read_text

NOT_IN_USE = re.compile(r"(^|/)_*(archived?|templates?|fixtures?|testdata|vendor|third_party|node_modules)_*/")
"""Folders of files that are put away, or that belong to another project."""
_SOURCE = re.compile(r"\.(c|cpp|cs|ex|go|java|kt|php|py|rb|rs|swift|tsx?|vue)$")
_COMMITS = 5000
"""How far back the history is read."""


class _Paths:
    """Files and the folders above them, which can be looked up by the end of a path."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_name: dict[str, set[str]] = {}
        for file in files:
            for part in re.finditer("[^/]+/?", file):
                self._by_name.setdefault(part[0].rstrip("/"), set()).add(file[: part.end()])

    def __contains__(self, path: str) -> bool:
        return not self._by_name.get(os.path.basename(path), set()).isdisjoint((path, f"{path}/"))

    def ending(self, name: str) -> set[str]:
        """The paths that end with `name`. Those of folders end with a slash."""
        path = os.path.normpath(name)
        found = self._by_name.get(os.path.basename(path), ())
        return {each for each in found if f"/{each}".rstrip("/").endswith(f"/{path}")}


class Repository:
    """Each part is read when it is first needed. A `page` gives the `name`, and is relative to the root."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._is_git = is_git_top(root)

    def has(self, name: str, page: Path) -> bool:
        """Whether the path is beside the page or at the root, or may be."""
        return any(
            os.path.lexists(self.root / place) or place.startswith(self._elsewhere) or place in self._present
            for place in _places(name, page)
        )

    def has_ending(self, name: str) -> bool:
        """Whether some path ends with `name`, which is how people often name a file."""
        return bool(self._present.ending(name))

    def had_exactly(self, name: str, page: Path) -> bool:
        """Whether git has known the path beside the page or at the root."""
        return any(place in self._past for place in _places(name, page))

    def had_when_written(self, name: str, page: Path, line: int) -> bool | None:
        """Whether the commit that last changed a line of the page had such a path. None if no commit has the line."""
        file = str((self.root / page).resolve())
        blame = git.run(self.root, "blame", "--porcelain", "-w", "-M", f"-L{line},{line}", "--", file)
        commit = blame.stdout.partition(" ")[0]
        if not commit.strip("0"):
            return None
        then = _Paths(self._listed("ls-tree", "-r", "--name-only", commit))
        beside = any(place in then for place in _places(name, page))
        return beside or (not self.has_ending(name) and bool(then.ending(name)))

    def had(self, name: str, page: Path) -> bool:
        """Whether git has known such a path: in the index, at HEAD or in HEAD's history."""
        found = {path.rstrip("/") for path in self._past.ending(name) if not NOT_IN_USE.search(path)}
        if "/" in name.strip("/") or _SOURCE.search(name):
            return bool(found) or self.had_exactly(name, page)
        # One word fits too much: `feature/` a folder anywhere, and `app.db` a file that was committed by mistake.
        folder = Path() if str(page).startswith(".") else page.parent
        if str(folder / name) in found:
            return True
        below = any(Path(path).is_relative_to(folder) for path in found)
        return below and not name.endswith("/") and not self._named_by_code(name)

    def had_before_shallow_cut(self, name: str, page: Path) -> bool:
        """Guess for a shallow clone: just one file has that name, or the path's folder holds such files.

        Hidden folders are left out, since tools put files of their own there.
        """
        path = Path(os.path.normpath(name))
        if not (path.parent.name and self._is_shallow) or re.search(r"(^|/)\.\w", name):
            return False
        if path.suffix and len(self._present.ending(path.name)) == 1:
            return True
        folders = _places(str(path.parent), page)
        return any(os.path.dirname(file) in folders and Path(file).suffix == path.suffix for file in self.tracked)

    def _named_by_code(self, name: str) -> bool:
        return git.run(self.root, "grep", "-qwIF", "-e", name, "--", ":!*.md", ":!*.mdx").returncode != 1

    def ignores(self, name: str, page: Path) -> bool:
        """Whether git ignores the path, as it does what a build makes."""
        places = {*_places(name, page), *(self._past.ending(name))}
        # Not a bare final slash, which git matches with a blank line of a .gitignore that has CRLF line ends.
        ends = ("", "/file") if name.endswith("/") or not Path(name).suffix else ("",)
        paths = [f"./{place.rstrip('/')}{end}" for place in sorted(places)[:100] for end in ends]
        return self._is_git and git.run(self.root, "check-ignore", "--no-index", "--", *paths).returncode != 1

    @cached_property
    def _is_shallow(self) -> bool:
        return self._is_git and git.git(self.root, "rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def tracked(self) -> list[str]:
        return self._listed("ls-files")

    @cached_property
    def _files(self) -> set[str]:
        """The files of the checkout, with new ones and those that a sparse checkout leaves out."""
        new = self._listed("ls-files", "--others", "--exclude-standard")
        return {*self.tracked, *new} - set(self._listed("ls-files", "--deleted"))

    @cached_property
    def _present(self) -> _Paths:
        return _Paths(self._files)

    @cached_property
    def _past(self) -> _Paths:
        if not (self._is_git and git.commit_of(self.root, "HEAD")):
            return _Paths(self.tracked)
        options = ("--format=", "--name-only", "--no-renames", "--root", "--no-show-signature")
        changed = self._listed("log", f"--max-count={_COMMITS}", *options, "HEAD", "--")
        return _Paths({*self.tracked, *self._listed("ls-tree", "-r", "--name-only", "HEAD"), *changed})

    @cached_property
    def _elsewhere(self) -> tuple[str, ...]:
        """The folders whose files cannot be known from here."""
        entries = git.index_entries(self.root) if self._is_git else {}
        submodules = (path for path, entry in entries.items() if entry.mode == "160000")
        return ("../", ".git/", ".ace-local/", *(f"{path}/" for path in submodules))

    def _listed(self, command: str, *args: str) -> list[str]:
        return git.listed(self.root, command, *args) if self._is_git else []

    @cached_property
    def scripts(self) -> set[str]:
        """The script names of every package.json, since a page may say to go to a package's folder first."""
        names: set[str] = set()
        for text in self._texts(r"package\.json"):
            with suppress(ValueError, TypeError, KeyError):
                names.update(json.loads(text)["scripts"])
        return names

    @cached_property
    def make_targets(self) -> set[str]:
        """The targets of every Makefile; none if one makes up names as it runs, or takes them from elsewhere."""
        text = "\n".join(self._texts(r"(gnu)?makefile(\..*)?|.*\.(mk|make)"))
        made_up = re.search(r"^(\.PHONY:.*\$|[\w-]*%\s*:|\.DEFAULT\s*:|include .*\$|\$\((eval|foreach) )", text, re.M)
        return set() if made_up else _rule_names(text)

    @cached_property
    def just_recipes(self) -> set[str]:
        text = "\n".join(self._texts(r"\.?justfile|.*\.just"))
        return _rule_names(text).union(re.findall(r"^(?:alias|mod\??) (\S+)", text, re.M))

    def _texts(self, pattern: str) -> Iterator[str]:
        for file in {*self._files, *os.listdir(self.root)}:
            if re.fullmatch(pattern, os.path.basename(file), re.IGNORECASE):
                with suppress(OverseerError, OSError):
                    yield read_text(self.root / file, MIB)


def _places(name: str, page: Path) -> set[str]:
    """Where a name may point: beside its page, or at the root."""
    beside = os.path.normpath(page.parent / name)
    return {beside} if name.startswith("../") else {beside, os.path.normpath(name)}


def _rule_names(text: str) -> set[str]:
    return {name.lstrip("@") for head in re.findall(r"^([^\s#][^\n:]*):(?!=)", text, re.M) for name in head.split()}
