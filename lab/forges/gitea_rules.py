"""Gitea's branch protection, as far as any reader may see it. The rest shows when Gitea refuses a merge."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import AliasPath, Field

from lab.forges.checks import required_state, with_required
from lab.forges.model import METHODS, NEEDS_MAINTAINER, Check, MergeMethod, MergeState, Repository
from lab.forges.replies import Shape
from lab.text import count


class Branch(Shape):
    required_approvals: int = 0
    enable_status_check: bool = False
    status_check_contexts: tuple[str, ...] | None = None
    user_can_merge: bool = True

    @property
    def patterns(self) -> tuple[str, ...]:
        return tuple(self.status_check_contexts or ()) if self.enable_status_check else ()

    def applied_to(self, runs: Sequence[Check]) -> list[Check]:
        """Mark the checks that this rule requires. A rule that names no check requires them all."""
        if self.enable_status_check and not self.patterns:
            return [replace(run, required=True) for run in runs]
        return with_required(runs, self.patterns, globs=True)


class Settings(Shape):
    full_name: str
    default_branch: str
    archived: bool = False
    parent: str = Field("", validation_alias=AliasPath("parent", "full_name"))
    can_push: bool = Field(False, validation_alias=AliasPath("permissions", "push"))
    default_merge_style: str = "merge"
    allow_merge_commits: bool = True
    allow_squash_merge: bool = True
    allow_rebase: bool = True

    @property
    def methods(self) -> tuple[MergeMethod, ...]:
        allowed = {"merge": self.allow_merge_commits, "squash": self.allow_squash_merge, "rebase": self.allow_rebase}
        return tuple(sorted((name for name in METHODS if allowed[name]), key=lambda n: n != self.default_merge_style))

    def repository(self, branch: Branch) -> Repository:
        rules = [f"check {name}" for name in branch.patterns] or ["all checks"] * branch.enable_status_check
        rules += [count(branch.required_approvals, "approving review")] * bool(branch.required_approvals)
        return Repository(
            name=self.full_name.lower(),
            can_push=self.can_push,
            can_merge=self.can_push and branch.user_can_merge,
            methods=self.methods,
            rules=tuple(rules),
            parent=self.parent.lower(),
            archived=self.archived,
        )


def merge_state(settings: Settings, branch: Branch, runs: Sequence[Check], approvals: int) -> MergeState:
    if settings.archived:
        return MergeState("hold", "the repository is archived")
    if by_checks := required_state(runs):
        return by_checks
    if approvals < branch.required_approvals:
        return MergeState("person", f"it has {approvals} of {count(branch.required_approvals, 'required approval')}")
    if not (settings.can_push and branch.user_can_merge):
        return NEEDS_MAINTAINER
    return MergeState()
