"""The first prompt of an overseer. It is short, because the guide holds the instructions."""

import json

from overseer.starting.targets import Target

RECONCILE = "Run `overseer start --reconcile` now, to start the projects' overseers."


def first_prompt(target: Target, resumed: bool = False, new_guide: bool = False) -> str:
    where = json.dumps(str(target.root), ensure_ascii=False)
    lines = [f"You are the overseer of the {target.scope} at {where}. Your standing instructions are your guide."]
    if resumed:
        lines.append("You were restarted and this conversation was resumed. What you remember may be out of date.")
    if new_guide:
        lines.append("Your guide has changed. Read it with `overseer guide --mine`: it replaces the earlier one.")
    if target.foreground:
        lines.append(RECONCILE)
    lines.append(
        "Take your first turn: read the state with `overseer observe --brief`, sum it up for the Captain, "
        "and end the turn. Start no work that nobody has asked for."
    )
    return "\n".join(lines)
