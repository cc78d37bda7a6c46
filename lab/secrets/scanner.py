"""Finding keys and tokens by their shape, with Kingfisher's rules. Nothing is ever sent to a provider."""

import os
import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Shapes that Kingfisher misses, or finds only beside another value.
_OWN_RULES = {
    "anthropic-token": rb"sk-ant-[a-z]+\d\d-[\w-]{40,}",
    "google-oauth-secret": rb"GOCSPX-[\w-]{28}",
    "aws-access-key-id": rb"(?:AKIA|ASIA)(?<!\w.{4})[A-Z0-9]{16}(?<!EXAMPLE)\b",
    "aws-secret-access-key": rb"(?i)aws_?secret_?access_?key\W{1,6}([a-z0-9/+]{40})(?<!EXAMPLEKEY)(?![\w/+])",
}
_COMMIT_ID = re.compile(rb"\b[0-9a-f]{40}\b")
_LONG_WORD = re.compile(rb"[\w+-]{20,}")
_OPAQUE = re.compile(rb"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]+[a-z]{0,2}[A-Z]|[A-Z]{16}")
_NAMED = re.compile(
    rb"(?:pass|pwd|secret|token|key|auth|credential)\w{0,20}[\"']?\s?[:=]\W{0,4}\S{6}|://[^/\s]{3,200}@"
)
_PLAIN_WORD = re.compile(rb"[a-z_]{,12}")


def secrets_in(data: bytes) -> dict[bytes, str]:
    """Return the kind of each secret in `data`, by its text there."""
    if not _may_hold_a_secret(data):
        return {}
    found = {match: name for name, rule in _OWN_RULES.items() for match in re.findall(rule, data)}
    for each in _scanner().scan(data):
        facts = each.to_dict()
        text, place = each.secret.encode(), facts["location"]
        text = text if text in data else data[place["start_offset"] : place["end_offset"]]  # It was in Base64.
        if each.visible and facts["confidence"].lower() != "low" and not _PLAIN_WORD.fullmatch(text):
            found[text] = facts["rule_id"].rpartition(".")[2]
    return found


def _may_hold_a_secret(data: bytes) -> bool:
    """Loading the rules takes half a second, which plain words do not call for."""
    words = _LONG_WORD.finditer(_COMMIT_ID.sub(b" ", data))
    return any(_OPAQUE.search(word[0]) for word in words) or bool(_NAMED.search(data.lower()))


@cache
def _scanner() -> "Scanner":
    import platformdirs
    from kingfisher_sdk import Rules, Scanner

    # Not in the cache folder, which agents can write.
    compiled = os.environ.get("KF_RULE_CACHE_DIR") or platformdirs.user_state_path("overseer") / "secret-rules"
    return Scanner(Rules(cache_dir=compiled))
