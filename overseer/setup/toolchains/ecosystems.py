"""The table of ecosystems: the files by which each tool is known, and its commands.

A project gets the first tool that fits in each ecosystem. Python's arguments are computed, in `python.py`.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Sign:
    """Something that a project's files show. `file` and `text` are regular expressions."""

    file: str
    """The whole path, from the project's top."""
    text: str = ""
    key: tuple[str, ...] = ()
    """Where in a JSON file `text` is looked for."""
    state: Literal["any", "tracked", "executable"] = "any"
    count: range = range(1, sys.maxsize)
    """How many files must fit."""


Choice = Mapping[str, tuple[Sign, ...]]
"""Commands, of which the first whose signs all show is taken. An empty one stands for none."""


@dataclass(frozen=True)
class Tool:
    name: str
    signs: tuple[Sign, ...]
    """The word FILE in a command stands for the file that the first of these finds."""
    setup: tuple[Choice, ...] = ()
    verify: tuple[Choice, ...] = ()
    each_file: bool = False
    """Whether the commands are repeated for every such file."""


def _no(sign: Sign) -> Sign:
    return replace(sign, count=range(1))


_PACKAGE = Sign(r"package\.json")
_TEST_SCRIPT = replace(_PACKAGE, text=r"\A(?!.*no test specified).", key=("scripts", "test"))
_NODE_MANAGERS = (
    # Its name, its lock files, and its commands: to install with one of them, to install with none, and to test.
    ("pnpm", r"pnpm-lock\.yaml", "pnpm install --frozen-lockfile", "pnpm install --no-lockfile", "pnpm test"),
    ("yarn", r"yarn\.lock", "yarn install --frozen-lockfile", "yarn install", "yarn test"),
    ("bun", r"bun\.lockb?", "bun install --frozen-lockfile", "bun install --no-save", "bun run test"),
    ("npm", r"(package-lock|npm-shrinkwrap)\.json", "npm ci", "npm install --no-package-lock", "npm test"),
)
_NODE_BY_LOCK = tuple(
    Tool(
        name,
        (_PACKAGE, Sign(lock)),
        setup=({locked: (Sign(lock, state="tracked"),), unlocked: ()},),
        verify=({test: (_TEST_SCRIPT,)},),
    )
    for name, lock, locked, unlocked, test in _NODE_MANAGERS
)
_NODE = (
    *(replace(tool, signs=(Sign(_PACKAGE.file, rf"^{tool.name}\b", ("packageManager",)),)) for tool in _NODE_BY_LOCK),
    *_NODE_BY_LOCK,
    replace(_NODE_BY_LOCK[-1], signs=(_PACKAGE,)),
)

_CARGO = Tool(
    "Cargo",
    (Sign(r"Cargo\.toml"),),
    setup=({"cargo fetch": ()},),
    verify=({"cargo test --workspace": (Sign(r"Cargo\.toml", r"^\s*\[workspace[].]"),), "cargo test": ()},),
)
_GO = Tool("Go", (Sign(r"go\.mod"),), setup=({"go mod download": ()},), verify=({"go test ./...": ()},))
_MIX = Tool("Mix", (Sign(r"mix\.exs"),), setup=({"mix deps.get": ()},), verify=({"mix test": ()},))

# These fetch what they need as they test. A project with both builds the same code either way.
_POM, _GRADLE_BUILD = Sign(r"pom\.xml"), Sign(r"(build|settings)\.gradle(\.kts)?")
_JVM = (
    Tool(
        "Maven",
        (_POM, Sign("mvnw", state="tracked")),
        verify=({"./mvnw -B test": (Sign("mvnw", state="executable"),), "sh mvnw -B test": ()},),
    ),
    Tool(
        "Gradle",
        (_GRADLE_BUILD, Sign("gradlew", state="tracked")),
        verify=(
            {"./gradlew --no-daemon test": (Sign("gradlew", state="executable"),), "sh gradlew --no-daemon test": ()},
        ),
    ),
    Tool("Maven", (_POM,), verify=({"mvn -B test": ()},)),
    Tool("Gradle", (_GRADLE_BUILD,), verify=({"gradle --no-daemon test": ()},)),
)

_GEMFILE = Sign(r"Gemfile|gems\.rb")
_SPECS = Sign(r"\.rspec|spec/(.*_spec|(spec|rails)_helper)\.rb")
_MINITEST_SPECS = Sign(r"spec/\w*helper\.rb", "minitest")
_RUBY_TESTS = Sign(r"test/(.*/)?(test_[^/]*|[^/]*_test)\.rb")
_RAKEFILE = Sign(r"[Rr]akefile(\.rb)?")
_RAKE_TEST = replace(_RAKEFILE, text=r"TestTask\.(new|create)(?![ (]+[:'\"](?!test\b))|\btask\W+test\b")
_BIN_RAILS = Sign("bin/rails", state="executable")
_SCHEMA = Sign(r"db/(schema\.rb|structure\.sql)")
_BUNDLE = {"bundle install": ()}
_RSPEC = {"bundle exec rspec": (_SPECS, _no(_MINITEST_SPECS))}
_RUBY = (
    Tool(
        "Rails",
        (_GEMFILE, Sign(r"config/application\.rb|bin/rails")),
        setup=(
            _BUNDLE,
            {"bin/rails db:test:prepare": (_SCHEMA, _BIN_RAILS), "bundle exec rails db:test:prepare": (_SCHEMA,)},
        ),
        verify=(
            _RSPEC,
            {"": (_SPECS, _no(_RUBY_TESTS)), "bin/rails test": (_BIN_RAILS,), "bundle exec rails test": ()},
        ),
    ),
    # Mobile apps and websites keep a Gemfile for tools that their tests do not need.
    Tool(
        "Bundler",
        (replace(_GEMFILE, text="fastlane|cocoapods|jekyll|github-pages"), _no(_SPECS), _no(_RUBY_TESTS)),
    ),
    Tool("Bundler", (_GEMFILE, _RAKEFILE, _RUBY_TESTS), (_BUNDLE,), (_RSPEC, {"bundle exec rake test": ()})),
    Tool(
        "Bundler",
        (_GEMFILE,),
        setup=(_BUNDLE,),
        verify=(
            _RSPEC,
            {
                "bundle exec rake test": (_RAKE_TEST,),
                "": (_SPECS, _no(_MINITEST_SPECS)),
                "bundle exec rake": (replace(_RAKEFILE, text=r"\bdefault\b"),),
            },
        ),
    ),
)

_SOLUTION = Sign(r"((?i:src|source)/)?[^/]+\.slnx?", r"\A(?![\s\S]*\.vcxproj)")
_DOTNET_AT_TOP = Sign(r"[^/]+\.(slnx?|\w*proj)", count=range(1, 2))
_DOTNET_TESTS = Sign(
    r"(?i:src/|source/|tests?/)?([^/]+/)?[^/]+\.(cs|fs|vb)proj",
    r"(?i)Microsoft\.NET\.Test\.Sdk|xunit|nunit|mstest|tunit",
)
_TESTING_PLATFORM = Sign(r"global\.json", r"Microsoft\.Testing\.Platform")
_ONLY_SOLUTION = (_DOTNET_AT_TOP, Sign(r"[^/]+\.slnx?"))
_DOTNET = (
    Tool(
        ".NET",
        (_SOLUTION,),
        setup=({"dotnet restore": _ONLY_SOLUTION, "dotnet restore FILE": ()},),
        verify=(
            {
                "dotnet test": _ONLY_SOLUTION,
                "dotnet test --solution FILE": (_TESTING_PLATFORM,),
                "dotnet test FILE": (),
            },
        ),
    ),
    Tool(
        ".NET",
        (_DOTNET_TESTS,),
        setup=({"dotnet restore FILE": ()},),
        verify=({"dotnet test --project FILE": (_TESTING_PLATFORM,), "dotnet test FILE": ()},),
        each_file=True,
    ),
    Tool(
        ".NET",
        (Sign(r"[^/]+\.(cs|fs|vb)proj"),),
        setup=({"dotnet restore FILE": ()},),
        verify=({"dotnet build FILE": ()},),
    ),
)

ECOSYSTEMS: tuple[tuple[Tool, ...], ...] = (_NODE, (_CARGO,), (_GO,), _JVM, _RUBY, _DOTNET, (_MIX,))


def _target(name: str) -> Sign:
    return Sign("GNUmakefile|[Mm]akefile", rf"^(?:[^\s:#=][^:#=\n]*[ \t])?{name}(?:[ \t][^:#=\n]*)?:(?!:?=)")


MAKE = (
    Tool(
        "make",
        (_target("(?:test|check)"),),
        # Not `install`, which usually writes outside the project.
        setup=({"make setup": (_target("setup"),), "make deps": (_target("deps"),)},),
        verify=({"make test": (_target("test"),), "make check": ()},),
    ),
)
