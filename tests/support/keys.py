"""Keys that are made up at run time, so that no file here has the shape of one."""

import random
import string

_LETTERS = string.ascii_letters + string.digits


def _drawn(length, alphabet=_LETTERS, source=random):
    return "".join(source.choices(alphabet, k=length))


def made_up_key(source=random):
    return "_".join(("sk", "live", _drawn(32, source=source)))


def shapes(source=random):
    armour = "-" * 5 + "{} PRIVATE " + "KEY" + "-" * 5
    return [
        made_up_key(source),
        "gh" + "p_" + _drawn(36, source=source),
        "gl" + "pat-" + _drawn(20, source=source),
        "AK" + "IA" + _drawn(16, string.ascii_uppercase, source),
        "sk-" + "ant-oat01-" + _drawn(95, source=source),
        "GOC" + "SPX-" + _drawn(28, source=source),
        "\n".join((armour.format("BEGIN"), *(_drawn(64, source=source) for _ in range(4)), armour.format("END"))),
    ]
