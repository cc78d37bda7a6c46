"""`opencode acp`, as a harness in the user's own settings."""

import json

from tests.support.real import opencode
from tests.support.real.gemini import guide
from tests.support.real.opencode import WIRE, configure, distrust, thinking, trust

__all__ = ["WIRE", "configure", "distrust", "guide", "thinking", "trust"]

PROFILE = opencode.PROFILE | {"harness": "opencode_acp"}
INTERRUPT = ["Escape"]


def set_up(world, tools, model):
    opencode.set_up(world, tools, model)
    configure(world, permission={"bash": "ask", "edit": "ask"})  # By default it asks the courier about neither.
    world.settings(world.home, {"harnesses": {"opencode_acp": {"acp": ["opencode", "acp"]}}})


def ask_permission(world, folder):
    return {"permissions": "ask"}


def set_price(world, per_million):
    provider = json.loads((world.home / ".config/opencode/opencode.json").read_text())["provider"]
    cost = dict.fromkeys(("input", "output", "cache_read"), per_million)
    provider["scripted"]["models"]["m1"] |= {"cost": cost, "limit": {"context": 200_000, "output": 1000}}
    configure(world, provider=provider)
