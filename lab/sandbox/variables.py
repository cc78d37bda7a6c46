"""The variables that no coworker, `setup` or `verify` gets, with or without the sandbox."""

import os
import re
from collections.abc import Mapping

from lab.settings import Settings
from lab.settings.forge_kinds import KINDS

_TOKENS = re.compile(
    r"(GH|GITHUB|GITLAB|GLAB|GITEA|FORGEJO|BITBUCKET|NTFY)_(\w+_)?(TOKEN|PAT|PASSWORD)"
    r"|CI_JOB_TOKEN|AZURE_DEVOPS_EXT_PAT|OVERSEER_FORGE_TOKEN"
)
_LOGINS = re.compile(r"SSH_(AUTH_SOCK|AGENT_PID|ASKPASS)|GIT_ASKPASS|VSCODE_GIT_\w+|GCM_\w+")
# The sandbox has a git config of its own, and the desktop's sockets lead out of it.
_OUTSIDE = re.compile(r"GIT_CONFIG_(GLOBAL|COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)|DISPLAY|DBUS_SESSION_BUS_ADDRESS")
_SHORTEST_TOKEN = 8


def tokens(settings: Settings, env: Mapping[str, str]) -> set[str]:
    """Name the variables for a forge's or a notice's token, and any other in `env` that has the same value."""
    config, logins = settings.config, [kind.login for kind in KINDS.values() if kind.login]
    named = [name for login in logins for name in (*login.public_variables, *login.other_variables)]
    ntfy = (config.notify.ntfy.token_env, config.notify.ntfy.reply_token_env) if config.notify.ntfy else ()
    set_by_user = (*(server.token_env for server in config.servers.values()), *ntfy, config.notify.urls_env)
    names = {*named, *filter(None, set_by_user), *filter(_TOKENS.fullmatch, env)} - {*config.sandbox.env}
    values = {env[name] for name in names if len(env.get(name, "")) >= _SHORTEST_TOKEN}
    return names | {name for name, value in env.items() if value in values and name not in config.sandbox.env}


def withheld(settings: Settings, env: Mapping[str, str], confined: bool) -> list[str]:
    """Name the variables of `env` that are not passed on."""
    others = {name for name in env if _LOGINS.fullmatch(name) or (confined and _OUTSIDE.fullmatch(name))}
    return sorted((tokens(settings, env) & env.keys()) | (others - {*settings.config.sandbox.env}))


def without_logins(settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """Where no sandbox hides the saved logins, these variables keep `gh`, `glab` and git from using them."""
    import platformdirs

    from lab.system.git_guard import as_variables

    empty = os.fspath(platformdirs.user_cache_path("overseer") / "no-login")
    kept = settings.config.sandbox.env
    helpers = {} if "GIT_CONFIG_COUNT" in kept else as_variables({"credential.helper": ""}, env)
    return helpers | {name: f"{empty}/{name}" for name in ("GH_CONFIG_DIR", "GLAB_CONFIG_DIR") if name not in kept}
