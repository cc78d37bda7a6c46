"""The merges and squashes that Overseer makes, or has a forge make, and their messages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lab import runs
from lab.settings import Settings
from lab.system import git
from lab.text import one_line
from lab.work import Work, all_work
from lab.work.secrets import masked

TASK_TRAILER = "Overseer-Task"
# Each is the address that its maker's own program signs commits with. Other harnesses have none.
_CO_AUTHORS = {"claude": "Claude <noreply@anthropic.com>", "codex": "Codex <noreply@openai.com>"}


def make_commit(
    root: Path, tree: str, parents: Sequence[str], message: str, env: Mapping[str, str] | None = None
) -> str:
    # Unlike `git merge`, commit-tree does not read this setting.
    signed = git.setting(root, "config", "--type=bool", "commit.gpgsign").stdout.strip() == "true"
    options = [*["-S"] * signed, *(word for parent in parents for word in ("-p", parent))]
    return git.output(root, git.run(root, "commit-tree", *options, "-m", message, tree, timeout=120, more_env=env))


def commit_message(settings: Settings, work: Work, head: str, base: str, squash: bool) -> str:
    """Write the message of a merge or a squash.

    A squash takes over the trailers of the commits that it replaces. In a merge, those commits keep their own.
    """
    title, commits = f"{one_line(work.title, 200)} ({work.task})", f"{base}..{head}"
    listing = ("log", "--reverse", "--no-show-signature", "--format=%(trailers:only,unfold)", commits, "--")
    trailers = git.git(settings.root, *listing).split("\n") if squash else []
    trailers.append(f"{TASK_TRAILER}: {work.task}")
    if settings.config.ship.co_authors:
        kept = set(git.git(settings.root, "rev-list", commits, "--").split())
        harnesses = _harnesses(settings, work, head, kept)
        trailers += [f"Co-authored-by: {_CO_AUTHORS[name]}" for name in harnesses if name in _CO_AUTHORS]
    once: dict[str, str] = {}
    for trailer in filter(None, map(one_line, trailers)):
        once.setdefault(_identity(trailer), trailer)
    return masked(settings, f"{title if squash else f'Merge {title}'}\n\n" + "\n".join(once.values()))


def update_message(work: Work) -> str:
    return f"Merge {work.base} into {work.branch}\n\n{TASK_TRAILER}: {work.task}"


def _identity(trailer: str) -> str:
    """Two trailers of one kind that name the same address are the same, however the name is written."""
    return re.sub(r"^([^:]*):[^<]*<([^>]*@[^>]*)>$", r"\1 \2", trailer).casefold()


def _harnesses(settings: Settings, work: Work, head: str, kept: set[str]) -> Iterator[str]:
    """The harness of each coworker that made one of the commits `kept`, also in tasks that landed on this branch."""
    root, launched = settings.root, [each for each in work.assignments if each.start_head]
    for each, later in zip(launched, [*(each.start_head for each in launched[1:]), head], strict=False):
        made = git.run(root, "rev-list", "--no-merges", f"{each.start_head}..{each.head or later}", "--").stdout.split()
        run, profile = runs.latest(root, each.id), settings.config.profiles.get(each.profile or "")
        if kept.intersection(made):
            yield run.harness if run else profile.harness if profile else ""
    for other in all_work(root):
        merge = other.shipment.merged
        if merge and other.base == work.branch and merge.commit in kept:
            own = git.run(root, "rev-list", f"{other.base_commit}..{merge.head}", "--").stdout.split()
            yield from _harnesses(settings, other, merge.head, set(own))
