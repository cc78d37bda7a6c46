"""The Messages protocol, for the scripted model."""

import json
import uuid
from itertools import takewhile

from tests.support.model import Request, Shell, Tool, Wire, text_of


def _read(body):
    messages = body["messages"]
    fresh = list(takewhile(lambda message: message["role"] != "assistant", reversed(messages)))[::-1]

    def texts(among):
        return [text_of(message["content"]) for message in among if message["role"] != "assistant"]

    blocks = [block for message in fresh if isinstance(message["content"], list) for block in message["content"]]
    results = [text_of(block.get("content")) for block in blocks if block["type"] == "tool_result"]
    return Request(
        system=text_of(body.get("system")),
        users=texts(messages),
        new="\n".join(texts(fresh)),
        result="\n".join(results) if results else None,
        tools=bool(body.get("tools")),
        body=body,
    )


def _events(request, reply):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"

    if isinstance(reply, Shell):
        name, arguments = (reply.command, reply.arguments) if isinstance(reply, Tool) else ("Bash", None)
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(arguments or {"command": reply.command})}]
    else:
        block = {"type": "text", "text": ""}
        # Claude Code shows a reply, and tells its hooks of it, a whole line at a time.
        deltas = ({"type": "text_delta", "text": f"{piece}\n"} for piece in reply)
    usage = {"input_tokens": 1, "output_tokens": 1}
    if tokens := request.tokens:
        usage = {"input_tokens": tokens["input"], "output_tokens": tokens["output"]}
        usage["cache_read_input_tokens"] = tokens["cache_read"]
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    yield event("message_start", message=message | {"model": request.body["model"]})
    yield event("content_block_start", index=0, content_block=block)
    yield from (event("content_block_delta", index=0, delta=delta) for delta in deltas)
    yield event("content_block_stop", index=0)
    stop = "tool_use" if isinstance(reply, Shell) else "end_turn"
    yield event("message_delta", delta={"stop_reason": stop}, usage=usage)
    yield event("message_stop")


MESSAGES = Wire("/v1/messages", _read, _events)
