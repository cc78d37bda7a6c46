"""A length of time on the command line."""

import re

import click

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def duration(ctx: click.Context, _: click.Parameter, text: str | None) -> float | None:
    """The callback of an option such as `--since 1h30m`. Its value is in seconds."""
    if text is None:
        return None
    words = "".join(text.lower().split())
    number = r"\d{1,9}(?:\.\d+)?"
    if re.fullmatch(rf"({number}[smhd])+|{number}", words, re.ASCII):
        seconds = sum(float(amount) * _UNITS[unit or "s"] for amount, unit in re.findall(rf"({number})(\D?)", words))
        if 0 < seconds <= 365 * _UNITS["d"]:
            return seconds
    raise click.BadParameter("Give a time such as 90s, 30m, 1h30m or 2d, above zero and a year at most.")
