"""Codex's model calls and its subscription's limit, from its app server's notifications."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lab.harnesses.codex.client import Client, Refused
from lab.runs import courier

_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")


class Meter:
    """Counts the growth of each thread's total: Codex repeats its last call on an interrupt, error or compaction."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._totals: dict[str, list[int]] = {}
        self._settings: dict[str, Mapping[str, Any]] = {}
        self._rerouted: dict[str, str] = {}  # The model that answers in place of a thread's own, for this turn.
        self._joined: set[str] = set()  # Threads whose next total is their past, unless a turn starts first.
        self._full_until: dict[str, dict[str, float]] = {}  # By quota, the latest news last, and by window.
        self._context: int | None = None

    @property
    def resets_at(self) -> float | None:
        """When the quota that was last said to be used up will have all its windows reset."""
        ends = (max(windows.values(), default=0) for windows in reversed(self._full_until.values()))
        return next((end for end in ends if end > time.time()), None)

    def joined(self, thread: str, settings: Mapping[str, Any]) -> None:
        self._joined.add(thread)
        self._settings[thread] = settings

    def handle(self, server: Client, method: str, params: Mapping[str, Any], main: str | None) -> None:
        if method == "thread/tokenUsage/updated":
            self._count(server, params["threadId"], params["tokenUsage"], main)
        elif method == "turn/started":
            self._joined.discard(params["threadId"])
            self._rerouted.pop(params["threadId"], None)
        elif method == "model/rerouted":
            self._rerouted[params["threadId"]] = params["toModel"]
        elif method == "thread/settings/updated":
            self._settings[params["threadId"]] = params["threadSettings"]
        elif method == "account/rateLimits/updated":
            self._note_limits(params["rateLimits"])

    def _note_limits(self, limits: Mapping[str, Any]) -> None:
        quota = limits.get("limitId") or "codex"
        self._full_until[quota] = full_until = self._full_until.pop(quota, {})
        for name in ("primary", "secondary"):
            window = limits.get(name)
            if window and window["usedPercent"] >= 100 and window.get("resetsAt"):
                full_until[name] = window["resetsAt"]
            elif window:  # None means that there is no news of it.
                full_until.pop(name, None)

    def _count(self, server: Client, thread: str, usage: Mapping[str, Any], main: str | None) -> None:
        total, last = ([usage[part].get(name) or 0 for name in _COUNTS] for part in ("total", "last"))
        if thread in self._totals:
            growth = [max(now - before, 0) for now, before in zip(total, self._totals[thread], strict=True)]
        else:
            growth = [0] * len(_COUNTS) if thread in self._joined else last
        self._totals[thread] = total
        context = {}
        if thread == main and (any(growth) or usage["last"]["totalTokens"] != self._context):
            self._context = usage["last"]["totalTokens"]
            context = {"context": self._context, "context_limit": usage.get("modelContextWindow")}
        if not any(growth):
            if context:
                courier.signal(self._run, "context", **context)
            return
        whole_input, output, read, written = growth
        counts = {"input": max(whole_input - read - written, 0), "output": output}
        counts |= {"cache_read": read, "cache_write": written}
        served = self._served_by(server, thread, main)
        courier.signal(self._run, "usage", id=f"{thread}:{sum(total)}", **served, **counts, **context)

    def _served_by(self, server: Client, thread: str, main: str | None) -> dict[str, str | None]:
        """Return a call's model and service tier. What a subagent's thread does not tell is as in the main one."""
        if thread not in self._settings:
            self._settings[thread] = {}
            with suppress(Refused):
                read = server.call("thread/read", threadId=thread)["thread"]
                self._settings[thread] = {name: read[name] for name in ("model", "modelProvider") if read.get(name)}
        settings = {**self._settings.get(main or "", {}), **self._settings[thread]}
        model, provider = self._rerouted.get(thread) or settings.get("model"), settings.get("modelProvider")
        if model and provider not in (None, "openai"):
            model = f"{provider}/{model}"
        return {"model": model, "service_tier": settings.get("serviceTier")}
