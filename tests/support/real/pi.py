import json

from tests.support.chat_wire import CHAT
from tests.support.model import KEY
from tests.support.real import has_network, link_programs
from tests.support.world import write

WIRE = CHAT
PROFILE = {"harness": "pi", "model": "scripted/m1", "thinking": "high"}
ACCEPT_DIALOG = ["Enter"]
INTERRUPT = ["Escape"]


def set_up(world, tools, model):
    link_programs(world, tools, "pi")
    provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions"}
    provider["models"] = [{"id": "m1", "reasoning": True}]
    write(world.home / ".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
    settings = {"defaultProvider": "scripted", "defaultModel": "m1", "retry": {"maxRetries": 1, "baseDelayMs": 50}}
    write(world.home / ".pi/agent/settings.json", json.dumps(settings))
    write(login_file(world), json.dumps({"scripted": {"type": "api_key", "key": KEY}})).chmod(0o600)
    if has_network():
        world.env["PI_OFFLINE"] = "1"


def login_file(world):
    return world.home / ".pi/agent/auth.json"


def trust(world, folder):
    """Pi asks only about a folder that has settings of its own."""


def distrust(world, folder):
    write(folder / ".pi/settings.json", "{}")
    return "Trust project folder?"


def ask_permission(world, folder):
    """Pi has no such dialog itself; people add one with an extension."""
    gate = """export default (pi) => pi.on("tool_call", async (_, ctx) =>
        (await ctx.ui.confirm("Allow this command?", "")) ? undefined : { block: true });"""
    write(world.home / ".pi/agent/extensions/gate.ts", gate)
    return {}


def thinking(request):
    return request.body["reasoning_effort"]
