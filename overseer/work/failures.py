"""Recording that one of Overseer's own steps failed, so that it is tried again, and in the end becomes a need."""

import time

from lab.errors import OverseerError, describe
from lab.forges.model import ForgeError
from lab.lifecycle.scene import Scene
from lab.settings import Settings
from lab.system.files import Busy
from lab.system.git import GitError
from lab.work.handovers import load_handover
from lab.work.notes import Failure, change_notes, load_notes


def is_outage(error: BaseException) -> bool:
    """Whether a server did not answer. Git does not say why a fetch or a push failed, so its failures count too."""
    if isinstance(error, ForgeError):
        return error.kind in ("rate_limit", "timeout", "unreachable")
    return isinstance(error, GitError | Busy | OSError)


def note_failure(settings: Settings, task_id: str, step: str, subject: str, error: OverseerError | OSError) -> None:
    """The caller holds the task's work."""
    root, digest = settings.root, Scene(settings).digest
    last, handover = load_notes(root, task_id).failure, load_handover(root, task_id)
    same = last and (last.step, last.subject, last.settings) == (step, subject, digest)
    count = last.count + 1 if last and same and not (handover and last.at < handover.renewed_at) else 1
    failure = Failure(step, subject, describe(error), count, time.time(), digest, is_outage(error))
    change_notes(root, task_id, failure=failure)
