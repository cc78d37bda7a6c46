"""The protocol's client: it starts one turn at a time, and signals what becomes of it."""

import asyncio
import re
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema
from pydantic import ValidationError

from lab.errors import OverseerError, describe
from lab.harnesses.acp import Options
from lab.runs import courier
from lab.runs.conversation import as_command, note
from lab.text import one_line
from overseer.acp import conversation, requests, rules
from overseer.acp.agent import Agent
from overseer.acp.asking import Asker
from overseer.acp.meters import GeminiMeter, Meter
from overseer.acp.screen import Screen

_TICK_SECONDS = 0.1
_REVIVE_EVERY = 5
_HEARTBEAT_SECONDS = 30
_REPLAY_SECONDS = 0.3
_MOST_RETRIES = 2
_GEMINI = "gemini-cli"
_IDLE, _WORKING = "idle · Enter sends, Ctrl-J is a new line, Ctrl-D ends the agent", "working · Esc interrupts"
_AFRESH = "Your earlier conversation was full, so this is a new one. Read the state with `overseer observe --brief`."
_GUIDE = "These are your standing instructions, called your guide. `overseer guide --mine` prints them again."


@dataclass
class _Turn:
    ours: bool
    """False if a person typed its message."""
    answered: bool = False
    signalled_at: float = 0
    """When `working` was last signalled."""
    cancelled: bool = False
    outage: str = ""
    """Why the courier gave it up."""
    refusals: list[str] = field(default_factory=list)
    """What the Captain said when refusing, which the agent has yet to hear."""
    tools: dict[str, schema.ToolCallUpdate] = field(default_factory=dict)
    """What is known of each tool call. An update holds only what has changed."""
    shown: set[str] = field(default_factory=set)


class Courier:
    def __init__(self, run: Path, options: Options, screen: Screen) -> None:
        self.ready = False
        self._run, self._options, self._screen = run, options, screen
        self._asker = Asker(run, screen)
        self._agent: Agent
        self._hello: schema.InitializeResponse
        self._conversation: conversation.Conversation | None = None
        self._meter: Meter | None = None
        self._turn: _Turn | None = None
        self._typed: deque[str] = deque()
        self._owes_guide, self._afresh = False, False
        self._context, self._updates = 0, 0
        self._commands: list[str] = []
        self._saying: list[str] = []

    async def serve(self, agent: Agent) -> None:
        self._agent = agent
        self._hello = await agent.initialize()
        if self._hello.protocol_version != PROTOCOL_VERSION:
            raise OverseerError(f"it speaks version {self._hello.protocol_version} of ACP, not {PROTOCOL_VERSION}")
        self.ready = True
        self._screen.set_status(_IDLE)
        self._signal("ready")
        turn: asyncio.Task[None] | None = None
        revive_at = time.monotonic() + _REVIVE_EVERY
        try:
            while True:
                if turn and turn.done():
                    turn.result()
                    turn = None
                with suppress(OSError):  # The run's folder was deleted. A person can still talk to the agent.
                    turn = self._tick(turn)
                if time.monotonic() >= revive_at:
                    revive_at = time.monotonic() + _REVIVE_EVERY
                    courier.revive_eyes()
                    if turn and self._meter:
                        self._meter.poll()
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            if turn:
                turn.cancel()
                await asyncio.gather(turn, return_exceptions=True)

    def _tick(self, turn: asyncio.Task[None] | None) -> asyncio.Task[None] | None:
        """Start the next turn, if none is under way. A second prompt would cancel the first."""
        run = str(self._run)
        if courier.requested(run, "interrupt"):
            self.interrupt()
        compact = courier.requested(run, "compact")
        if turn:
            return turn
        if compact and "compact" not in self._commands:
            compact = False
            if not (self._typed or self._screen.has_draft):
                self._leave_conversation()
        if self._typed or compact:
            return asyncio.create_task(self._take_turn(self._typed.popleft() if self._typed else "/compact", None))
        text = courier.take(run)
        return None if text is None else asyncio.create_task(self._take_turn(text, courier.message_id(text)))

    def _leave_conversation(self) -> None:
        """Have the next message begin a new conversation, for an agent that cannot compact a full one."""
        if self._meter:
            self._meter.poll()
        self._conversation, self._meter, self._context, self._afresh = None, None, 0, True
        self._options = replace(self._options, resume=None)
        self._signal("context", context=None)
        self._screen.note("This conversation is full. The next message begins a new one.")

    def close(self) -> None:
        self._asker.withdraw()
        if self._meter:
            self._meter.poll()

    # What a person does.

    def typed(self, text: str, after_question: bool) -> None:
        if after_question and self._asker.take(text):
            return
        self._typed.append(text)
        if self._turn:
            self._screen.note(f"Held until this turn ends: {one_line(text, 200)}")

    def interrupt(self) -> None:
        if self._turn:
            self._turn.refusals.clear()
            self._cancel(self._turn)

    def _cancel(self, turn: _Turn) -> None:
        turn.cancelled = True
        self._asker.withdraw()
        if self._conversation:
            self._cancelling = asyncio.ensure_future(self._agent.cancel(self._conversation.id))

    # Turns.

    async def _take_turn(self, text: str, message: str | None) -> None:
        """Run one turn and signal its outcome. `message` is the id of the inbox message that it answers, if any."""
        self._screen.set_status(_WORKING)
        named = {"message": message} if message else {}
        failure: tuple[str, bool] | None = None
        try:
            session, meter = await self._open()
            self._screen.message(text)
            self._note("typed", text)
            self._signal("accepted", **named)
            while text:
                self._turn = turn = _Turn(ours=bool(message))
                failure = await self._prompt(session, meter, turn, text)
                text = "\n\n".join(turn.refusals)
                if text:
                    self._screen.message(text)
        except RequestError as error:
            failure = conversation.explain(error)
        except ValidationError as error:
            failure = f"the agent's reply does not follow the protocol: {one_line(str(error), 300)}", False
        except ConnectionError:
            raise
        except (OverseerError, OSError) as error:
            failure = describe(error), False
        self._turn = None
        self._note("said", "")
        self._screen.end_line()
        self._screen.set_status(_IDLE)
        if failure:
            self._screen.warn(f"The turn failed: {failure[0]}")
            self._signal("error", detail=failure[0], retry=failure[1], **named)
        else:
            self._signal("idle")

    async def _open(self) -> tuple[str, Meter]:
        """Done for the first message, and again for each until it works, as it may once a person has logged in."""
        options = self._options
        if not self._conversation:
            abilities = self._hello.agent_capabilities or schema.AgentCapabilities()
            self._conversation = opened = await conversation.open_conversation(self._agent, abilities, options)
            self._owes_guide = bool(options.guide) and not opened.has_guide
            self._signal("session", id=opened.id, **({"resumed": opened.resumed} if options.resume else {}))
            seen = -1
            while opened.resumed and seen != self._updates:  # A replay that outlasts the reply is no answer.
                seen = self._updates
                await asyncio.sleep(_REPLAY_SECONDS)
            if options.resume:
                self._screen.note("The conversation was resumed." if opened.resumed else "It has started afresh.")
        if not self._meter:
            choices = await conversation.configure(self._agent, self._conversation, options)
            if options.thinking and not conversation.choice_of(choices, "thought_level"):
                self._screen.warn(f"This agent offers no thinking level, so '{options.thinking}' does not apply.")
            model = conversation.choice_of(choices, "model")
            name = model.current_value if model else options.model or ""
            kind = GeminiMeter if self._is_gemini else Meter
            self._meter = kind(self._run, self._conversation.id, self._conversation.resumed, name)
        return self._conversation.id, self._meter

    async def _prompt(self, session: str, meter: Meter, turn: _Turn, text: str) -> tuple[str, bool] | None:
        """Send a prompt. Return why the turn failed and whether that may pass, or None if it ended well."""
        guide = self._options.guide if self._owes_guide and not text.startswith("/") else None
        if self._afresh and not text.startswith("/"):
            text, self._afresh = f"{_AFRESH}\n\n{text}", False
        if guide:
            text = f"{_GUIDE}\n\n<guide>\n{conversation.guide_text(guide)}\n</guide>\n\n{text}"
        reply = None
        meter.begin_turn()
        try:
            reply = await self._agent.prompt(session, text)
        except RequestError:
            if not turn.cancelled:
                raise
        finally:
            self._asker.withdraw()
            meter.end_turn(reply.usage if reply else None, turn.answered, bool(turn.tools), turn.cancelled)
        if turn.outage:
            return turn.outage, True
        if not reply or turn.cancelled or reply.stop_reason == "cancelled":
            self._screen.note("Interrupted.")
            return None
        if reply.stop_reason == "refusal":
            return "the model refused to go on", False
        if not turn.answered and meter.turn_tokens["output"]:  # It answered with no words.
            self._model_answered(turn)
        if reply.stop_reason != "end_turn":
            self._screen.warn(f"The turn was cut short: {reply.stop_reason}")
        self._owes_guide &= not (guide and turn.answered)  # An agent may forget a turn that it did not finish.
        return None

    @property
    def _is_gemini(self) -> bool:
        return bool(self._hello.agent_info and self._hello.agent_info.name == _GEMINI)

    # What the agent sends.

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self._updates += 1
        turn, meter = self._turn, self._meter
        if isinstance(update, schema.AvailableCommandsUpdate):
            self._commands = [command.name for command in update.available_commands]
        if not (meter and self._conversation and session_id == self._conversation.id):
            return
        if isinstance(update, schema.UsageUpdate):
            # The conversation was compacted, and the guide with it.
            if 0 < update.used < self._context / 2 and self._options.guide and not self._conversation.has_guide:
                self._owes_guide = True
            self._context = update.used or self._context
            meter.update(update)
            meter.poll()
        elif isinstance(update, schema.SessionUpdateTokenUsage):
            meter.count_call(update)
        elif isinstance(update, schema.ConfigOptionUpdate):
            model = conversation.choice_of(update.config_options, "model")
            meter.model = model.current_value if model else meter.model
        elif turn and isinstance(update, schema.AgentMessageChunk):
            self._model_answered(turn)
            self._saying.append(getattr(update.content, "text", f"[{update.content.type}]"))
            self._screen.stream(self._saying[-1])
        elif turn and isinstance(update, schema.AgentThoughtChunk):
            self._thought(turn, getattr(update.content, "text", ""))
        elif turn and isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._model_answered(turn)
            meter.poll()
            self._show_tool(turn, self._tool(turn, update))

    def _model_answered(self, turn: _Turn) -> None:
        """Signal `working`, and again now and then, so that a long turn is not taken for a silent one."""
        due = not turn.answered or time.monotonic() >= turn.signalled_at + _HEARTBEAT_SECONDS
        turn.answered = True
        if due and not self._asker.waiting:
            turn.signalled_at = time.monotonic()
            self._signal("working")

    def _thought(self, turn: _Turn, text: str) -> None:
        """Watch the agent's thoughts for an outage.

        They prove no answer: Gemini CLI reports its retries as thoughts, for over three minutes.
        """
        retry = re.match(r"\s*\[Retry (\d{1,3})/\d+\]\s*(.*)", text, re.DOTALL) if self._is_gemini else None
        if not retry:
            return
        self._screen.note(one_line(text, 300))
        if turn.ours and not turn.answered and int(retry[1]) > _MOST_RETRIES:
            turn.outage = f"the model's host kept failing: {one_line(retry[2], 300)}"
            self._cancel(turn)

    def _tool(self, turn: _Turn, update: Any) -> schema.ToolCallUpdate:
        known = turn.tools.get(update.tool_call_id) or schema.ToolCallUpdate(tool_call_id=update.tool_call_id)
        changes = {name: getattr(update, name) for name in type(known).model_fields}
        call = known.model_copy(update={name: value for name, value in changes.items() if value is not None})
        over = call.status in ("completed", "failed")
        turn.tools[call.tool_call_id] = schema.ToolCallUpdate(tool_call_id=call.tool_call_id) if over else call
        return call

    def _show_tool(self, turn: _Turn, call: schema.ToolCallUpdate) -> None:
        if call.status != "pending" and call.tool_call_id not in turn.shown:
            turn.shown.add(call.tool_call_id)
            given = call.raw_input if isinstance(call.raw_input, dict) and "command" in call.raw_input else None
            self._note("command", as_command("", given) if given else call.title or call.kind or "a tool")
            self._screen.note(f"• {one_line(call.title or call.kind or 'a tool', 300)}")
        if call.status in ("completed", "failed"):
            texts = (getattr(getattr(item, "content", None), "text", "") for item in call.content or ())
            lines = "\n".join(texts).strip().splitlines() or (["failed"] if call.status == "failed" else [])
            self._note("result", "\n".join(lines))
            for line in lines if len(lines) <= 6 else [*lines[:2], f"… {len(lines) - 5} more lines", *lines[-3:]]:
                self._screen.note(f"    {one_line(line, 200)}")

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        turn, wanted = self._turn, self._options
        if not turn or turn.cancelled:
            return _chosen(None)
        self._model_answered(turn)
        request = requests.read_request(self._tool(turn, tool_call), title_is_command=self._is_gemini)
        # The rules never choose an "always", which an agent may write into the user's settings.
        once = {option.kind: option.option_id for option in reversed(options)}
        if "allow_once" in once and rules.allows(wanted.permissions, request, Path.cwd(), wanted.verify):
            return _chosen(once["allow_once"])
        only_always = "allow_always" in once and "allow_once" not in once
        answer = await self._asker.ask(replace(request, yes_is_remembered=only_always))
        if self._turn is turn:
            self._signal("working")
        if answer is None or turn.cancelled:
            return _chosen(None)
        if answer.words:  # The protocol has no room for a reason, so it becomes the next prompt.
            turn.refusals.append(f"The Captain did not let you {requests.summary(request)}, and said: {answer.words}")
            self._cancel(turn)
            return _chosen(None)
        allowed = once.get("allow_once") or once.get("allow_always")  # With no other way to say the person's yes.
        return _chosen(allowed if answer.allowed else once.get("reject_once"))

    def _note(self, kind: str, text: str) -> None:
        """Note it after what the agent has said meanwhile, which comes in pieces."""
        note(str(self._run), "said", "".join(self._saying))
        self._saying.clear()
        note(str(self._run), kind, text)

    def _signal(self, event: str, **fields: object) -> None:
        with suppress(FileNotFoundError):  # The run's folder was deleted.
            courier.signal(str(self._run), event, **fields)


def _chosen(option: str | None) -> schema.RequestPermissionResponse:
    if option is None:
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
    return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=option))
