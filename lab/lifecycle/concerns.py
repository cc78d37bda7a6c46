"""What makes a change the Captain's to approve, although `ship.approval` is `auto`."""

import posixpath
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from lab.cases import Case
from lab.lifecycle.view import View
from lab.settings.sections import Config
from lab.text import one_line
from lab.work.approvals import approval_cases, decision
from lab.work.findings import overruled_by, refuted

# Each is a file or folder name in lower case, and counts at any depth.
_GUARDED = {
    "Overseer's settings": ".ace .ace-local",
    "what agents are told": ".ace-handbook agents.md agents.*.md claude.md claude.*.md gemini.md .agents .claude "
    ".codex .cursor .cursorrules .gemini .mcp.json .opencode opencode.json opencode.jsonc .pi",
    "CI's own files": ".github .gitea .forgejo .gitlab .gitlab-ci.y*ml .ci .circleci .buildkite .woodpecker* "
    ".drone.y*ml .travis.yml azure-pipelines.y*ml bitbucket-pipelines.yml jenkinsfile .pre-commit-config.yaml",
}


def critical_match(files: Sequence[str], patterns: Sequence[str]) -> str:
    """Which file is on which of `work.critical_paths`; empty if none is."""
    for file in files:
        path = posixpath.normpath(file).lstrip("/")
        for pattern in patterns:
            # A folder covers all that is in it, whether the task or the pattern names it.
            forms = {pattern, pattern.removeprefix("**/"), f"{pattern.rstrip('/')}/*"}
            if any(fnmatchcase(name, form) for name in (path, f"{path}/") for form in forms):
                return f"{file} matches the critical path {pattern}"
    return ""


def assumptions(cases: Sequence[Case]) -> list[Case]:
    """The questions whose default was taken because nobody answered in time."""
    return [case for case in cases if case.assumption]


def concerns(view: View, config: Config) -> Iterator[str]:
    assert view.work and view.heads
    if not config.work.verify:
        yield "work.verify is empty"
    if not view.facts:
        yield "its task cannot be read"
    elif view.facts.critical:
        yield f"it is critical: {view.facts.critical}"
    if any(decision(case) in ("no", "unclear") for case in approval_cases(view.work, view.cases)):
        yield "you declined it before"
    if refuted(view.notes.findings) or any(overruled_by(view.work, review) for review in view.work.verdicts):
        yield "a blocking finding was refuted, and not mended"
    if view.notes.is_ungated:
        yield "its commits reached a base without the gate"
    if assumptions(view.cases):
        yield "it rests on an assumption"
    if any(case.asked_by and case.type != "report" and case.open and not case.answer for case in view.cases):
        yield "a question about it has no answer"
    if view.heads.error:
        yield "its diff cannot be read"
    if match := critical_match(view.heads.touched, config.work.critical_paths):
        yield f"in its diff, {one_line(match, 300)}"
    guarded = {kind: path for path in reversed(view.heads.touched) if (kind := _guarded(path, view, config))}
    for kind, path in guarded.items():
        yield f"it touches {kind}: {one_line(path, 200)}"


def _guarded(path: str, view: View, config: Config) -> str:
    parts = path.lower().split("/")
    for kind, names in _GUARDED.items():
        if any(fnmatchcase(part, name) for name in names.split() for part in parts):
            return kind
    if config.start.instructions and posixpath.normpath(config.start.instructions) == path:
        return "what agents are told"
    in_tracker = any(path.startswith(f"{folder}/") for folder in view.protected)
    return "other tasks" if in_tracker and not (view.facts and path == view.facts.path) else ""
