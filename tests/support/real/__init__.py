"""The pinned real agents. Each module here sets one up in a world, against a scripted model.

WIRE: the protocol that it speaks to its model.
PROFILE: an Overseer profile for it, with a thinking level of `high`.
set_up(world, tools, model): put it on PATH and give it the user's settings that it needs, with `KEY`.
trust(world, folder): what a user who has worked in that folder has already answered.
distrust(world, folder): make the next launch there stop on a start-up dialog. Returns words of that dialog.
ACCEPT_DIALOG, INTERRUPT: the keys that a person presses for those.
ask_permission(world, folder): make a shell call there open a permission dialog. Returns extra profile keys.
thinking(request): the level that the model was asked for.
guide(request), if the guide is not in the system prompt: the text that holds it.
"""

from contextlib import contextmanager
from importlib import import_module

import psutil

from lab.harnesses import MODEL_HARNESSES
from tests.support.model import scripted_model

AGENTS = (*MODEL_HARNESSES, "opencode_acp")
OVER_ACP = ("gemini", "opencode_acp")


def agent_module(name):
    return import_module(f"{__name__}.{name}")


def has_network():
    """False under `tests/real/offline`. There an agent keeps its start-up checks on, since they can reach nobody."""
    addresses = (each for name, own in psutil.net_if_addrs().items() if name != "lo" for each in own)
    return any(each.family != psutil.AF_LINK for each in addresses)


def link_programs(world, tools, *names):
    for program in (tools / "conda/bin/node", *(tools / "node_modules/.bin" / name for name in names)):
        if not (world.bin / program.name).exists():
            (world.bin / program.name).symlink_to(program)


@contextmanager
def real_agent(name, world, tools):
    """The scripted model that the agent `name` talks to in this world."""
    agent = agent_module(name)
    with scripted_model(agent.WIRE) as model:
        agent.set_up(world, tools, model)
        yield model
