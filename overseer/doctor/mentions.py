"""Finding the paths and commands that a Markdown page names. What may be something else is left out."""

import re
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote

import handbook

_SHELLS = ("sh", "bash", "zsh", "shell", "console", "shell-session")
_EXTENSIONS = (
    "c|cc|cfg|cpp|cs|css|ex|exs|go|h|hpp|html|ini|java|js|json|jsx|kt|lock|lua|md|mdx|mjs|php|proto|py|rb|rs|rst"
    "|scss|sh|sql|svelte|swift|tf|toml|ts|tsx|txt|vue|xml|yaml|yml"
)
_FILE = re.compile(rf"[^/.]\.(?:{_EXTENSIONS})$")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w-]*)")
_SPAN = re.compile(r"`([^`]+)`")
_LINK = re.compile(r"\]\(<?([^()\s<>]+)")
_PLACEHOLDER = re.compile(
    r"(?:^|/)(?:path/to|foo|bar|baz|your|my|some)(?:[/._-]|$)|\.\.\.|xxx|(?-i:NNN|YYYY|\b(?:NAME|ID|FILE|DIR)\b)",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(
    r"(?:\be\.g\.|\bfor example|\bsuch as)[^.;)]*$|\b(?:creat|generat)(?:e|es|ing)(?: an?| the)? $", re.IGNORECASE
)
_TO_RUN = re.compile(r"\b(?:run|runs|running|execute):? $", re.IGNORECASE)
_LONGEST_LINE = 5000


class Mention(NamedTuple):
    line: int
    kind: Literal["path", "maybe_path", "guide", "command", "maybe_command"]
    """A `maybe_path`, such as `origin/main`, is a path only if it starts in a folder that exists. A `maybe_command`
    is a command only if its program is a well-known one."""
    words: tuple[str, ...]


def mentions(page: str) -> Iterator[Mention]:
    fence, language, continued, heredoc = "", "", False, False
    for number, line in enumerate(re.split(r"\r\n?|\n", page), 1):
        marker = _FENCE.match(line)
        if marker and not fence and "`" not in line[marker.end() :]:
            fence, language, continued, heredoc = marker[1], marker[2].lower(), False, False
        elif marker and fence and marker[1].startswith(fence) and not marker[2]:
            fence = ""
        elif len(line) > _LONGEST_LINE:
            continue
        elif not fence:
            yield from _in_prose(number, line)
        elif language in (*_SHELLS, ""):
            prompted = line.lstrip().startswith("$ ")
            is_output = language in ("console", "shell-session") and not prompted
            if not (continued or heredoc or is_output):
                yield from _in_shell(number, line.strip().removeprefix("$ "), sure=prompted or bool(language))
            continued, heredoc = line.endswith("\\"), heredoc or "<<" in line


def _in_prose(number: int, line: str) -> Iterator[Mention]:
    for name in re.findall(rf"{handbook.SCHEME}[\w-]+(?:/[\w-]+)*(?![\w/<{{*-])", line):
        yield Mention(number, "guide", (name,))
    for span in _SPAN.finditer(line):
        code, before = span[1].strip().removeprefix("$ "), line[max(0, span.start() - 100) : span.start()]
        if _EXAMPLE.search(before):
            continue
        if " " in code:
            has_option = re.fullmatch(r"[a-z][\w-]*(?: [\w./:=-]+)* --?[a-z].*", code)
            yield from _in_shell(number, code, sure=bool(has_option or _TO_RUN.search(before)))
        else:
            yield from _path(number, code)
    prose = _SPAN.sub(" ", line)
    for target in _LINK.findall(prose):
        if not re.match(r"[#/~]|[\w+.-]+:", target):
            yield Mention(number, "path", (unquote(re.split("[#?]", target)[0]),))
    for word in re.finditer(r"\S+", re.sub(r"\[[^\[\]]*\]\([^()]*\)", " ", prose)):
        name = word[0].strip("()\"'*,;:!?").rstrip(".")
        bare = name.removeprefix("@")  # As CLAUDE.md imports another file.
        if (
            ("/" in bare or bare != name)
            and _FILE.search(bare)
            and not _EXAMPLE.search(word.string[: word.start()][-100:])
        ):
            yield from _path(number, bare)


def _in_shell(number: int, line: str, sure: bool) -> Iterator[Mention]:
    """Find the programs and paths in a line of shell. `sure` is whether the line is known to be a command."""
    lexer = shlex.shlex(line.removesuffix("\\"), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        return
    words: list[str] = []
    for token in (*tokens, ";"):
        if token.strip(";&|()"):
            if words or not re.match(r"\w+=", token):
                words.append(token)
        elif words:
            yield Mention(number, "command" if sure else "maybe_command", tuple(words))
            runs_script = re.fullmatch(r"(?:ba|z)?sh|python[\d.]*|node|ruby|pytest|source", words[0])
            for word in words[: 2 if runs_script else 1]:
                if word.startswith("./") or (sure and "/" in word) or (runs_script and word != words[0]):
                    yield from _path(number, word)
            words = []


def _path(number: int, text: str) -> Iterator[Mention]:
    path = re.sub(r"(?::\d+(?:[-:]\d+)?|::.*|#.*)$", "", text)
    if not re.fullmatch(r"[\w.][\w./+-]*", path) or _PLACEHOLDER.search(path) or not path.strip("./"):
        return
    first = path.partition("/")[0]
    if re.fullmatch(r"[A-Z]\w*\.js", first) or re.search(r"\w\.(?:com|org|net|io|dev|ai)$", first):  # Node.js, a host.
        return
    if _FILE.search(path) or path.startswith("./") or path.endswith("/"):
        yield Mention(number, "path", (path,))
    elif "/" in path:
        yield Mention(number, "maybe_path", (path,))
