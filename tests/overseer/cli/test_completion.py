import shutil

import pytest

from tests.support.world import OVERSEER, write


@pytest.fixture
def lab(world):
    (world.bin / "overseer").symlink_to(OVERSEER)
    return world.lab("api", "app", "web")


def bash(world, lab, line):
    script = f"""eval "$(overseer completion bash)"; COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}
        _overseer_completion overseer; echo "${{COMPREPLY[@]}}" """
    return world.call("bash", "-c", script, cwd=lab).split()


@pytest.mark.parametrize("verb", ["attach", "send", "stop", "start --restart", "projects remove", "config show"])
def test_bash_completes_project_ids(world, lab, verb):
    assert bash(world, lab, f"overseer {verb} ap") == ["api", "app"]


def test_a_broken_topology_completes_commands_and_no_ids(world, lab):
    write(lab / ".ace/lab/config.yml", "[")
    assert (bash(world, lab, "overseer doc"), bash(world, lab, "overseer attach a")) == (["doctor"], [])


def test_fish_completes_project_ids(world, lab):
    if not shutil.which("fish"):
        pytest.skip("fish is not installed")
    script = "overseer completion fish | source; complete -C 'overseer attach ap'"
    assert world.call("fish", "-c", script, cwd=lab).split() == ["api", "app"]


def test_zsh_registers_the_completion(world, lab):
    if not shutil.which("zsh"):
        pytest.skip("zsh is not installed")
    script = 'autoload compinit; compinit -u; eval "$(overseer completion zsh)"; echo $_comps[overseer]'
    assert world.call("zsh", "-c", script, cwd=lab) == "_overseer_completion"
