"""What setup and verify leave behind: files in the worktree, and hooks in the repository."""

import pytest

from lab import jobs
from tests.support.prepared import kept_for, prepare, prune, sh
from tests.support.work import commit
from tests.support.world import write

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
# As `pre-commit install` does: it moves the hook that was there aside, and names the installing interpreter.
INSTALL = sh("""
mkdir -p .venv && printf '#!/bin/sh\\n' > .venv/check && chmod +x .venv/check
hook=$(git rev-parse --git-common-dir)/hooks/pre-commit
if test -e $hook && ! grep -q .venv $hook; then mv $hook $hook.legacy; fi
printf '#!/bin/sh\\nexec %s/.venv/check\\n' $PWD > $hook && chmod +x $hook
""")


@pytest.fixture
def root(world):
    root = world.repo("api")
    commit(world, root, ".gitignore", "*.db\n*.log\nbuild/\ntarget/\n.venv\n.*_cache\n")
    return root


def verify(root, tree, script):
    jobs.wait(jobs.start(root, "t1", "verify-1", [sh(script)], tree, 60))


def test_caches_are_disposable(world, root):
    tree = prepare(world, root, disposable=[])
    for name in (".pytest_cache/v/x", "src/.ruff_cache/x", ".mypy_cache/x", ".DS_Store", "src/.DS_Store", "target/a/b"):
        write(tree / name, "x")
    write(tree / "target/CACHEDIR.TAG", TAG)
    assert kept_for(root) == {}


def test_only_a_real_untracked_tag_marks_a_cache_and_only_its_own_folder(world, root):
    commit(world, root, "fixtures/CACHEDIR.TAG", TAG)
    tree = prepare(world, root)
    write(tree / "CACHEDIR.TAG", TAG), write(tree / "build/CACHEDIR.TAG", "no signature")
    write(tree / "target/CACHEDIR.TAG", TAG), write(tree / "fixtures/new.db", ""), write(tree / "target.db", "")
    assert kept_for(root) == {
        "untracked": ["CACHEDIR.TAG"],
        "ignored": ["build/CACHEDIR.TAG", "fixtures/new.db", "target.db"],
    }


def test_ignored_files_that_setup_made_go_and_a_persons_stay(world, root):
    tree = prepare(world, root, setup=[sh("mkdir build; touch build/app dev.db test.log touched.db")])
    write(tree / "notes.db", "mine"), write(tree / "touched.db", "mine"), write(tree / "build/mine", "mine")
    write(tree / "report.txt", "")
    write(tree / "dev.db", "a day's data")
    kept = {"untracked": ["report.txt"], "ignored": ["build/mine", "dev.db", "notes.db", "touched.db"]}
    assert kept_for(root) == kept
    for name in (*kept["untracked"], *kept["ignored"]):
        (tree / name).unlink()
    assert kept_for(root) == {}


def test_a_dependency_that_setup_cloned_goes_unless_someone_worked_in_it(world, root):
    library = world.repo("library")
    clones = "; ".join(f"git clone -q {library} {place}" for place in ("build/a", "build/b", "build/c", "unignored"))
    tree = prepare(world, root, setup=[sh(f"{clones}; ln -s .git build/a/link; mkfifo server.pipe")])
    write(tree / "build/b/README.md", "My fix.\n")
    world.git(tree / "build/c", "commit", "--allow-empty", "-qm", "Mine")
    assert kept_for(root) == {"repository": ["build/b/", "build/c/", "unignored/"]}


def test_a_hook_that_setup_installed_serves_while_it_can_and_then_goes(world, root):
    world.confine(mode="off")
    other, last = (prepare(world, root, task, setup=[INSTALL]) for task in ("t10", "t1"))
    hook = root / ".git/hooks/pre-commit"
    assert prune(root, "t1").notes == (
        "The git hook pre-commit pointed into the worktree, and now points into another one.",
    )
    assert f"{other}/.venv" in hook.read_text() and not last.exists()
    commit(world, root, "one")
    assert "was moved to" in prune(root, "t10").notes[0]
    commit(world, root, "two")


@pytest.mark.parametrize("own", ["#!/bin/sh\ntouch ran # .venv\n", "#!/bin/sh\ntouch ran\n"])
def test_the_repositorys_own_hook_comes_back(world, root, own):
    world.confine(mode="off")
    hook = write(root / ".git/hooks/pre-commit", own)
    hook.chmod(0o755)
    prepare(world, root, "t10", setup=[INSTALL]), prepare(world, root, "t1", setup=[INSTALL])
    assert (prune(root, "t10").notes, prune(root, "t1").status) == ((), "pruned")
    commit(world, root)
    assert hook.read_text() == own and (root / "ran").exists()


def test_linked_hooks_and_settings_that_point_into_the_worktree_go_too(world, root):
    world.confine(mode="off")
    commit(world, root, ".gitattributes", "*.txt filter=strip\n")
    world.git(root, "config", "core.hooksPath", ".git/hooks")
    install = sh("""
    git config core.hooksPath $PWD/.githooks
    git config filter.strip.clean $PWD/.venv/strip && git config filter.strip.required true
    ln -s $PWD/README.md $(git rev-parse --git-common-dir)/hooks/pre-push
    """)
    prepare(world, root, setup=[install])
    assert len(prune(root).notes) == 3
    commit(world, root)
    assert world.git(root, "config", "core.hooksPath") == ".git/hooks"
    assert not (root / ".git/hooks/pre-push").is_symlink()
