"""GitHub's branch protection and rulesets, and what they call for.

GitHub lets an admin merge over classic protection without asking to, and its merge state may depend on who asks.
So each rule that can be read is judged here as well.
"""

from dataclasses import dataclass

from pydantic import AliasPath, Field

from lab.forges.model import METHODS, MergeMethod, Repository
from lab.forges.replies import Shape
from lab.text import count

REPOSITORY = """nameWithOwner isArchived viewerPermission viewerDefaultMergeMethod
  mergeCommitAllowed squashMergeAllowed rebaseMergeAllowed"""
_CLASSIC = """requiredApprovingReviewCount requiredStatusCheckContexts requiresConversationResolution
  requiresLinearHistory"""
REF = f"""refUpdateRule {{ {_CLASSIC} requiresSignatures }}
  branchProtectionRule {{
    {_CLASSIC} requiresStatusChecks requiresStrictStatusChecks lockBranch requiresSignatures: requiresCommitSignatures
  }}
  rules(first: 100) {{ nodes {{ type parameters {{
    ... on PullRequestParameters {{
      allowedMergeMethods requiredApprovingReviewCount requiresConversationResolution: requiredReviewThreadResolution
    }}
    ... on RequiredStatusChecksParameters {{
      requiredStatusChecks {{ context }} requiresStrictStatusChecks: strictRequiredStatusChecksPolicy
    }}
  }} }} }}"""

# Ruleset types that never stand in the way of a merge, or that `Rules` has a field for.
_UNDERSTOOD = {
    *("CREATION", "DELETION", "NON_FAST_FORWARD", "REQUIRED_LINEAR_HISTORY", "PULL_REQUEST", "LOCK_BRANCH"),
    *("REQUIRED_STATUS_CHECKS", "REQUIRED_REVIEW_THREAD_RESOLUTION", "COPILOT_CODE_REVIEW"),
}


class _StatusCheck(Shape):
    context: str


class _Demands(Shape):
    """A classic rule, or the parameters of a ruleset's rule under the same names."""

    requiredApprovingReviewCount: int | None = None
    requiredStatusCheckContexts: tuple[str | None, ...] | None = None
    requiredStatusChecks: tuple[_StatusCheck, ...] = ()
    requiresStatusChecks: bool = True
    requiresStrictStatusChecks: bool = False
    requiresConversationResolution: bool = False
    requiresLinearHistory: bool = False
    requiresSignatures: bool = False
    lockBranch: bool = False
    allowedMergeMethods: tuple[str, ...] | None = None

    @property
    def checks(self) -> list[str]:
        names = (*(self.requiredStatusCheckContexts or ()), *(each.context for each in self.requiredStatusChecks))
        return list(filter(None, names)) if self.requiresStatusChecks else []


class _Rule(Shape):
    type: str
    parameters: _Demands | None = None


class Ref(Shape):
    refUpdateRule: _Demands | None = None
    branchProtectionRule: _Demands | None = None
    rulesets: list[_Rule | None] | None = Field(default=None, validation_alias=AliasPath("rules", "nodes"))


class Settings(Shape):
    nameWithOwner: str
    isArchived: bool
    viewerPermission: str | None
    """None for an app's token."""
    viewerDefaultMergeMethod: str
    mergeCommitAllowed: bool
    squashMergeAllowed: bool
    rebaseMergeAllowed: bool

    @property
    def can_write(self) -> bool:
        return self.viewerPermission in ("ADMIN", "MAINTAIN", "WRITE", None)


@dataclass(frozen=True)
class Rules:
    checks: tuple[str, ...]
    approvals: int
    current: bool
    resolved: bool
    locked: bool
    methods: tuple[MergeMethod, ...]
    others: tuple[str, ...]
    """The names of rules that only GitHub can judge."""

    def described(self) -> tuple[str, ...]:
        return (
            *(f"check {name}" for name in self.checks),
            *[count(self.approvals, "approving review")] * bool(self.approvals),
            *["an up-to-date branch"] * self.current,
            *["resolved conversations"] * self.resolved,
            *["no change: it is locked"] * self.locked,
            *self.others,
        )


class Described(Settings):
    parent: str = Field("", validation_alias=AliasPath("parent", "nameWithOwner"))
    named: Ref | None = None
    usual: Ref | None = None

    def repository(self, named: bool) -> Repository:
        rules = rules_of(self.named if named else self.usual)
        return Repository(
            name=self.nameWithOwner.lower(),
            can_push=self.can_write,
            can_merge=self.can_write,
            methods=methods(self, rules),
            rules=rules.described(),
            parent=self.parent.lower(),
            archived=self.isArchived,
        )


def rules_of(ref: Ref | None) -> Rules:
    ref = ref or Ref()
    rulesets = list(filter(None, ref.rulesets or ()))
    types = {rule.type for rule in rulesets}
    found = list(filter(None, (ref.refUpdateRule, ref.branchProtectionRule, *(rule.parameters for rule in rulesets))))
    types |= {"REQUIRED_SIGNATURES" for each in found if each.requiresSignatures}
    choices = [each.allowedMergeMethods for each in found if each.allowedMergeMethods]
    allowed = [name for name in METHODS if all(name.upper() in choice for choice in choices)]
    linear = "REQUIRED_LINEAR_HISTORY" in types or any(each.requiresLinearHistory for each in found)
    return Rules(
        checks=tuple(sorted({name for each in found for name in each.checks})),
        approvals=max((each.requiredApprovingReviewCount or 0 for each in found), default=0),
        current=any(each.requiresStrictStatusChecks and each.checks for each in found),
        resolved="REQUIRED_REVIEW_THREAD_RESOLUTION" in types or any(e.requiresConversationResolution for e in found),
        locked="LOCK_BRANCH" in types or any(each.lockBranch for each in found),
        methods=tuple(name for name in allowed if not (linear and name == "merge")),
        others=tuple(sorted(name.lower().replace("_", " ") for name in types - _UNDERSTOOD)),
    )


def methods(settings: Settings, rules: Rules) -> tuple[MergeMethod, ...]:
    flags = (settings.mergeCommitAllowed, settings.squashMergeAllowed, settings.rebaseMergeAllowed)
    allowed = dict(zip(METHODS, flags, strict=True))
    usable = (name for name in rules.methods if allowed[name])
    return tuple(sorted(usable, key=lambda name: name.upper() != settings.viewerDefaultMergeMethod))
