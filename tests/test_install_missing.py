"""`scripts/install-missing`, on a PATH that holds only stand-ins for the package manager, sudo and the programs."""

import shutil
import subprocess
import sys

import pytest

from tests.support.world import REPOSITORY, write

APT = "sudo apt-get update -q; sudo apt-get install -qy --no-install-recommends"


class Machine:
    def __init__(self, world):
        self.bin, self.log = world.folder / "machine", write(world.folder / "log", "")
        self.add("id", "echo 1000")
        self.add("uname", "echo Linux")
        self.add("git", "echo git version 2.39.5")
        for name in ("sh", "sed", "dirname", "cp"):
            (self.bin / name).symlink_to(shutil.which(name))

    def add(self, name, script):
        write(self.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def add_manager(self, name, tmux="3.5a"):
        self.add("packaged-tmux", f"echo tmux {tmux}")
        self.add(name, f'echo "{name} $*" >> {self.log}; cp {self.bin}/packaged-tmux {self.bin}/tmux')

    def install(self, *programs):
        command = [REPOSITORY / "scripts/install-missing", *programs]
        done = subprocess.run(command, env={"PATH": str(self.bin)}, input="", capture_output=True, text=True)
        return done.returncode, done.stderr

    def ran(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def machine(world):
    return Machine(world)


@pytest.mark.parametrize(
    "manager, command",
    [
        ("apt-get", "apt-get install -qy --no-install-recommends tmux"),
        ("dnf", "dnf install -y tmux"),
        ("pacman", "pacman -S --needed --noconfirm tmux"),
        ("zypper", "zypper --non-interactive install tmux"),
        ("apk", "apk add tmux"),
        ("brew", "brew install tmux"),
    ],
)
def test_only_what_is_missing_is_installed_and_only_once(machine, manager, command):
    machine.add_manager(manager)
    if manager != "brew":
        machine.add("sudo", '[ "$1" = -n ] || exec "$@"')
    assert machine.install("git", "tmux")[0] == 0
    ran = machine.ran()
    assert ran[-1] == command
    assert (machine.install("git", "tmux"), machine.ran()) == ((0, ""), ran)


@pytest.mark.parametrize("sudo", [None, "exit 1"])
def test_without_the_right_to_install_it_prints_one_command_for_everything(machine, sudo):
    machine.add_manager("apt-get")
    if sudo:
        machine.add("sudo", sudo)
    code, said = machine.install("python", "git", "tmux", "ip")
    assert (code, machine.ran()) == (1, [])
    assert said.splitlines()[-1] == f"  {APT} python3 python3-venv tmux iproute2"


def test_with_no_package_manager_it_names_one(machine):
    code, said = machine.install("python", "git", "tmux")
    assert (code, said.splitlines()[-1]) == (1, "  brew install python tmux")


@pytest.mark.parametrize("version, code", [("3.1c", 1), ("2.9", 1), ("3.2a", 0), ("next-3.10", 0), ("master", 0)])
def test_a_version_that_is_too_old_counts_as_missing(machine, version, code):
    machine.add("id", "echo 0")
    machine.add_manager("dnf", tmux=version)
    result, said = machine.install("tmux")
    assert (result, "Still missing: tmux 3.2+" in said) == (code, bool(code))


def test_a_newer_python_beside_an_old_one_is_enough(machine):
    machine.add("python3", "exit 1")
    machine.add("python3.12", f'exec {sys.executable} "$@"')
    assert machine.install("python") == (0, "")
