import json

from tests.support.chat_wire import CHAT
from tests.support.model import KEY
from tests.support.real import has_network, link_programs
from tests.support.world import write

WIRE = CHAT
PROFILE = {"harness": "opencode", "model": "scripted/m1", "thinking": "high"}
ACCEPT_DIALOG = ["Enter"]
# Esc twice, spelt out: two bare ones that arrive together are read as Alt+Esc.
INTERRUPT = ["\x1b[27u"] * 2


def set_up(world, tools, model):
    link_programs(world, tools, "opencode")
    variants = {level: {"reasoningEffort": level} for level in ("low", "high")}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1"},
        "models": {"m1": {"reasoning": True, "variants": variants}},
    }
    configure(world, provider={"scripted": provider}, enabled_providers=["scripted"])
    login = {"scripted": {"type": "api", "key": KEY}}
    write(world.home / ".local/share/opencode/auth.json", json.dumps(login)).chmod(0o600)
    world.env["npm_config_offline"] = "true"  # Or its first launch spends over a minute trying to install a package.
    if has_network():
        world.env |= {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}


def configure(world, **settings):
    """Add to the user's own settings."""
    path = world.home / ".config/opencode/opencode.json"
    write(path, json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


def trust(world, folder):
    """OpenCode does not ask."""


def distrust(world, folder):
    return None


def ask_permission(world, folder):
    return {"permissions": "ask"}


def thinking(request):
    return request.body.get("reasoning_effort")
