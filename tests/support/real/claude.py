import json

from tests.support.messages_wire import MESSAGES
from tests.support.model import KEY
from tests.support.real import link_programs
from tests.support.world import write

WIRE = MESSAGES
PROFILE = {"harness": "claude", "model": "opus", "thinking": "high"}
ACCEPT_DIALOG = ["Down", "Enter"]
INTERRUPT = ["Escape"]


def set_up(world, tools, model):
    link_programs(world, tools, "claude")
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}, "projects": {}}
    write(world.home / ".claude.json", json.dumps(known))
    world.env |= {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_MAX_RETRIES": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def trust(world, folder):
    known = json.loads((world.home / ".claude.json").read_text())
    known["projects"][str(folder)] = {"hasTrustDialogAccepted": True}
    write(world.home / ".claude.json", json.dumps(known))


def distrust(world, folder):
    return "Trust this folder?"


def ask_permission(world, folder):
    return {"permissions": "ask"}


def thinking(request):
    return request.body["output_config"]["effort"]
