import json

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
check_for_update_on_startup = false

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


def config_file(world):
    return world.home / ".codex/config.toml"


def set_up(world, tools, model):
    link_programs(world, tools, "codex")
    write(config_file(world), _CONFIG.format(url=model.url))
    # Codex makes the helpers of its sandbox only if its home is outside the temporary folder.
    (world.folder / "tmp").mkdir(exist_ok=True)
    world.env |= {"CODEX_TEST_KEY": KEY, "TMPDIR": str(world.folder / "tmp")}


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
