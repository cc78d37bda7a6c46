"""A task's view with what only the eyes know: whether its pull request has changed, and what its overseer has done."""

from dataclasses import replace

from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.work import Work
from observe.routine import seen_of_pull


def view_of(scene: Scene, task_id: str, work: Work | None = None, holding: bool = False, private: bool = False) -> View:
    view = look(scene, task_id, work, holding=holding, private=private)
    answer = view.notes.forge
    if view.handover and view.work and view.heads and answer:
        return replace(view, forge_is_old=answer.revisions != seen_of_pull(scene.root, view.work))
    return view
