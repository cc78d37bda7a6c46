"""What goes wrong during the soak. Only processes of the soak's own world are ever signalled."""

import os
import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from random import Random

import psutil

from tests.soak.accidents import ACCIDENTS
from tests.soak.person import HABITS
from tests.soak.site import AGENT, processes

WEIGHTS = {"command": 35, "agent": 25, "eyes": 14, "disk": 14, "forge": 8, "tmux": 4} | dict.fromkeys(ACCIDENTS, 0.25)
"""An accident is rare because no other fault strikes until the person has dealt with it."""
WEIGHTS |= dict.fromkeys(HABITS, 2)
_PAGE = 4096


@contextmanager
def own_disk(folder, mebibytes):
    """A small file system, in this process's own mount namespace, that can be filled for real."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=700", "soak", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def _is_busy(process):
    """Whether it holds one of the locks under which things are changed, or is an agent with a command running."""
    with suppress(psutil.Error):
        if AGENT[-1] in process.cmdline():
            return bool(process.children())
        return any("lock" in file.path and "/eyes/" not in file.path for file in process.open_files())
    return False


class Faults:
    def __init__(self, site, random, can_fill):
        self.site, self.random, self.done = site, random, Counter()
        self._weights = {kind: weight for kind, weight in WEIGHTS.items() if can_fill or kind != "disk"}
        self._ballast = site.world.folder / "ballast"
        self._disk_size = shutil.disk_usage(site.world.folder).total
        self._ends = {}

    def choose(self):
        """Every other fault is of a kind that has yet to strike, so that a short run has them all."""
        untried = [kind for kind in self._weights if not self.done[kind]]
        drawn = self.random.choices(list(self._weights), list(self._weights.values()))[0]
        return self.random.choice(untried) if untried and self.done.total() % 2 else drawn, self.random.random()

    def strike(self, kind, luck):
        """False if there is nothing of that kind to strike just now. `luck` is from 0 to 1."""
        what = ""
        if kind in self._ends:
            return False
        if luck < 0.7 and kind in ("command", "disk"):
            self.wait_for(lambda: any(map(_is_busy, processes(self.site.world)["command"])), 2)
        if kind in ACCIDENTS:
            self.heal(everything=True)  # The person needs room on the disk to deal with it.
            self._note(f"{kind} begins")
            self.site.mishandled += (f"{kind}: {breach}" for breach in ACCIDENTS[kind](self.site, Random(luck)) or ())
        elif kind in HABITS:
            self.heal(everything=True)
            self._note(f"{kind} begins")
            HABITS[kind](self.site, Random(luck))
        elif kind == "forge":
            self.site.forge_is_up, self._ends[kind] = False, time.monotonic() + 3 + 6 * luck
        elif kind == "disk":
            self._fill(spare=int(luck * 1000) % 4 * _PAGE)
            self._ends[kind] = time.monotonic() + 0.5 + 2 * luck
        else:
            if not (victims := processes(self.site.world)[kind]):
                return False
            try:
                victim = self._pick(victims, luck)
                what = f"{victim.pid} in {victim.cwd()}: {' '.join(victim.cmdline()[1:])}"
                victim.kill()
            except psutil.NoSuchProcess:
                return False
        self.done[kind] += 1
        self._note(f"{kind} {what}")
        return True

    def _note(self, text):
        with (self.site.evidence / "faults.log").open("a") as log:
            print(f"{time.time():.3f} {text}", file=log)

    def pause(self, seconds):
        time.sleep(seconds)
        self.heal()

    def wait_for(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not (met := condition()) and time.monotonic() < deadline:
            self.pause(0.1)
        return met

    def heal(self, everything=False):
        for kind in [kind for kind, end in self._ends.items() if everything or time.monotonic() > end]:
            del self._ends[kind]
            if kind == "disk":
                self._ballast.unlink()
                self._resize(self._disk_size).check_returncode()
            else:
                self.site.forge_is_up = True

    def _pick(self, victims, luck):
        """Mostly one that is in the middle of something: left to chance, that would be rare."""
        busy = list(filter(_is_busy, victims)) if luck < 0.7 else []
        return (busy or victims)[int(luck * 1000) % len(busy or victims)]

    def _resize(self, size):
        command = ["mount", "--options-mode=ignore", "-o", f"remount,size={size}", self.site.world.folder]
        return subprocess.run(command, capture_output=True)

    def _fill(self, spare):
        # A gigabyte of ballast takes seconds, and misses the busy moment. A disk that has just grown refuses to shrink.
        self._resize(shutil.disk_usage(self.site.world.folder).used + 2**22)
        with self._ballast.open("wb", buffering=0) as ballast:
            size, step = 0, 2**26
            while step >= _PAGE:
                try:
                    os.posix_fallocate(ballast.fileno(), size, step)
                    size += step
                except OSError:
                    step //= 4
            ballast.truncate(max(size - spare, 0))
