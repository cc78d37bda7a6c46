"""`plan:` rows, for the plans whose home this root is."""

import math
import time

from lab.errors import OverseerError, describe
from lab.lifecycle.decisions import Do, Over
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import all_members, decide_plan
from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan, plan_ids, recently_ended
from lab.text import one_line
from observe.reading import Fault, Reading, Watch
from observe.rows import Row, make_row

_ENDED_LISTED = 20


def look(scene: Scene, source: str) -> tuple[Reading, list[Watch]]:
    root, now = scene.root, time.time()
    rows, watches, fault = list[Row](), list[Watch](), None
    due, holds_until, open_ids = False, math.inf, plan_ids(root, "open")
    for name in dict.fromkeys([*open_ids, *recently_ended(root, _ENDED_LISTED)]):
        try:
            plan = load_plan(root, name)
            if not plan:
                continue
            view = look_at_plan(scene, plan)
            watches += [] if plan.ended_at else [Watch(folder, recursive=False) for folder in view.folders]
        except (OverseerError, OSError) as error:
            fault = Fault("io", describe(error))
            continue
        decision = decide_plan(view, now)
        due |= isinstance(decision, Do)
        # Its file may lie anywhere, such as in a home folder that is too busy to watch.
        polled = (
            now + scene.settings.config.eyes.interval if plan.text and not (plan.draft or plan.ended_at) else math.inf
        )
        holds_until = min(holds_until, polled, decision.until)
        tasks = [{"task": each.name, "state": each.state} for each in all_members(view)]
        title = view.draft.title if view.draft else one_line(plan.goal, 200)
        facts = {"id": plan.id, "title": title, "status": decision.phase, "tasks": tasks}
        over = isinstance(decision, Over)
        # An overseer hears of a plan that it commissioned once, when that has ended.
        meaning, routine = [decision.phase, over], not (over and plan.by == "overseer")
        summary = f"{decision.phase.replace('_', ' ')}: {title}"
        rows.append(
            make_row(f"plan:{plan.id}", source, summary, facts, meaning=meaning, open=not over, routine=routine)
        )
    keeps_eyes = bool(open_ids) and not scene.halted_at
    advance_at = 0 if due and not scene.settings.stand_in else math.inf
    return Reading(rows, fault, holds_until=holds_until, advance_at=advance_at, keeps_eyes=keeps_eyes), watches
