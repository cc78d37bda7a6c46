"""Following a command through the scripts and recipes that it runs, to the files that decide what it does."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

Part = Callable[[str], object]
"""Takes a file's text, and returns what matters of it."""

_MOST_FILES = 100
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "source", "."}
_INTERPRETER = re.compile(r"python[\d.]*|node|deno|tsx|ts-node|ruby|perl|php|lua|pwsh|Rscript")
_BEFORE_A_COMMAND = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|!|\{|if|then|elif|else|do|while|until|exec|env|time|timeout|command|nice|nohup|xargs"
    r"|uv|uvx|poetry|pdm|pipenv|hatch|rye|run|npx|bunx|bundle|cross-env|xvfb-run"
)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s;&|()`"'])+|[;&|()`\n]""")
_OWN_FOLDER = re.compile(r"\$\(dirname [^)]*\)|\$\{0%/\*\}")
_RECIPE_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile", ".justfile")}
_RULE = re.compile(r"@?([^\s:=#][^:#]*?)\s*::?(?![=:])(.*)")
_VARIABLE = re.compile(r"(?:export\s+|override\s+)?([\w.-]+)\s*[:?+!]*=(?!.*:\s*$)")
_FOR_EVERY_RECIPE = re.compile(r"(export|set|-?include|import|SHELL|MAKEFLAGS|\.(?!PHONY)[A-Z_]+)\b")
_ON_INSTALL = ("preinstall", "install", "postinstall", "prepare")


@dataclass
class Reach:
    """What some commands run."""

    read: Callable[[str], str]
    """Returns a file's text, which is empty if there is none."""
    top: str
    files: dict[str, list[Part]] = field(default_factory=dict)
    programs: set[str] = field(default_factory=set)
    _seen: set[tuple[str, ...]] = field(default_factory=set)

    def follow(self, argv: Sequence[str], folder: str = "") -> None:
        words = list(argv)
        while words and _BEFORE_A_COMMAND.fullmatch(words[0]):
            del words[0]
        if not words or (folder, *words) in self._seen or len(self.files) > _MOST_FILES:
            return
        self._seen.add((folder, *words))
        program, options = posixpath.basename(words[0]), words[1:]
        operands = [word for word in options if not word.startswith("-")]
        self.programs.add(program)
        if "/" in words[0]:
            self._script(words[0], folder)
        if program in _SHELLS and any(re.fullmatch("-[a-z]*c", word) for word in options):
            self._shell("\n".join(operands), folder)
        elif _INTERPRETER.fullmatch(program) and "-m" in options[:-1]:
            module = options[options.index("-m") + 1]
            self.programs.add(module)
            for ending in (".py", "/__main__.py"):  # One in the project would be run in place of the installed one.
                self._script(module.replace(".", "/") + ending, folder)
        elif program in _SHELLS or (_INTERPRETER.fullmatch(program) and not {"-c", "-e", "--test"} & {*options}):
            for script in operands[:1]:
                self._script(script, folder, is_shell=program in _SHELLS)
        elif program in _RECIPE_FILES:
            self._recipes(program, options, folder)
        elif program in ("npm", "pnpm", "yarn", "bun"):
            self._package(operands, folder)
        elif len(words) < len(argv) and "." in program:  # As in `uv run check.py`.
            self._script(words[0], folder)

    def _note(self, name: str, folder: str, part: Part = str) -> str:
        """Record a file of the project, and return its text."""
        path = posixpath.normpath(posixpath.join(folder, name.removeprefix(f"{self.top}/")))
        if path.startswith(("/", "../")) or not path.isprintable():
            return ""
        self.files.setdefault(path, []).append(part)
        return self.read(path)

    def _script(self, name: str, folder: str, is_shell: bool = False) -> None:
        name = re.sub(r"^\$\{?\w+\}?/", "", name)
        text = self._note(name, folder)
        if is_shell or name.endswith(".sh") or re.match(r"#!.*sh\b", text):
            self._shell(_OWN_FOLDER.sub(posixpath.dirname(name) or ".", text), folder)

    def _shell(self, text: str, folder: str) -> None:
        words: list[str] = []
        for word in (*_WORD.findall(re.sub(r"(?m)^\s*#.*|\\\n", " ", text)), "\n"):
            if word not in ";&|()`\n":
                words.append(word[1:-1] if word[0] == word[-1] in "\"'" else re.sub("[\"']", "", word))
                continue
            if words[:1] == ["cd"] and words[1:] and "$" not in words[1]:
                folder = posixpath.normpath(posixpath.join(folder, words[1]))
                folder = "" if folder.startswith(("..", "/")) else folder
            self.follow(words, folder)
            words = []

    def _recipes(self, program: str, options: Sequence[str], folder: str) -> None:
        values = {flag: value for flag, value in pairwise(options) if flag in ("-C", "-f")}
        targets = [word for word in options if re.fullmatch(r"[^-=\d][^=]*", word) and word not in values.values()]
        folder = posixpath.join(folder, values.get("-C", ""))
        for name in [values["-f"]] if "-f" in values else _RECIPE_FILES[program]:
            for line in recipes(targets, self._note(name, folder, partial(recipes, targets))):
                if line[0].isspace():
                    self._shell(line.strip().lstrip("@-+").replace("$(MAKE)", "make"), folder)
                elif re.match("-?include ", line):
                    for included in line.split()[1:]:
                        self._note(included, folder)

    def _package(self, operands: Sequence[str], folder: str) -> None:
        names = [re.sub("^t$", "test", word) for word in operands]
        for script in package_scripts(
            names, self._note("package.json", folder, partial(package_scripts, names))
        ).values():
            self._shell(script, folder)
        self.follow([word for word in operands if word not in ("exec", "dlx")], folder)


def recipes(targets: Iterable[str], text: str) -> list[str]:
    """Return the lines of a Makefile or a justfile that making `targets` depends on."""
    blocks: dict[str, list[str]] = {}
    names, always, first = list[str](), list[str](), list[str]()
    for line in text.replace("\\\n", " ").splitlines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not line[0].isspace():
            variable, rule = _VARIABLE.match(line), _RULE.match(line)
            names = [variable[1]] if variable else rule[1].split() if rule else []
            always += [line] if _FOR_EVERY_RECIPE.match(line) else []
            first = first or (names if not variable and line[0] != "." else [])
        for name in names:
            blocks.setdefault(name, []).append(line)
    found, wanted = dict.fromkeys(always), [*(targets or first)]
    for name in wanted:
        for line in blocks.pop(name, ()):
            found[line] = None
            is_plain_command = line[0].isspace() and not re.search(r"\b(MAKE|make|just)\b", line)
            wanted += re.findall(r"(?:\$[({]|\{\{ *)([\w.-]+)" if is_plain_command else r"[\w./-]+", line)
    return list(found)


def package_scripts(names: Iterable[str], text: str) -> dict[str, str]:
    """Return these scripts of a `package.json`, those that run with them, and those that run at an install."""
    wanted = [*_ON_INSTALL, *(when + name for name in names for when in ("pre", "", "post"))]
    with suppress(ValueError, AttributeError, RecursionError):
        scripts = json.loads(text).get("scripts") or {}
        return {name: str(scripts.get(name)) for name in wanted if scripts.get(name)}
    return {}
