"""The agent's end of the connection, as the courier calls it.

The SDK's own client class cannot send `session/set_model`, and drops the `usage` of a prompt's reply. Both have left
the protocol, but Gemini CLI and OpenCode use them. So requests go through the SDK's plain JSON-RPC connection.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import TypeVar

import acp
from acp import schema
from acp.client.router import build_client_router
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

Reply = TypeVar("Reply", bound=BaseModel)


@dataclass(frozen=True)
class TurnEnd:
    stop_reason: str
    usage: schema.Usage | None


@dataclass(frozen=True)
class Agent:
    connection: Connection

    async def request(self, method: str, reply: type[Reply], **params: object) -> Reply:
        """Call a method. `params` have the protocol's spelling."""
        return _parse(reply, await self.connection.send_request(method, params))

    async def initialize(self) -> schema.InitializeResponse:
        return await self.request(
            "initialize",
            schema.InitializeResponse,
            protocolVersion=acp.PROTOCOL_VERSION,
            clientInfo={"name": "lab-overseer", "title": "Overseer", "version": version("lab-overseer")},
            clientCapabilities={"session": {"tokenUsage": {}}},
        )

    async def prompt(self, session: str, text: str) -> TurnEnd:
        """Run a turn to its end."""
        blocks = [{"type": "text", "text": text.encode(errors="replace").decode()}]
        try:
            result = await self.connection.send_request("session/prompt", {"sessionId": session, "prompt": blocks})
        finally:
            await asyncio.sleep(0)  # Each update that came before the reply is a task, which must run first.
        stop_reason, usage = _parse(schema.PromptResponse, result).stop_reason, None
        with suppress(ValidationError):  # The turn then counts as an unpriced call.
            usage = _parse(schema.Usage, result.get("usage"))
        return TurnEnd(stop_reason, usage)

    async def cancel(self, session: str) -> None:
        await self.connection.send_notification("session/cancel", {"sessionId": session})


@asynccontextmanager
async def spawn(client: object, argv: list[str]) -> AsyncIterator[tuple[Agent, asyncio.subprocess.Process]]:
    """Run an agent, with its stderr in a pipe. `client` has `session_update` and `request_permission`."""
    router = build_client_router(client)  # type: ignore[arg-type]
    spawned = acp.spawn_stdio_connection(router, *argv, env=os.environ, stderr=asyncio.subprocess.PIPE)
    async with spawned as (connection, process):
        yield Agent(connection), process


def _parse(reply: type[Reply], result: object) -> Reply:
    return reply.model_validate(result or {}, context=acp.WIRE_VALIDATION_CONTEXT)
