import json

from tests.support.gemini_wire import GEMINI
from tests.support.model import KEY
from tests.support.real import link_programs
from tests.support.world import write

WIRE = GEMINI
PROFILE = {"harness": "gemini", "model": "gemini-2.5-pro"}  # It takes no thinking level.
INTERRUPT = ["Escape"]
SETTINGS = json.dumps({"privacy": {"usageStatisticsEnabled": False}})


def set_up(world, tools, model):
    link_programs(world, tools, "gemini")
    write(world.home / ".gemini/settings.json", SETTINGS)
    (world.folder / "tmp").mkdir(exist_ok=True)  # It writes a report there for each error.
    world.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": model.url, "TMPDIR": str(world.folder / "tmp")}


def trust(world, folder):
    """Over the protocol it does not ask."""


def distrust(world, folder):
    return None


def ask_permission(world, folder):
    return {"permissions": "ask"}


def thinking(request):
    return None


def guide(request):
    return request.new
