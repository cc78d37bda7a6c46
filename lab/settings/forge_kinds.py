"""The table of forges: all that is needed of a kind before its client is imported."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Login:
    """Where a forge's own command-line program finds a token. Overseer looks in the same places."""

    command: str
    """It prints the token for the host that is appended to it."""
    public_variables: tuple[str, ...]
    """Read only for the sites that the forge's maker runs."""
    other_variables: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    tenant_domain: str = ""
    """The forge's maker runs every host below this domain, and `public_variables` are read for those too."""
    expires_command: str = ""
    """It prints `true` if the login to the host that is appended to it lasts only hours."""
    renew_command: str = ""
    """A git credential helper, which renews such a login if it has expired."""

    @property
    def program(self) -> str:
        return self.command.split()[0]


@dataclass(frozen=True)
class Kind:
    client: str
    """`module.Class` in this package. The class meets `model.Forge`."""
    link: str = "pulls?"
    """A pattern for what stands between the repository and the number in a pull request's link."""
    nested: bool = False
    """Whether a repository may lie in subgroups."""
    batched: bool = False
    """Whether one request polls many pull requests, so that projects gain by sharing a poll."""
    public_site: str = ""
    """If there is one, it is a built-in server, named as the kind is."""
    login: Login | None = None
    """Without one, a server that has no `token_env` is asked with no token."""


_GH = Login(
    "gh auth token --hostname",
    ("GH_TOKEN", "GITHUB_TOKEN"),
    ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    tenant_domain=".ghe.com",
)
_GLAB = Login(
    "glab config get token --host",
    ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN"),
    env={"GLAB_CHECK_UPDATE": "false"},
    expires_command="glab config get is_oauth2 --host",
    renew_command="glab auth git-credential get",
)

KINDS = {
    "github": Kind("github.GitHub", batched=True, public_site="https://github.com", login=_GH),
    "gitlab": Kind("gitlab.GitLab", "-/merge_requests", nested=True, public_site="https://gitlab.com", login=_GLAB),
    "gitea": Kind("gitea.Gitea"),
    "forgejo": Kind("gitea.Gitea"),
}
