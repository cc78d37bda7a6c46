"""What the forge's rules and checks call for, given what Overseer itself has done. Nothing here reads or writes."""

from lab.forges.checks import listed, names
from lab.forges.model import BY_A_PERSON, Details, ForgeError, MergeMethod, MergeState
from lab.lifecycle.view import View
from lab.settings.sections import Config
from lab.text import one_line
from lab.work.notes import digest_of
from lab.work.shipment import Condition


def lineage(view: View) -> list[str]:
    """The head and, if Overseer made that by merging the base in or by a rebase, the commits that it made it from.

    Such an update keeps the review and the approval of the last of them.
    """
    assert view.work and view.heads
    reported, commits = {each.head for each in view.work.assignments}, [view.heads.head]
    while commits[-1] not in reported and commits[-1] in view.notes.updates:
        commits.append(view.notes.updates[commits[-1]])
    return commits


def method(view: View, seen: Details, config: Config) -> MergeMethod | None:
    """Choose the merge method: `ship.method` if the forge allows it, or any allowed one if that is not set."""
    allowed = [each for each in seen.methods if each == "squash" or not _must_squash(view, seen)]
    if config.ship.method in allowed:
        return config.ship.method
    return None if "method" in config.ship.model_fields_set else next(iter(allowed), None)


def _must_squash(view: View, seen: Details) -> bool:
    return bool(seen.linear and view.heads and view.heads.has_merges)


def inherited(view: View, seen: Details) -> list[str]:
    """The failed checks that are the base's fault: they fail there too, or did before it moved on."""
    answer = view.notes.forge
    earlier = answer.was_red_on_base if answer and view.heads and view.heads.lacks_base else ()
    return sorted({*seen.red_on_base, *earlier} & set(seen.failed_checks))


def is_own_failure(view: View, seen: Details) -> bool:
    """Whether CI is red in a way that a worker can mend."""
    return seen.checks == "failure" and not (seen.failed_checks and inherited(view, seen) == list(seen.failed_checks))


def checks(view: View, seen: Details, config: Config) -> Condition:
    assert view.heads
    head, ship = view.heads.head, config.ship
    required = ship.require_checks or (ship.approval == "auto" and seen.checks != "none")
    if isinstance(seen.checks, ForgeError):
        return Condition("checks", "unknown", str(seen.checks), required)
    result = seen.checks if seen.pull.head == head else "none"
    required |= view.handover is not None and (result == "pending" or is_own_failure(view, seen))
    running, cancelled, shared = names(seen.runs, "pending"), names(seen.runs, "cancelled"), inherited(view, seen)
    evidence = {
        "success": f"the forge's checks passed on {head}",
        "none": f"the forge has no checks for {head}",
        "pending": f"the forge's checks are running on {head}",
        "failure": f"the forge's checks failed on {head}: {listed(seen.failed_checks) or 'unnamed'}",
    }[result]
    if result == "pending" and cancelled and not running:
        evidence = f"a check was cancelled on {head}, and has not been run again: {listed(cancelled)}"
    if result == "failure" and shared:
        evidence += f"; {one_line(seen.base, 100)} is red in {listed(shared)} too"
    return Condition("checks", "met" if result == "success" else "missing", evidence, required)


def merge_state(view: View, seen: Details, config: Config) -> MergeState:
    assert view.heads
    state = _after_the_queue(view, seen) or seen.state
    base_is_red = seen.checks == "failure" and not is_own_failure(view, seen)
    if state.action == "queued":
        return state
    if base_is_red and (state.action == "rework" or checks(view, seen, config).blocks):
        if set(seen.failed_checks) - set(seen.red_on_base):
            return MergeState("update", f"{seen.base} has moved on since its checks failed")
        if state is seen.state and state.action == "rework":
            return MergeState("hold", f"{state.why}, as it does on {seen.base}")
    if state.action in ("merge", "enqueue"):
        state = _refused(view, seen) or state
    if state.action == "merge" and seen.must_be_current and view.heads.lacks_base:
        return MergeState("update", f"it must be up to date with {seen.base}")
    if state.action == "update" and not view.heads.lacks_base:
        return MergeState("wait", f"{state.why}, which the forge does not see yet", brief=True)
    if state.action in ("merge", "enqueue", "update") and _must_squash(view, seen) and not method(view, seen, config):
        remedy = "Set ship.method to squash, or rebase it" if "squash" in seen.methods else "Rebase it"
        return MergeState("hold", f"its branch holds a merge commit, and {seen.base} keeps a linear history. {remedy}")
    if state.action == "merge" and not method(view, seen, config):
        allowed = " or ".join(seen.methods) or "no method that Overseer has"
        return MergeState("hold", f"ship.method is {config.ship.method}, but the forge allows only {allowed}")
    return state


def condition(view: View, seen: Details, config: Config) -> Condition:
    assert view.heads
    if seen.pull.state != "open" or seen.pull.head != view.heads.head:
        return Condition("rules", "unknown", f"they apply to an open pull request at {view.heads.head}", required=False)
    state = merge_state(view, seen, config)
    if state.action in ("merge", "enqueue"):
        return Condition("rules", "met", state.why or f"no rule of {one_line(seen.base, 100)} stands in the way")
    # A conflict has a condition of its own.
    return Condition("rules", "missing", one_line(state.why, 600), required=seen.mergeability != "conflict")


def thrown_out(view: View, seen: Details) -> MergeState | None:
    """Why the forge's merge queue gave this head back, if that is for a worker to mend."""
    state = _after_the_queue(view, seen)
    return state if state and state.action == "rework" else None


def _after_the_queue(view: View, seen: Details) -> MergeState | None:
    entry, reason = view.notes.enqueued, seen.dequeued
    if not entry or entry.head != seen.pull.head or seen.state.action == "queued":
        return None
    if reason.lower() == "merged":
        return MergeState("wait", "the merge queue is merging it", brief=True)
    if view.handover and view.handover.renewed_at >= entry.at:
        return None
    if reason.upper() != BY_A_PERSON:
        return MergeState("rework", f"the merge queue threw it out: {one_line(reason, 300) or 'no reason is given'}")
    return MergeState("hold", "someone took it out of the merge queue") if view.handover else None


def _refused(view: View, seen: Details) -> MergeState | None:
    """The last refusal of a merge, for as long as nothing has changed and nobody has asked for another try."""
    refusal = view.notes.refusal
    if not refusal or refusal.digest != digest_of(seen) or (view.handover and refusal.at < view.handover.renewed_at):
        return None
    return refusal.state
