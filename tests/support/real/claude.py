import json
import time
import uuid

from tests.support.messages_wire import MESSAGES
from tests.support.model import KEY, Fail
from tests.support.real import link_programs
from tests.support.world import write

WIRE = MESSAGES
PROFILE = {"harness": "claude", "model": "opus", "thinking": "high"}
ACCEPT_DIALOG = ["Down", "Enter"]
INTERRUPT = ["Escape"]


def set_up(world, tools, model):
    """A made-up account login, saved as `/login` saves one."""
    link_programs(world, tools, "claude")
    account = {
        "accountUuid": str(uuid.uuid4()),
        "organizationUuid": str(uuid.uuid4()),
        "emailAddress": "a@example.test",
    }
    known = {"hasCompletedOnboarding": True, "oauthAccount": account, "projects": {}}
    write(world.home / ".claude.json", json.dumps(known))
    login = {"accessToken": KEY, "refreshToken": KEY[::-1], "expiresAt": int(time.time() + 30 * 86400) * 1000}
    login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "pro"}
    write(world.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login})).chmod(0o600)
    world.env |= {"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_MAX_RETRIES": "1"}


def use_a_key(world):
    """An API key that the user has approved, in place of the login."""
    (world.home / ".claude/.credentials.json").unlink()
    known = json.loads((world.home / ".claude.json").read_text())
    del known["oauthAccount"]
    write(world.home / ".claude.json", json.dumps(known | {"customApiKeyResponses": {"approved": [KEY[-20:]]}}))
    world.env["ANTHROPIC_API_KEY"] = KEY


def usage_limit(reset, window="five_hour"):
    """The reply of a subscription whose `five_hour` or `seven_day` window is used up."""
    short = {"five_hour": "5h", "seven_day": "7d"}[window]
    unified = {"status": "rejected", "reset": reset, "representative-claim": window}
    unified |= {f"{short}-utilization": 1, f"{short}-reset": reset}
    return Fail(429, {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()})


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
