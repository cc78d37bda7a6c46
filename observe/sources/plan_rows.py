"""`plan:` rows, for the plans whose home this root is."""

import math
import time
from pathlib import Path

from lab.errors import OverseerError, describe
from lab.lifecycle.decisions import Do, Over
from lab.lifecycle.look_at_plan import look_at_plan
from lab.lifecycle.plans import all_members, decide_plan
from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan, recently_ended
from lab.text import one_line
from lab.work.handovers import open_plan_ids
from observe.reading import Fault, Reading, Watch
from observe.rows import Row, make_row

_ENDED_LISTED = 20
_FINAL = ("landed", "cancelled")
_ended_rows: dict[Path, dict[str, Row]] = {}
"""By root and id, the rows of ended plans, which no longer change and so are read once."""


def look(scene: Scene, source: str) -> tuple[Reading, list[Watch]]:
    root, now = scene.root, time.time()
    rows, watches, fault = list[Row](), list[Watch](), None
    due, holds_until, open_ids = False, math.inf, open_plan_ids(root)
    ended = [name for name in recently_ended(root, _ENDED_LISTED) if name not in open_ids]
    known = _ended_rows.get(root, {})
    _ended_rows[root] = kept = {name: known[name] for name in ended if name in known}
    for name in [*open_ids, *ended]:
        if name in kept:
            rows.append(kept[name])
            continue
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
        polled = now + scene.settings.config.eyes.interval if plan.text and not plan.ended_at else math.inf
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
        if plan.ended_at and all(each.state in _FINAL for each in all_members(view)):
            kept[name] = rows[-1]
    keeps_eyes = bool(open_ids) and not scene.halted_at
    advance_at = 0 if due and not scene.settings.stand_in else math.inf
    return Reading(rows, fault, holds_until=holds_until, advance_at=advance_at, keeps_eyes=keeps_eyes), watches
