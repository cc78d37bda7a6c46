"""Choose whether a new run resumes an earlier conversation."""

from dataclasses import dataclass

from lab import runs
from lab.agents.launch import Order
from lab.runs.state import read_state
from overseer.starting.prompts import first_prompt
from overseer.starting.targets import Target

NOT_RESUMED = "Its earlier conversation could not be resumed, so it started afresh."


@dataclass(frozen=True)
class Beginning:
    order: Order
    note: str = ""


def begin(target: Target, fresh: bool) -> Beginning:
    """Build the launch order. It resumes the last conversation, unless the last attempt to resume it crashed."""
    afresh = target.order(first_prompt(target), None)
    last = next((run for run in runs.history(target.root) if run.began), None)
    # A rebuilt record names no harness. If it was another one, the resume fails and the agent starts afresh.
    if fresh or not last or last.harness not in ("", target.agent.profile.harness) or not target.agent.harness.resumes:
        return Beginning(afresh)
    state = read_state(last)
    took_a_message = any(message.accepted for message in state.messages.values())
    if last.resume and not took_a_message and not last.stopped:
        return Beginning(afresh, NOT_RESUMED)
    session = (state.session if took_a_message else None) or last.resume
    if not session:
        return Beginning(afresh)
    prompt = first_prompt(target, resumed=True, new_guide=last.guide_digest != target.guide.digest)
    return Beginning(target.order(prompt, session))
