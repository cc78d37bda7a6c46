"""`guarded_path`: a change to what steers agents, runs with the Captain's rights, or is marked as critical."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lab.formats.patterns import matching
from lab.inspection.checks import differs, reach_of
from lab.repository.diffs import Changed
from lab.sandbox import git_config
from lab.settings.sections import Config
from lab.work.flags import Flag

_INSTRUCTIONS, _HOOKS = "what agents are told", "what git or your shell runs"
_GUARDED = {
    "Overseer's settings": ".ace .ace-local",
    _INSTRUCTIONS: ".ace-handbook agents.md agents.*.md claude.md claude.*.md gemini.md .agents .claude "
    ".codex .cursor .cursorrules .gemini .mcp.json .opencode opencode.json opencode.jsonc .pi",
    "CI's own files": ".github .gitea .forgejo .gitlab .gitlab-ci.y*ml .ci .circleci .buildkite .woodpecker* "
    ".drone.y*ml .travis.yml azure-pipelines.y*ml bitbucket-pipelines.yml jenkinsfile",
    _HOOKS: ".pre-commit-config.yaml .husky .githooks .git-hooks lefthook*.y*ml .lefthook* .gitattributes "
    ".gitmodules .lfsconfig .envrc",
}


def touched(
    root: Path, config: Config, changes: Mapping[str, Changed], trackers: Sequence[str], task_file: str
) -> Iterator[Flag]:
    if not changes:
        return
    guarded = {kind: names.split() for kind, names in _GUARDED.items()}
    guarded[_INSTRUCTIONS] += [f"/{posixpath.normpath(config.start.instructions or '.git')}"]
    guarded["other tasks"] = [f"/{folder}" for folder in trackers]
    if hooks := git_config.value_of(git_config.read(root), "core.hookspath"):
        guarded[_HOOKS].append("/" + os.path.relpath(root / hooks, root))
    for path in changes:
        kind = next(
            (kind for kind, names in guarded.items() if matching(path.casefold(), [*map(str.casefold, names)])), ""
        )
        if kind and path != task_file:
            yield Flag("guarded_path", path, f"it touches {kind}: {path}")
        if pattern := matching(path, config.work.critical_paths, guard=True):
            yield Flag("guarded_path", path, f"{path} matches the critical path {pattern}")


def run_outside(root: Path, config: Config, start: str, changes: Mapping[str, Changed]) -> Iterator[Flag]:
    """Flag the files of the commands that run with no sandbox."""
    commands = [
        *(step.command for step in config.ship.steps),
        *(command for role in config.roles.values() for command in (role.token_command, role.revoke_command)),
        *(command for each in config.harnesses.values() for command in (each.command, each.acp)),
        config.notify.command,
    ]
    files = reach_of(root, start, filter(None, commands)).files if changes else {}
    for path in sorted(files.keys() & changes.keys()):
        if differs(root, changes[path], files[path]):
            yield Flag("guarded_path", path, f"it changes a command that runs as you: {path}")
