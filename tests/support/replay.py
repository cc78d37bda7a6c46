"""Judging a run from signals that were never written to a folder."""

from lab.runs.fold import Fold
from lab.runs.state import _judge


def replay(sent, signals, untaken, taken_by, alive, now):
    fold = Fold()
    fold.add(sent, signals)
    return _judge(fold, untaken, taken_by, alive, now)
