"""A courier for the companion's tests. It signals what a hook names as `event`, and ignores the rest."""

import os

from lab.runs.courier import signal


class Courier:
    def __init__(self, run, agent_pid, word=None):
        self.run = run
        signal(run, "ready", agent=agent_pid, companion=os.getpid(), word=word)

    def hook(self, payload):
        signal(self.run, payload["event"])

    def tick(self):
        pass
