import base64
import json
import time

from tests.support.model import KEY
from tests.support.real import link_programs
from tests.support.responses_wire import RESPONSES
from tests.support.world import write

WIRE = RESPONSES
PROFILE = {"harness": "codex", "model": "m1", "thinking": "high"}
ACCEPT_DIALOG = ["Enter"]
INTERRUPT = ["Escape"]

_CONFIG = """\
model = "m0"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "CODEX_TEST_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

# A world lies under /tmp, where the sandbox would otherwise let an agent write anything.
[sandbox_workspace_write]
exclude_slash_tmp = true
exclude_tmpdir_env_var = true
"""
_ACCOUNT_CONFIG = """\
openai_base_url = "{url}/v1"
chatgpt_base_url = "{url}/backend-api"
features.enable_request_compression = false  # The scripted model reads no zstd.
"""


def config_file(world):
    return world.home / ".codex/config.toml"


def set_up(world, tools, model):
    link_programs(world, tools, "codex")
    write(config_file(world), _CONFIG.format(url=model.url))
    newer = {"latest_version": "99.0.0", "last_checked_at": _now()}
    write(world.home / ".codex/version.json", json.dumps(newer))
    # Codex makes the helpers of its sandbox only if its home is outside the temporary folder.
    (world.folder / "tmp").mkdir(exist_ok=True)
    world.env |= {"CODEX_TEST_KEY": KEY, "TMPDIR": str(world.folder / "tmp")}


def log_in(world, model):
    """Replace the custom provider with OpenAI's own, and a made-up saved ChatGPT login.

    Return the account's catalogue of models, which a test may change.
    """
    catalogue = json.loads(world.call("codex", "debug", "models", "--bundled"))
    model.pages["/v1/models"] = catalogue
    account = {"chatgpt_plan_type": "pro", "chatgpt_account_id": "account", "chatgpt_user_id": "user"}
    claims = {"email": "me@example.com", "exp": int(time.time()) + 86400, "https://api.openai.com/auth": account}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims, "unsigned"))
    model.key = ".".join(part.decode().rstrip("=") for part in parts)
    tokens = {"id_token": model.key, "access_token": model.key, "refresh_token": KEY, "account_id": "account"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": _now()}
    write(world.home / ".codex/auth.json", json.dumps(login))
    write(config_file(world), _ACCOUNT_CONFIG.format(url=model.url))
    routing = {
        "workspace_backend_origin": model.url.replace("http", "https"),
        "account_routing_override": "NO_CONSTRAINT",
    }
    model.pages["/backend-api/wham/accounts/check"] = {"accounts": [{"id": "account", **routing}]}
    return catalogue["models"]


def _now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def trust(world, folder):
    table = f"[projects.{json.dumps(str(folder))}]"
    if table not in (config := config_file(world).read_text()):
        write(config_file(world), f'{config}\n{table}\ntrust_level = "trusted"\n')


def distrust(world, folder):
    return "Trust this folder?"


def ask_permission(world, folder):
    """By default it asks before a command leaves the sandbox."""
    return {}


def thinking(request):
    return request.body["reasoning"]["effort"]
