"""Codex's model calls and its subscription's limit, from its app server's notifications."""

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
        self._models: dict[str, str] = {}
        self._joined: set[str] = set()  # Threads whose next total is their past, unless a turn starts first.
        self._full_until: dict[str, float] = {}
        self._context: int | None = None

    @property
    def resets_at(self) -> float | None:
        """When every window of the subscription that is used up will have been reset."""
        return max(self._full_until.values(), default=None)

    def joined(self, thread: str, model: str | None) -> None:
        self._joined.add(thread)
        if model:
            self._models[thread] = model

    def handle(self, server: Client, method: str, params: Mapping[str, Any], main: str | None) -> None:
        if method == "thread/tokenUsage/updated":
            self._count(server, params["threadId"], params["tokenUsage"], main)
        elif method == "turn/started":
            self._joined.discard(params["threadId"])
        elif method == "thread/settings/updated" and params["threadSettings"].get("model"):
            self._models[params["threadId"]] = params["threadSettings"]["model"]
        elif method == "account/rateLimits/updated":
            for name in ("primary", "secondary"):
                window = params["rateLimits"].get(name)
                if window and window["usedPercent"] >= 100 and window.get("resetsAt"):
                    self._full_until[name] = window["resetsAt"]
                elif window:  # None means that there is no news of it.
                    self._full_until.pop(name, None)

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
        model = self._model(server, thread) or self._models.get(main or "")
        courier.signal(self._run, "usage", id=f"{thread}:{sum(total)}", model=model, **counts, **context)

    def _model(self, server: Client, thread: str) -> str:
        if thread not in self._models:
            self._models[thread] = ""
            with suppress(Refused):
                self._models[thread] = server.call("thread/read", threadId=thread)["thread"].get("model") or ""
        return self._models[thread]
