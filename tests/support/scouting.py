"""Scripts for a scout and its screener, and a scan that has come as far as its conclusion without either."""

import json
import shlex
import time

from lab.settings import load_settings
from lab.work import Assignment, Work, save_work
from lab.work.errands import Errand, save_errand
from overseer.work.errands.kinds import Context
from tests.support.autopilot import script

EVIDENCE = {"at": "README.md:1", "quote": "A project"}


def proposal(title="Say what it does", **changes):
    fields = {"problem": "Nobody can tell.", "scope": "The README.", "acceptance": ["It names a user."]}
    return {"title": title, **fields, "evidence": [EVIDENCE], **changes}


def screening(*verdicts, whole=True):
    rulings = [{"proposal": number, "verdict": each, "reason": "Compared."} for number, each in enumerate(verdicts, 1)]
    return {"read_whole_history": whole, "verdicts": rulings}


def reporting(data):
    """The shell with which a coworker reports `data`."""
    return f"printf %s {shlex.quote(json.dumps(data))} | overseer report --result success --summary Done. --file -"


def scripts(world, proposals, verdicts, task="scout-1"):
    script(world, f"scout-{task}-1", reporting({"proposals": proposals}))
    keep = 'cp OVERSEER-HISTORY.md "$TEST_WORLD/history"'
    script(world, f"screener-{task}-1", f"{keep}; {reporting(screening(*verdicts))}")


def screened(world, root, proposals, verdicts, whole=True):
    roles, commits = ("scout", "screener"), {"": world.git(root, "rev-parse", "HEAD")}
    results = {"scout": {"proposals": proposals}, "screener": screening(*verdicts, whole=whole)}
    errand = Errand("scout-1", "scout", "Scout", "", roles, at=time.time(), commits=commits, results=results)
    assignments = tuple(Assignment(role, role, 1, role, "succeeded") for role in roles)
    work = Work("scout-1", "Scout", True, world.folder / "scan", None, None, None, roles, assignments)
    return Context(load_settings(root), save_errand(root, errand), save_work(root, work))
