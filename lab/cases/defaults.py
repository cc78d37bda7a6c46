"""A question's default, which the asker goes on with if no answer comes in time. It takes force with no write."""

import os
import time
from datetime import UTC, datetime

from lab.formats.frontmatter import Page

ASSUMED = "assumed"
"""The status of a case whose default is in force."""


def default_time(page: Page) -> float | None:
    """When the page's default takes force. An approval or a secret has none, whatever its file says."""
    written = page.text("default_at") if page.fields.get("default") else ""
    if not written or page.word("kind") == "approval" or page.text("secret_variable"):
        return None
    try:
        moment = datetime.fromisoformat(written.upper())
    except ValueError:
        raise page.error("default_at", "default_at is not a time", "Write one such as 2026-01-31T22:00:00Z") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def is_assumed(page: Page, status: str, answer: str, default_at: float) -> bool:
    """Whether the default is in force. An answer that was typed into the file dates from the file's last save."""
    if status != "pending" or time.time() < default_at:
        return status == ASSUMED
    return not answer or os.stat(page.path).st_mtime >= default_at


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
