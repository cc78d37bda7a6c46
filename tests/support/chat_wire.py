"""The chat-completions protocol, for the scripted model."""

import json
import uuid
from itertools import takewhile

from tests.support.model import Request, Shell, Tool, Wire, text_of


def _read(body):
    messages = body["messages"]
    fresh = list(takewhile(lambda message: message["role"] != "assistant", reversed(messages)))[::-1]

    def texts(among, *roles):
        return [text_of(message["content"]) for message in among if message["role"] in roles]

    results = texts(fresh, "tool")
    return Request(
        system="\n".join(texts(messages, "system", "developer")),
        users=texts(messages, "user"),
        new="\n".join(texts(fresh, "user")),
        result="\n".join(results) if results else None,
        tools=bool(body.get("tools")),
        body=body,
    )


def _events(request, reply):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return "data: " + json.dumps({"id": "chat", "object": "chat.completion.chunk", "choices": [choice]})

    if isinstance(reply, Shell):
        function = {"name": "bash", "arguments": json.dumps({"command": reply.command, "description": "Run it"})}
        if isinstance(reply, Tool):
            function = {"name": reply.command, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
        yield chunk({"role": "assistant", "tool_calls": [call]})
        yield chunk({}, "tool_calls")
    else:
        yield from (chunk({"role": "assistant", "content": piece}) for piece in reply)
        yield chunk({}, "stop")
    if tokens := request.tokens:
        usage = {"prompt_tokens": tokens["input"] + tokens["cache_read"], "completion_tokens": tokens["output"]}
        usage["prompt_tokens_details"] = {"cached_tokens": tokens["cache_read"]}
        usage["completion_tokens_details"] = {"reasoning_tokens": 7}
        yield "data: " + json.dumps({"id": "chat", "object": "chat.completion.chunk", "choices": [], "usage": usage})
    yield "data: [DONE]"


CHAT = Wire("/chat/completions", _read, _events)
