"""Make untrusted text safe to show on a terminal or to put in a prompt."""

import re
import time
import unicodedata
from collections.abc import Iterable

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A long run of characters that may be combining marks: those are not ASCII, letters, digits or spaces.
_MARK = r"[^\x00-\x7f\w\s]"
_MANY_MARKS = rf"({_MARK}(?<!{_MARK}{_MARK}){_MARK}{{31,}})"


def composed(text: str) -> str:
    """Return `text` with its accents composed (NFC), in linear time.

    Normalising sorts each run of combining marks in quadratic time. No language has more than 30 in a row
    (Unicode's stream-safe limit), so longer runs are left as they are.
    """
    if text.isascii():
        return text
    parts = re.split(_MANY_MARKS, text)
    parts[::2] = [unicodedata.normalize("NFC", part) for part in parts[::2]]
    return "".join(parts)


def one_line(text: str, limit: int | None = None) -> str:
    """Put `text` on one line without control characters, and cut it to `limit` with an ellipsis."""
    line = " ".join(_UNSAFE.sub(" ", text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def printable(text: str) -> str:
    """Replace every control character in `text` with a space, except newlines."""
    return "\n".join(_UNSAFE.sub(" ", line) for line in text.split("\n"))


def quoted(text: str) -> str:
    """Make `text` a Markdown quotation, so that none of its lines can pose as ours."""
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


def revealed(text: str) -> str:
    """Escape each character that a model would read but a person would not see."""

    def shown(match: re.Match[str]) -> str:
        character = match[0]
        selector = "\ufe00" <= character <= "\ufe0f" or "\U000e0100" <= character <= "\U000e01ef"
        return character if character.isprintable() and not selector else character.encode("unicode_escape").decode()

    return re.sub("[^\n\t -~]", shown, text)


def suggest(word: str, known: Iterable[str]) -> str:
    """Suggest the closest of `known` for a misspelt name, or list them all."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(word.lower(), names, n=1, cutoff=0.5):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}" if names else ""


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def short_hashes(text: str) -> str:
    """Cut each whole commit id to 12 characters, for a person to read. One in a path or a link stays whole."""
    return re.sub(r"(?<![\w/=-])([0-9a-f]{12})(?:[0-9a-f]{28}|[0-9a-f]{52})(?![\w/-])", r"\1", text)


def utc_time(at: float | None = None) -> str:
    """Write a time, or else the present, as ISO 8601 in UTC, to the second."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def without_escapes(text: str) -> str:
    """Drop a terminal's colour and cursor codes, and the carriage return of each line end."""
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)", "", text)
