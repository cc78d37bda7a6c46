"""What one sandbox holds, and the command that runs a program in it."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import lab
from lab import membership
from lab.errors import OverseerError
from lab.repository.remotes import base_ref
from lab.roots import common_git_dir, is_git_top, main_checkout, state_dir
from lab.sandbox import bubblewrap, git_config, home, logins, private_git, syncing, variables
from lab.sandbox.bubblewrap import Mount
from lab.settings import Settings
from lab.system import git_guard, keeper
from lab.system.files import write_record, write_whole
from lab.system.installation import shim_dir

_NO_NETWORK = ("--unshare-net", "--new-session")


@dataclass(frozen=True)
class Workplace:
    """Where a coworker or a job works."""

    folder: Path
    checkouts: tuple[Path, ...]
    """The worktrees that Overseer made there: the folder itself, or several in it. A bootstrap has none."""
    base: str = ""
    reads: tuple[Path, ...] = ()
    """What else its brief may point to, such as the logs of its task's jobs."""
    own_git: Path | None = None
    """For a clean checkout, which is no worktree: the folder that holds its private git folder."""
    trunk: str = ""
    """If the base is a plan's branch: the branch that the plan goes into."""


def is_used(settings: Settings) -> bool:
    return settings.config.sandbox.mode == "auto" and not bubblewrap.problem()


def confined(
    settings: Settings,
    place: Workplace,
    env: Mapping[str, str],
    given: Iterable[str] = (),
    harness: str = "",
    own: Iterable[Mount] = (),
    programs: Iterable[Path] = (),
) -> list[str]:
    """Make a sandbox ready, and return the words that run a program in it.

    `given` names the variables of `env` that are meant for this very program, and `own` are further mounts for it.
    `programs` are paths that it must be able to read, wherever they lie.
    """
    hidden = _hidden(settings, env, harness)
    caches = list(home.caches(env))
    # An entry's own mount would make it read-only. A scratch one stays, since it keeps out a secret that comes later.
    folders = {each.path for each in caches}
    machine = (x for x in _machine(settings, env, hidden) if x.kind == "scratch" or x.path.parent not in folders)
    mounts = [*machine, *caches, *_from_settings(settings), *own]
    mounts += [*readable(programs, mounts), *(Mount("read", path) for path in place.reads)]
    mounts.append(Mount("scratch" if place.checkouts else "write", place.folder))
    (ref, trunk_ref), watched = (name and base_ref(settings, name) for name in (place.base, place.trunk)), []
    for tree in place.checkouts:
        mounts += _checkout(settings, tree, syncing.Synced(place.base, ref, place.trunk, trunk_ref), env)
        watched += syncing.signs_of_change(tree, ref)
    if place.own_git:
        config = git_config.read(settings.root)
        write_whole(place.own_git / "gitconfig", git_config.of_user(config))
        mounts += _borrowing(settings.root, place.folder, place.own_git, config, env)
    elif not place.checkouts:
        file = state_dir(settings.root) / "sandbox.gitconfig"
        write_whole(file, git_config.of_user(git_config.read(Path("/"))))
        mounts.append(Mount("read", home.located(".gitconfig", env), file))
    store = home.located(".cache/pnpm-store", env)  # Or pnpm makes one in the worktree.
    plan = keeper.Plan(
        withheld=sorted({*variables.withheld(settings, env, confined=True)} - {*given}),
        added={} if "pnpm_config_store_dir" in env else {"pnpm_config_store_dir": str(store)},
        broker_in=str(settings.root if place.checkouts or place.own_git else place.folder),
        checkouts=list(map(str, place.checkouts)),
        watched=watched,
    )
    command = bubblewrap.command([*mounts, *_installation()], hidden)
    return [*_kept(plan), *command, "--chdir", str(place.folder), "--"]


def unconfined(settings: Settings, place: Workplace, env: Mapping[str, str], given: Iterable[str]) -> list[str]:
    """Return the words that run a coworker with no sandbox of ours, yet without the user's tokens."""
    for tree in place.checkouts:
        syncing.release(tree)
    withheld = sorted({*variables.withheld(settings, env, confined=False)} - {*given})
    added = {name: value for name, value in variables.without_logins(settings, env).items() if name not in given}
    return _kept(keeper.Plan(withheld, added, "", [], []))


def _kept(plan: keeper.Plan) -> list[str]:
    return [sys.executable, "-I", "-S", keeper.__file__, json.dumps(plan._asdict())]


def checkout_variables(settings: Settings, source: Path, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for the `git worktree add` that makes `folder`, whose files an agent may have written."""
    if not is_used(settings):
        return {}
    config = git_config.for_outside(git_config.read(source), _jail(settings, source, folder, env))
    return git_guard.as_variables(config, env)


def _hidden(settings: Settings, env: Mapping[str, str], harness: str) -> set[Path]:
    config = settings.config
    paths = [*home.secrets(env, variables.tokens(settings, env)), *logins.of_others(harness, env)]
    paths += _paths(settings, "hide")
    with_env_file = {("profiles", name): each.env_file for name, each in config.profiles.items()}
    for keys, file in (*with_env_file.items(), (("notify",), config.notify.env_file)):
        paths += [settings.path((*keys, "env_file"), file)] if file else []
    paths += [Path(env[name].rsplit(",", 2)[0]) for name in ("TMUX", "SSH_AUTH_SOCK") if env.get(name)]
    paths.append(Path(env.get("TMUX_TMPDIR") or "/tmp", f"tmux-{os.getuid()}"))
    for root in _roots(settings.root):
        paths += [state_dir(root).parent, *([common_git_dir(root)] if is_git_top(root) else ())]
    shown = {*_paths(settings, "show"), *_paths(settings, "write")}
    shown |= {Path(env["SSH_AUTH_SOCK"])} if "SSH_AUTH_SOCK" in {*config.sandbox.env} & env.keys() else set()
    real = cache(os.path.realpath)
    links = [os.path.join(real(os.path.dirname(path)), path.name) for path in {*paths} - shown]
    return set(map(Path, {*map(os.path.normpath, links), *map(real, filter(os.path.islink, links))}))


def _roots(root: Path) -> set[Path]:
    """The root, and all others of its lab."""
    with suppress(OverseerError, OSError):
        if over := membership.lab_over(root):
            return {root, over, *membership.members(over)}
    return {root}


def _machine(settings: Settings, env: Mapping[str, str], hidden: set[Path]) -> list[Mount]:
    """The system and the home folder to read, with private temporary folders."""
    temporary = ("/tmp", "/var/tmp", "/run", env.get("TMPDIR"), env.get("XDG_RUNTIME_DIR"))
    folders = [Path(each).resolve() for each in temporary if each and os.path.isdir(each)]
    projects = _roots(settings.root)
    inside, own = tuple(os.path.join(each, "") for each in projects), Path.home().resolve()
    keys = {path for path in hidden if not str(path).startswith(inside) or path.parent == own}
    mounts = [*(Mount("scratch", folder) for folder in folders), *home.without(own, keys)]
    needed = [Path("/etc/resolv.conf").resolve(), *projects, *_programs(env["PATH"])]
    needed += [Path(env["SSH_AUTH_SOCK"])] if "SSH_AUTH_SOCK" in {*settings.config.sandbox.env} & env.keys() else []
    return [*mounts, *readable(needed, mounts)]


def readable(paths: Iterable[Path], mounts: Sequence[Mount]) -> Iterator[Mount]:
    """Show those of `paths` that lie in a private folder, such as `/tmp`."""
    by_path = {mount.path: mount for mount in mounts}
    for path in paths:
        if path not in by_path and not bubblewrap.is_shown(path, by_path) and os.path.exists(path):
            by_path[path] = Mount("read", path)
            yield by_path[path]


def _programs(search_path: str) -> Iterator[Path]:
    """Yield the folders on PATH, and what a virtual environment or a package there needs beside them."""
    for folder in (Path(each).resolve() for each in search_path.split(os.pathsep) if os.path.isabs(each)):
        yield folder.parent if folder.name == ".bin" else folder
        yield from (folder.with_name(name) for name in ("lib", "pyvenv.cfg") if folder.name == "bin")


def _installation() -> Iterator[Mount]:
    """Overseer itself, which its hooks and couriers run. It stays read-only even in a folder that can be written."""
    packages = Path(lab.__file__).parents[1]
    ours = (packages / name for name in ("lab", "observe", "overseer", "handbook"))
    for path in (Path(sys.prefix), Path(sys.base_prefix), *ours, shim_dir()):
        if path.resolve() != Path("/"):
            yield Mount("read", path.resolve())


def _paths(settings: Settings, key: str) -> list[Path]:
    return [settings.path(("sandbox", key), name) for name in getattr(settings.config.sandbox, key)]


def _from_settings(settings: Settings) -> Iterator[Mount]:
    yield from (Mount("read", path.resolve()) for path in _paths(settings, "show"))
    for path in _paths(settings, "write"):
        if not path.exists():
            path.mkdir(parents=True)
        yield Mount("write", path.resolve())
    yield from (Mount("read", root) for root in _roots(settings.root))


def _checkout(settings: Settings, tree: Path, bases: syncing.Synced, env: Mapping[str, str]) -> list[Mount]:
    """Give a worktree its private git folder, and return the mounts that put that in the repository's place."""
    box, common, config = git_guard.sandbox_dir(tree), common_git_dir(tree), git_config.read(tree)
    if not box:
        raise OverseerError("this is no longer a worktree", "Move it away", path=tree)
    box.mkdir(exist_ok=True)
    jail = _jail(settings, main_checkout(tree), tree, env)
    write_record(box / git_guard.RECORD, {"config": git_config.for_outside(config, jail), "jail": jail}, durable=True)
    write_whole(box / "gitconfig", git_config.of_user(config))
    private_git.make(box, common, config)
    syncing.begin(tree, box, replace(bases, partial=_is_partial(config)))
    return [*_borrowing(main_checkout(tree), tree, box, config, env), Mount("read", box.parent / "modules")]


def _is_partial(config: Sequence[git_config.Entry]) -> bool:
    return any(each.key.endswith(".partialclonefilter") for each in config)


def _borrowing(
    main: Path, tree: Path, box: Path, config: Sequence[git_config.Entry], env: Mapping[str, str]
) -> list[Mount]:
    common, partial = common_git_dir(main), _is_partial(config)
    lent = [common, *private_git.submodules(common)]
    borrowed = [*(each / name for each in lent for name in ("objects", "lfs/objects")), *_alternates(common)]
    on_disk = (unquote(url.removeprefix("file://")) for url in git_config.remotes(config).values() if partial)
    borrowed += [Path(path) for path in on_disk if os.path.isabs(path)]
    return [
        Mount("read", main),
        Mount("scratch", common),
        *(Mount("read", path) for path in (*borrowed, box / private_git.INHERITED)),
        Mount("write", box / "git"),
        Mount("write", tree),
        Mount("read", tree / ".git", box / "pointer"),
        Mount("read", home.located(".gitconfig", env), box / "gitconfig"),
    ]


def _alternates(common: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        lines = os.fsdecode((common / "objects/info/alternates").read_bytes()).splitlines()
        return [(common / "objects" / line).resolve() for line in lines if line and line[0] != "#"]
    return []


def _jail(settings: Settings, source: Path, tree: Path, env: Mapping[str, str]) -> list[str]:
    """A sandbox for what our own git calls must run on a worktree. It sees the real repository, and writes nothing."""
    common, box = common_git_dir(source), git_guard.sandbox_dir(tree)
    hidden = _hidden(settings, env, "") - {common} | {common / "overseer"}
    seen = [Mount("read", path) for path in (source, common, tree)]
    seen += [Mount("read", home.located(".gitconfig", env), box / "gitconfig")] if box else []
    bare = ["/usr/bin/env", "-i", *(f"{name}={env[name]}" for name in ("PATH", "HOME", "LANG") if name in env)]
    return [*bare, *bubblewrap.command([*_machine(settings, env, hidden), *seen], hidden), *_NO_NETWORK, "--"]
