"""Opening or resuming a conversation with the profile's model and thinking level, and reading the agent's errors."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acp import RequestError, schema

from lab.errors import OverseerError
from lab.harnesses.acp import Options
from lab.text import one_line, suggest
from overseer.acp.agent import Agent

_LOGIN_NEEDED, _NO_SUCH_METHOD = -32000, -32601
_LASTING = re.compile("insufficient_quota|credit balance|billing", re.IGNORECASE)
_PASSING = re.compile(
    r"\b(408|429|5\d\d)\b|(rate|usage).?limit|too many requests|overloaded|unavailable|server.?error|timed? ?out"
    r"|connect|network|fetch failed|socket|terminated",
    re.IGNORECASE,
)
ConfigOptions = Sequence[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]


@dataclass(frozen=True)
class Conversation:
    id: str
    resumed: bool
    has_guide: bool
    """Whether the agent took the guide as a system prompt."""
    choices: ConfigOptions


async def open_conversation(agent: Agent, abilities: schema.AgentCapabilities, options: Options) -> Conversation:
    """Resume the conversation that `options` name, or else begin a new one."""
    offered = abilities.session_capabilities or schema.SessionCapabilities()
    params: dict[str, object] = {"cwd": os.getcwd(), "mcpServers": []}
    if options.guide and offered.system_prompt is not None:
        params["systemPrompt"] = {"mode": "append", "content": [{"type": "text", "text": guide_text(options.guide)}]}
    has_guide = "systemPrompt" in params
    if options.resume and (offered.resume is not None or abilities.load_session):
        method = "session/load" if offered.resume is None else "session/resume"  # Their replies are alike.
        try:
            reply = await agent.request(method, schema.LoadSessionResponse, sessionId=options.resume, **params)
            return Conversation(options.resume, True, has_guide, reply.config_options or ())
        except RequestError as error:
            if error.code == _LOGIN_NEEDED:
                raise
    new = await agent.request("session/new", schema.NewSessionResponse, **params)
    return Conversation(new.session_id, False, has_guide, new.config_options or ())


def guide_text(path: str) -> str:
    return Path(path).read_bytes().decode(errors="replace")


async def configure(agent: Agent, conversation: Conversation, options: Options) -> ConfigOptions:
    """Set the model, and then the thinking level, whose choices depend on it. Return the choices after that."""
    choices = conversation.choices
    for category, what, value in (("model", "model", options.model), ("thought_level", "level", options.thinking)):
        choice = choice_of(choices, category)
        if value and choice:
            known = [each.value for group in choice.options for each in getattr(group, "options", [group])]
            if value not in known:
                raise OverseerError(f"the agent has no {what} '{value}'", one_line(suggest(value, known), 500))
            if value != choice.current_value:
                params = {"sessionId": conversation.id, "configId": choice.id, "value": value}
                reply = await agent.request(
                    "session/set_config_option", schema.SetSessionConfigOptionResponse, **params
                )
                choices = reply.config_options or choices
        elif value and category == "model":
            await _set_model(agent, conversation.id, value)
    return choices


async def _set_model(agent: Agent, session: str, model: str) -> None:
    """The protocol's earlier way, which many agents still use."""
    try:
        await agent.connection.send_request("session/set_model", {"sessionId": session, "modelId": model})
    except RequestError as error:
        if error.code != _NO_SUCH_METHOD:
            raise
        remedy = "Put {model} in the harness's command, or remove the profile's model"
        raise OverseerError("the agent takes no model over the protocol", remedy) from None


def choice_of(choices: ConfigOptions, category: str) -> schema.SessionConfigOptionSelect | None:
    selects = (each for each in choices if isinstance(each, schema.SessionConfigOptionSelect))
    return next((each for each in selects if category in (each.category, each.id)), None)


def explain(error: RequestError) -> tuple[str, bool]:
    """What went wrong, and whether it is a limit or an outage, which may pass by itself."""
    text = str(error)
    with suppress(ValueError, TypeError, KeyError):  # Gemini CLI passes on the whole body of the API's reply.
        text = str(json.loads(text)["error"]["message"])
    more = error.data.get("details") or error.data.get("message") if isinstance(error.data, dict) else error.data
    text = one_line(f"{text}: {more}" if more and str(more) not in text else text, 1000)
    code = error.code if isinstance(error.code, int) else 0
    if code == _LOGIN_NEEDED and re.search("auth|log.?in|key", text, re.IGNORECASE):
        return f"{text.rstrip('.')}. Give the agent its key, or run it once by itself to log in", False
    if 400 <= code < 600:  # Gemini CLI gives the HTTP status as the code.
        return f"{code}: {text}", (code in (408, 429) or code >= 500) and not _LASTING.search(text)
    return text, bool(_PASSING.search(text)) and not _LASTING.search(text)
