"""The service's files are written into the test's own HOME. No service manager ever loads them."""

import os
import plistlib
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.agents import launches, scripted
from tests.support.callers import seat_env
from tests.support.world import write


def service(world, root, verb, *args, manager="systemd", **options):
    return world.json("service", verb, "--manager", manager, *args, cwd=root, **options)


@pytest.mark.parametrize("name", ["lab", 'my lab 100% $HOME "é" it\'s'])
def test_systemd_accepts_the_unit(world, name):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") and os.uname().sysname == "Linux" else pytest.skip)("no systemd-analyze")
    lab = world.lab("api", name=name)
    unit = service(world, lab, "install", env={"PATH": world.env["PATH"] + ':/a b/"c"/50%\\'})["path"]
    runtime = world.folder / "runtime"
    runtime.mkdir(mode=0o700)
    command = ["systemd-analyze", "--user", "verify", unit]
    done = subprocess.run(command, env=world.env | {"XDG_RUNTIME_DIR": str(runtime)}, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_what_the_file_runs_brings_the_lab_back_with_the_keys_file(world, manager):
    servers = {"work": {"kind": "gitea", "url": "http://127.0.0.1:1", "token_env": "WORK_TOKEN"}}
    world.settings(world.home, {"servers": servers})
    lab = world.lab("api", settings=scripted())
    installed = service(world, lab, "install", manager=manager, env={"WORK_TOKEN": "hunter2", "MODEL_KEY": "hunter2"})
    text = Path(installed["path"]).read_text()
    assert "hunter2" not in text and installed["missing_keys"] == ["WORK_TOKEN"]
    assert installed["keys_file"] in installed["message"] and not launches(world)

    write(Path(installed["keys_file"]), "export WORK_TOKEN=a\r\nMODEL_KEY='from the file'\r\n")
    if manager == "launchd":
        job = plistlib.loads(text.encode())
        command, folder = job["ProgramArguments"], job["WorkingDirectory"]
    else:
        keys = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
        command, folder = shlex.split(keys["ExecStart"]), keys["WorkingDirectory"]
    world.call(*command, cwd=folder)
    assert {each["name"]: each["env"]["MODEL_KEY"] for each in launches(world)} == dict.fromkeys(
        ("lab", "api"), "from the file"
    )
    status = service(world, lab, "status", manager=manager)
    assert (status["status"], status["last_start"]["exit_status"], status["missing_keys"]) == ("installed", 0, [])

    write(Path(installed["keys_file"]), "not a variable\n")
    world.call(*command, cwd=folder, check=False)
    assert "keys.env:1: not a variable" in (lab / ".ace-local/overseer/service.log").read_text()


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_places_are_carried_and_other_variables_that_logins_need_are_named(world, manager):
    root = world.repo("api")
    carried = {"CODEX_HOME": "/srv/codex", "SSL_CERT_FILE": "/srv/ca.pem", "http_proxy": "http://127.0.0.1:3128"}
    env = carried | {"HTTPS_PROXY": "http://me:hunter2@127.0.0.1:3128", "SSH_AUTH_SOCK": str(world.folder / "agent")}
    installed = service(world, root, "install", manager=manager, env=env)
    text = Path(installed["path"]).read_text()
    assert all(value in text for value in carried.values()) and "hunter2" not in text + installed["message"]
    assert installed["missing_variables"] == ["HTTPS_PROXY", "SSH_AUTH_SOCK"]

    write(Path(installed["keys_file"]), f"HTTPS_PROXY={env['HTTPS_PROXY']}\n")
    status = service(world, root, "status", manager=manager, env=env | {"CLAUDE_CONFIG_DIR": "/srv/claude"})
    assert status["message"].endswith(": CLAUDE_CONFIG_DIR, SSH_AUTH_SOCK.")


def test_install_and_remove_can_be_repeated_and_touch_only_their_own_file(world):
    root, units = world.repo("api"), world.home / ".config/systemd/user"
    assert service(world, root, "status")["status"] == "not_installed"
    assert '"--scope" "project"' in service(world, root, "install", "--dry-run")["text"] and not units.exists()
    for _ in range(2):
        unit = Path(service(world, root, "install")["path"])
    link = units / "default.target.wants" / unit.name
    assert link.resolve() == unit
    assert service(world, world.repo("other/api"), "install")["path"] != str(unit)

    link.unlink()
    assert "not enabled" in service(world, root, "status", code=1)["message"]
    service(world, root, "install")
    unit.write_text(unit.read_text().replace('ExecStart="', 'ExecStart="/gone'))
    assert "another installation" in service(world, root, "status", code=1)["message"]
    assert service(world, root, "remove", "--dry-run")["status"] == "dry_run" and unit.exists()
    assert [service(world, root, "remove")["status"] for _ in range(2)] == ["removed", "not_installed"]
    assert not os.path.lexists(link) and len(list(units.glob("*.service"))) == 1

    unit.write_text("[Service]\n")
    for verb in ("install", "remove"):
        assert "did not write this file" in service(world, root, verb, code=1)["message"]
    assert unit.read_text() == "[Service]\n"


def test_install_refuses_an_agent_and_a_folder_that_is_no_root(world):
    root = world.repo("api")
    assert "only the Captain" in service(world, root, "install", env=seat_env(root), code=1)["message"]
    assert "neither a lab nor a project" in service(world, world.home, "install", code=1)["message"]
