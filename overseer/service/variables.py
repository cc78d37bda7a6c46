"""Which of a shell's variables a start at login is given, and which others it may miss."""

import re
from collections.abc import Mapping

# These say where programs, folders, saved logins and certificates are. None is secret.
_PLACES = re.compile(
    r"PATH|SHELL|LANG|LC_ALL|LC_CTYPE|TZ|TMUX_TMPDIR|XDG_(CONFIG|STATE|CACHE|DATA)_HOME"
    r"|(CLAUDE|GH|GLAB|OPENCODE)_CONFIG_DIR|(CODEX|GEMINI_CLI)_HOME|PI_CODING_AGENT_DIR|OPENCODE_CONFIG"
    r"|GIT_CONFIG_GLOBAL|GNUPGHOME"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CA(INFO|PATH)|CODEX_CA_CERTIFICATE"
)
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
# These may be secret, or last for one login only.
_LOGINS = re.compile(
    r"SSH_AUTH_SOCK|GIT_SSH(_COMMAND)?|(GH|GITHUB|GITLAB)_TOKEN|CLAUDE_CODE_(OAUTH_TOKEN|USE_\w+)"
    r"|(ANTHROPIC|OPENAI|CODEX|GEMINI|OPENROUTER)_(API_KEY|AUTH_TOKEN|BASE_URL)"
    r"|AWS_(PROFILE|REGION|BEARER_TOKEN_BEDROCK)|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)"
)


def carried(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to write in the service's file. Anyone may read that, so a proxy with a login stays out."""
    return {
        name: value
        for name, value in sorted(env.items())
        if _PLACES.fullmatch(name) or (_PROXY.fullmatch(name) and "@" not in value)
    }


def needed(env: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that are set, and that agents or pushes may fail without."""
    kinds = (_PLACES, _PROXY, _LOGINS)
    return sorted(name for name, value in env.items() if value and any(kind.fullmatch(name) for kind in kinds))
