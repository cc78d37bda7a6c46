"""Masking secrets: values that are known, passwords in URLs, and whatever the scanner finds."""

import re
from collections.abc import Mapping
from pathlib import Path

from lab.secrets.scanner import secrets_in

Known = Mapping[str, str]
"""The name of each secret, by its value."""

SHORTEST = 8
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)(PASS|PAT)($|_)", re.IGNORECASE)
_NO_SECRET = re.compile(r"GIT_CONFIG_KEY_\d+|.*KEY(MAP|BOARD|RING)\w*")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,500}(?=@)")
_STARS = "***"


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NO_SECRET.fullmatch(name)


def is_path(value: str) -> bool:
    return value.startswith(("/", "~/", "./")) and not re.search(r"[+=]|[a-z]\d*[A-Z]\w*[A-Z]", value)


def named_as_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that are named as a key, a token, a secret or a password."""
    long = ((name, value) for name, value in env.items() if len(value) >= SHORTEST)
    return {value: name for name, value in long if is_secret_name(name) and not is_path(value)}


def mask_known(text: str, known: Known) -> str:
    for value in sorted((value for value in known if value in text), key=len, reverse=True):
        text = text.replace(value, f"${known[value]}")
    return _URL_PASSWORD.sub(rf"\1{_STARS}", text) if "://" in text else text


def mask(text: str, known: Known) -> str:
    text = mask_known(text, known)
    for found in sorted(secrets_in(text.encode(errors="replace")), key=len, reverse=True):
        text = text.replace(found.decode(errors="replace"), _STARS)
    return text


def mask_in_place(path: Path, known: Known) -> None:
    """Write stars over the secrets in a log. Its size stays, since a server may still be writing to it."""
    with path.open("r+b") as log:
        data = log.read()
        for found in (*(value.encode(errors="surrogateescape") for value in known), *secrets_in(data)):
            for match in re.finditer(re.escape(found), data) if found in data else ():
                log.seek(match.start())
                log.write(re.sub(rb"[^\n]", b"*", found))
