"""Finding the paths and commands that a Markdown page names. What may be something else is left out."""

import re
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote

import handbook

_SHELLS = ("sh", "bash", "zsh", "shell", "console", "shell-session", "")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w-]*)")
_SPAN = re.compile(r"`([^`]+)`")
_LINK = re.compile(r"\]\(<?([^()\s<>]+)")
_GUIDE = re.compile(rf"{handbook.SCHEME}[\w-]+(?:/[\w-]+)*(?![\w/<{{*-])")
_PLACEHOLDER = re.compile(
    r"(?:^|[/_-])(?:path/to|foo|bar|baz|your|my|some|name|new|example)(?:[/._-]|$)|\.\.\.|xx"
    r"|(?-i:NN|YY|(?<![A-Za-z])(?:NAME|ID|FILE|DIR|YEAR|DATE|N|X)(?![A-Za-z])"
    r"|(?<![A-Za-z])(?:My|Your|Foo|New)[A-Z]|Name|Here)",
    re.IGNORECASE,
)
_KNOWN_ABSENT = re.compile(
    r"\b(?:removed|deleted|renamed|moved|converted|migrated|replace[sd]|retired|gone"
    r"|former(?:ly)?|previous(?:ly)?|old|legacy|was|were"
    r"|no longer|used to|there is no|(?:not|n't) exist|(?:if|when) (?:present|\S+ exists)"
    r"|re-?(?:introduce|create|add))\b",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r"\b(?:no|not|instead(?: of)?|rather than|convert|migrate|rename|move|remove|delete)[^\w`]+(?:an? )?`[^`]+`"
    r"|`[^`\s]+`(?=\s*(?:→|->)\s*`)",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(r"\be\.g\.|\b(?:examples?|such as|like|create)\b|(?:→|->)\s+CODE", re.IGNORECASE)
_TO_BE_MADE = re.compile(
    r"\b(?:creat|generat|writ|sav|stor|produc|output|emit|add|cop[yi]|new|nam(?:e|ing)|plan|will|optional|if\b)",
    re.IGNORECASE,
)
_LONGEST_LINE = 5000


class Mention(NamedTuple):
    line: int
    kind: Literal["link", "path", "maybe_path", "doubtful_path", "guide", "command"]
    """A `link` is a Markdown link or an `@` import. A `maybe_path` may be an example, or a file yet to be made.
    A `doubtful_path` may be no path at all, or one that the page knows to be gone."""
    words: tuple[str, ...]


def mentions(page: str) -> Iterator[Mention]:
    """Find the mentions in a page as `read_text` gives it."""
    fence, language, continued, heredoc = "", "", False, False
    page = re.sub(r"^ *<!--.*?(?:-->|\Z)", lambda comment: "\n" * comment[0].count("\n"), page, flags=re.S | re.M)
    for number, line in enumerate(page.split("\n"), 1):
        marker = _FENCE.match(line)
        if marker and not fence and "`" not in line[marker.end() :]:
            fence, language, continued, heredoc = marker[1], marker[2].lower(), False, False
        elif marker and fence and marker[1].startswith(fence) and not marker[2]:
            fence = ""
        elif len(line) > _LONGEST_LINE:
            continue
        elif not fence:
            for sentence in re.split(r"(?<=[.!?])(?<!e\.g\.)\s+(?=[A-Z`*@])", line):
                yield from _in_sentence(number, sentence)
        elif language in _SHELLS:
            is_output = language in ("console", "shell-session") and not line.lstrip().startswith("$ ")
            if not (continued or heredoc or is_output):
                yield from _in_shell(number, line.strip())
            continued, heredoc = line.endswith("\\"), heredoc or "<<" in line


def _in_sentence(number: int, sentence: str) -> Iterator[Mention]:
    rejected = " ".join(_REJECTED.findall(sentence))
    prose = _SPAN.sub(" CODE ", sentence)
    unlinked = re.sub(r"\[[^\[\]]*\]\([^()]*\)", " ", prose)
    words = re.sub(r"\S+(?:/\w|\.\w\w)\S*", " CODE ", unlinked)
    if _KNOWN_ABSENT.search(words):
        yield from (path for code in _SPAN.findall(sentence) for path in _path(number, code, False, doubtful=True))
        return
    is_example = bool(_EXAMPLE.search(words))
    sure = not (is_example or _TO_BE_MADE.search(words))
    yield from (Mention(number, "guide", (name,)) for name in _GUIDE.findall(sentence))
    for code in map(str.strip, _SPAN.findall(sentence)):
        if f"`{code}`" in rejected:
            continue
        if " " not in code:
            doubtful = is_example and "/" not in code.strip("/")
            yield from _path(number, code.removeprefix("@"), sure and not code.startswith("@"), doubtful)
        elif not is_example:
            yield from _in_shell(number, code)
    for target in _LINK.findall(prose):
        path = unquote(re.split("[#?]", target)[0])
        if re.search("[./]", path) and not re.search(r"^[/~]|[:{$*\x00]", path):
            yield Mention(number, "maybe_path" if is_example or _PLACEHOLDER.search(path) else "link", (path,))
    for word in unlinked.split():
        name = word.strip("()\"'*,;:!?").rstrip(".")
        if re.fullmatch(r"@(?:\./)?\.?\w[\w./-]*\.md", name):
            yield Mention(number, "link", (name[1:],))
        elif re.search(r"/.*\.\w+$", name):
            yield from _path(number, name.removeprefix("@"), sure)


def _in_shell(number: int, line: str) -> Iterator[Mention]:
    """Find the commands in a line of shell, and the paths among their words."""
    lexer = shlex.shlex(line.removeprefix("$ ").removesuffix("\\"), posix=True, punctuation_chars=";&|()")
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
            yield Mention(number, "command", tuple(words))
            script = words[1:2] if re.fullmatch(r"(?:ba|z)?sh|python[\d.]*|node|ruby", words[0]) else words[:1]
            for word in words:
                if "/" in word or word in script:
                    yield from _path(number, word, sure=word in script)
            words = []


def _path(number: int, text: str, sure: bool, doubtful: bool = False) -> Iterator[Mention]:
    path = re.sub(r"(?::\d+(?:[-:]\d+)?|::.*|#.*)$", "", text)
    if not re.fullmatch(r"[\w.][\w./+-]*", path) or not path.strip("./"):
        return
    if re.match(r"[\w.-]+\.(?:com|org|net|io|dev|ai|in)/", path):  # A host.
        return
    is_word = not re.search("[./]", path)
    if (is_word and not path[0].isupper()) or (doubtful and re.fullmatch("[^/]+/", path)):  # `Makefile` is kept.
        return
    if is_word or doubtful:
        yield Mention(number, "doubtful_path", (path,))
    else:
        yield Mention(number, "path" if sure and not _PLACEHOLDER.search(path) else "maybe_path", (path,))
