"""What follows from trouble that is not the work's fault, and so spends no attempt. Nothing here reads or writes."""

from dataclasses import replace

from lab.lifecycle import steps
from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait
from lab.lifecycle.view import FailedLaunch, RedBase, View


def cannot_verify(view: View, phase: Phase, again: steps.Step) -> Decision:
    """Decide for a `verify` whose program could not start, or was killed."""
    job = next(each for each in (view.verify, view.trial) if each and each.is_inconclusive)
    if view.handover and view.handover.renewed_at > (job.ended_at or 0):
        return Do(phase, "`verify` can be tried again.", again)
    step = steps.Run() if view.handover else again
    what = "was killed, as when memory runs out" if job.killed else "cannot run"
    return Ask(phase, f"`verify` {what}: {job.trouble}", "captain", step, "work_failed", job.ended_at)


def on_red_base(view: View, base: RedBase, phase: Phase, verify: steps.RunsJob) -> Decision:
    if base.has_moved:
        return Do(phase, f"{base.name} was red, and has moved since.", verify)
    if base.is_behind and view.handover:
        return Do(phase, f"Its plan's branch is red, and {base.name} has newer commits.", steps.CatchUp())
    if view.handover and view.handover.renewed_at > base.at:
        return Do(phase, f"`verify` can be tried again, on {base.name} too.", replace(verify, again=True))
    if base.mender:
        return Wait(phase, f"{base.name} is red, and {base.mender} is to mend that.", "dependency")
    reason = f"`verify` fails on {base.name} itself, at {base.commit[:12]}, so no task is blamed for being red. "
    reason += f"Its log is {base.log}. Have a task mend it or, if the cause lies outside git, `overseer run` any again."
    return Ask(phase, reason, "captain", steps.MendBase(base.name, base.log), "base_red", base.at, awaited=base.name)


def on_failed_launch(failed: FailedLaunch, phase: Phase) -> Ask:
    reason = f"The profile {failed.profile} is held, since {failed.harness} does not start: {failed.how}"
    return Ask(phase, reason, "captain", steps.Run(), "launch_failed", failed.at, awaited=failed.profile)


def minding_memory(view: View, decision: Decision) -> Decision:
    """Put off a step that would start a job. A launch has its own holds."""
    starts_job = isinstance(decision.step, steps.RunsJob | steps.RunStep)
    if view.short_of_memory and isinstance(decision, Do) and starts_job and not isinstance(decision.step, steps.Launch):
        return Wait(decision.phase, f"It waits, since {view.short_of_memory}.", "slot", decision.step, until=0)
    return decision
