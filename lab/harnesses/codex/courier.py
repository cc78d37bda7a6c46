"""Codex's courier: it follows the conversation that the person sees, and starts a turn there for each message."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from websockets.exceptions import ConnectionClosed

from lab.harnesses.codex.client import Client, Refused
from lab.harnesses.codex.server import SOCKET
from lab.harnesses.codex.usage import Meter
from lab.harnesses.codex.words import spoken
from lab.runs import conversation, courier

_PAUSE_SECONDS = 0.3  # A prompt that a person queued starts just after a turn ends, and goes first.
_FROM_THE_MODEL = {
    *("agentMessage", "reasoning", "plan", "commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall"),
    *("collabAgentToolCall", "webSearch", "imageView", "imageGeneration"),
}
_PASSING = {
    *("usageLimitExceeded", "rateLimitExceeded", "serverOverloaded", "internalServerError"),
    *("flexUnavailable", "policyCapacityUnavailable"),
}
_CONNECTION_FAULTS = {
    *("httpConnectionFailed", "responseStreamConnectionFailed"),
    *("responseStreamDisconnected", "responseTooManyFailedAttempts"),
}


def may_pass(error: Mapping[str, Any]) -> bool:
    """Whether a failed turn is a limit or an outage."""
    kind, message = error.get("codexErrorInfo"), error["message"]
    if re.search("quota exceeded|insufficient_quota|billing", message, re.IGNORECASE):
        return False
    if not isinstance(kind, dict):
        return kind in _PASSING or bool(re.search("stream disconnected|timed out", message))
    statuses = [fault.get("httpStatusCode") for name, fault in kind.items() if name in _CONNECTION_FAULTS]
    return any(status in (None, 408, 429) or status >= 500 for status in statuses)


class Courier:
    def __init__(self, run: str, agent_pid: int, name: str, resume: str) -> None:
        self.run, self.name, self.resume = run, name, resume
        self._signal = partial(courier.signal, run)
        self.server: Client | None = Client(os.path.realpath(f"{run}/{SOCKET}"))
        self.thread: str | None = None
        self.seen: set[str] = set()
        self.renewed: set[str] = set()
        self.dialogs: set[str] = set()  # Threads that await a person. A subagent's dialog shows in the pane too.
        self.busy = False
        self.idle_since = 0.0
        self.offered: str | None = None  # The message whose turn has been asked for, until Codex shows it.
        self.unanswered = False
        self._held: list[str] = []  # Taken from the inbox for a turn that would not have them.
        self.meter = Meter(run)
        self.turns: dict[str, str] = {}  # The turn under way in each thread, subagents' too.
        for thread in self.server.call("thread/loaded/list")["data"]:
            self._follow_thread(self.server, thread)

    def hook(self, payload: dict[str, Any]) -> None:
        """The server tells all that a hook could."""

    def tick(self) -> None:
        if not (server := self.server):
            return
        try:
            for method, params in server.events():
                self._handle(server, method, params)
            if courier.requested(self.run, "interrupt"):
                self._interrupt(server)
            compact = courier.requested(self.run, "compact")
            if self.thread and not (self.busy or self.dialogs):
                if compact:
                    self._compact(server)
                elif time.monotonic() > self.idle_since + _PAUSE_SECONDS:
                    self._deliver(server)
            elif self.thread in self.turns and not (self.offered or self.dialogs):
                self._steer(server, self.turns[str(self.thread)])
        except ConnectionClosed:
            self.server = None
            self._signal("unknown", detail="its app server has ended, so it cannot be reached until it is restarted")

    def _interrupt(self, server: Client) -> None:
        for thread, turn in self.turns.items():
            with suppress(Refused):  # It has just ended.
                server.call("turn/interrupt", threadId=thread, turnId=turn)

    def _compact(self, server: Client) -> None:
        """Ask Codex to compact the thread, which runs as a turn of its own."""
        with suppress(Refused):
            server.call("thread/compact/start", threadId=self.thread)
            self.busy = True

    def _deliver(self, server: Client) -> None:
        if (text := self._held.pop(0) if self._held else courier.take(self.run)) is None:
            return
        message = courier.message_id(text)
        try:
            server.call("turn/start", threadId=self.thread, input=[{"type": "text", "text": text}])
        except Refused as error:
            self._signal("error", message=message, detail=f"Codex refused the message: {error}")
        else:
            self.offered, self.busy = message, True

    def _steer(self, server: Client, turn: str) -> None:
        if (text := courier.take_midway(self.run)) is None:
            return
        given = {"threadId": self.thread, "input": [{"type": "text", "text": text}]}
        try:
            server.call("turn/steer", **given, expectedTurnId=turn)
            self.offered = courier.message_id(text)
        except Refused:  # That turn has just ended, or is a compaction.
            self._held.append(text)

    def _handle(self, server: Client, method: str, params: dict[str, Any]) -> None:
        self.meter.handle(server, method, params, self.thread)
        if method == "turn/started":
            self.turns[params["threadId"]] = params["turn"]["id"]
        elif method == "turn/completed":
            self.turns.pop(params["threadId"], None)
        elif method in ("item/started", "item/completed") and params["threadId"] == self.thread:
            with suppress(KeyError, TypeError, AttributeError):
                for kind, text in spoken(params["item"], method == "item/completed"):
                    conversation.note(self.run, kind, text)

        if method == "thread/started":
            self._follow_thread(server, params["thread"]["id"])
        elif method == "thread/status/changed":
            self._status(server, params["threadId"], params["status"])
        elif not self.thread or params.get("threadId") != self.thread:
            return
        elif method == "turn/started":
            self.busy = True
            if not self.offered:
                self._signal_state()
        elif method == "item/started":
            self._item(params["item"])
        elif method == "turn/completed":
            self._ended(params["turn"])
        elif method.endswith("/requestApproval") and self.dialogs and (what := params.get("command")):
            self._signal("blocked", detail=f"Codex asks to run {what}")

    def _status(self, server: Client, thread: str, status: Mapping[str, Any]) -> None:
        if status["type"] == "notLoaded":
            self.seen.discard(thread)
            if thread == self.thread:
                self.thread = None
                self._signal_state()
        elif thread != self.thread and (thread not in self.seen or status["type"] == "active"):
            self._follow_thread(server, thread)
        if flags := status.get("activeFlags"):
            self.dialogs.add(thread)
            if thread == self.thread:
                self._answered()
            what = "for approval" if "waitingOnApproval" in flags else "a question"
            self._signal("blocked", detail=f"Codex asks {what}")
        elif thread in self.dialogs:
            self.dialogs.remove(thread)
            self._signal_state()

    def _follow_thread(self, server: Client, thread_id: str) -> None:
        """Follow a thread that was just opened or spoken to, unless it is one of Codex's own, such as for a title."""
        self.seen.add(thread_id)
        try:
            thread = server.call("thread/read", threadId=thread_id)["thread"]
        except Refused:  # It has closed already.
            return
        own = thread["ephemeral"] or thread.get("parentThreadId") or thread.get("threadSource") not in (None, "user")
        if own or thread_id == self.thread:
            return
        if not (thread.get("name") or thread["preview"]):
            # Only a saved thread can be joined, and naming a new one saves it.
            server.call("thread/name/set", threadId=thread_id, name=self.name)
        resumed = server.call("thread/resume", threadId=thread_id, excludeTurns=True)
        status = resumed["thread"]["status"]
        self.meter.joined(thread_id, resumed)
        if self.resume and thread_id not in self.renewed:
            self._renew_permissions(server, thread_id)
        if self.thread:
            self._signal("idle")  # What the new thread answers is no receipt for a message in the old one.
            with suppress(Refused):
                server.call("thread/unsubscribe", threadId=self.thread)
        self.thread, self.busy = thread_id, status["type"] == "active"
        self.offered, self.unanswered = None, False
        self._signal("session", id=thread_id, resumed=thread_id == self.resume)
        self._signal_state()

    def _renew_permissions(self, server: Client, thread_id: str) -> None:
        """Give a resumed thread today's permissions.

        A resumed thread keeps those that it had, so ask what a new one would get, which costs no turn.
        """
        new = server.call("thread/start", ephemeral=True)
        server.call("thread/unsubscribe", threadId=new["thread"]["id"])
        profile = (new.get("activePermissionProfile") or {}).get("id", ":")
        sandbox = {"sandboxPolicy": new["sandbox"]} if profile.startswith(":") else {"permissions": profile}
        approvals = {name: new[name] for name in ("approvalPolicy", "approvalsReviewer")}
        server.call("thread/settings/update", threadId=thread_id, **approvals, **sandbox)
        self.renewed.add(thread_id)

    def _item(self, item: Mapping[str, Any]) -> None:
        if item["type"] in _FROM_THE_MODEL:
            self._answered()
        elif item["type"] == "userMessage" and self.offered and self.offered in str(item["content"]):
            self._signal("accepted", message=self.offered)
            self.offered, self.unanswered = None, True

    def _answered(self) -> None:
        if self.unanswered:
            self.unanswered = False
            self._signal_state()

    def _ended(self, turn: Mapping[str, Any]) -> None:
        untaken = {"message": self.offered} if self.offered else {}
        self.busy, self.offered, self.unanswered, self.idle_since = False, None, False, time.monotonic()
        if turn["status"] == "failed":
            error = turn.get("error") or {"message": "the turn failed"}
            limited = error.get("codexErrorInfo") == "usageLimitExceeded" and self.meter.resets_at
            until = {"retry_at": self.meter.resets_at} if limited else {}
            self._signal("error", detail=error["message"], retry=may_pass(error), **until, **untaken)
        elif untaken and turn["status"] == "completed":
            self._signal("error", detail="Codex dropped the message, as when one of your hooks blocks it", **untaken)
        else:
            if untaken:
                self._signal("accepted", **untaken)
            self._signal("idle")
        if self.dialogs:
            self._signal_state()

    def _signal_state(self) -> None:
        if self.dialogs:
            self._signal("blocked", detail="Codex awaits an answer")
        elif not self.thread:
            self._signal("unknown", detail="it has no conversation open")
        else:
            self._signal("accepted" if self.unanswered else "working" if self.busy else "idle")
