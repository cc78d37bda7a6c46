"""Reading whose turn it is in the merge queue. Whoever landed out of turn would waste the other's run of `verify`."""

from lab.jobs import Job
from lab.lifecycle.assignments import check_job
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import Heads, Turn
from lab.work import Work
from lab.work.notes import Trial, load_notes

_ON_A_FORGE_SECONDS = 120
"""The longest that a pull request keeps its turn after it has passed. A forge may put a merge off for hours."""


def job_of(scene: Scene, work: Work, trial: Trial) -> Job | None:
    owner = scene.works.get(trial.tasks[-1].lower()) if trial.tasks else work
    return check_job(scene.root, owner, trial.check) if owner else None


def has_passed_in_batch(scene: Scene, work: Work, trial: Trial | None, heads: Heads) -> bool:
    if not (trial and len(trial.tasks) > 1 and (trial.head, trial.base) == (heads.head, heads.base)):
        return False
    job = job_of(scene, work, trial)
    return bool(job and job.status == "passed")


def turn_ahead(scene: Scene, work: Work, heads: Heads) -> Turn | None:
    """The run of `verify` on this very base that the task must wait for, or the merge that has passed it."""
    trials = [each for each in scene.trials if (each[0].base, each[1].base) == (work.base, heads.base)]
    if not trials:
        return None
    other, trial = max(trials, key=lambda each: each[1].at)
    job, tasks = job_of(scene, other, trial), trial.tasks or (other.task,)
    if job and job.status == "running":
        return Turn(tasks, job)
    if not (job and job.status == "passed" and job.ended_at) or work.task in tasks:
        return None
    notes = load_notes(scene.root, other.task)
    if other.shipment.pull and not (notes.failure or notes.refusal or notes.may_be_queued):
        return Turn(tasks, until=job.ended_at + _ON_A_FORGE_SECONDS)
    return None  # A local merge that has passed is landed first by whoever comes to the queue next.
