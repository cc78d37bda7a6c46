"""The Responses protocol, for the scripted model."""

import json
import uuid
from itertools import takewhile

from tests.support.model import Request, Shell, Tool, Wire, text_of


def _read(body):
    items = body["input"]

    def from_model(item):
        return item.get("role") == "assistant" or item.get("type") == "function_call"

    def texts(among, *roles):
        return [text_of(item.get("content")) for item in among if item.get("role") in roles]

    fresh = list(takewhile(lambda item: not from_model(item), reversed(items)))[::-1]
    results = [text_of(item["output"]) for item in fresh if item.get("type") == "function_call_output"]
    return Request(
        system="\n".join([body.get("instructions") or "", *texts(items, "system", "developer")]),
        users=texts(items, "user"),
        new="\n".join(texts(fresh, "user")),
        result="\n".join(results) if results else None,
        tools=any(part.get("tools") for part in (body, *items)),  # Newer models get them as an item.
        body=body,
    )


def _events(request, reply):
    def event(kind, **fields):
        return f"event: response.{kind}\ndata: " + json.dumps({"type": f"response.{kind}", **fields})

    name = uuid.uuid4().hex
    yield event("created", response={"id": f"resp_{name}"})
    if isinstance(reply, Shell):
        arguments = {"cmd": reply.command, "yield_time_ms": 30_000}
        if reply.escalate:
            arguments |= {"sandbox_permissions": "require_escalated", "justification": "Run it"}
        item = {"type": "function_call", "call_id": name, "name": "exec_command", "arguments": json.dumps(arguments)}
        if isinstance(reply, Tool):
            item |= {"name": reply.command, "namespace": reply.namespace, "arguments": json.dumps(reply.arguments)}
    else:
        item, text = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": []}, ""
        yield event("output_item.added", output_index=0, item=item)
        for piece in reply:
            # Codex shows a line only once it is complete.
            text += f"{piece} \n"
            yield event("output_text.delta", item_id=item["id"], output_index=0, content_index=0, delta=f"{piece} \n")
        item["content"] = [{"type": "output_text", "text": text}]
    yield event("output_item.done", output_index=0, item=item)
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    if tokens := request.tokens:
        usage = {"input_tokens": tokens["input"] + tokens["cache_read"], "output_tokens": tokens["output"]}
        usage |= {"input_tokens_details": {"cached_tokens": tokens["cache_read"]}, "total_tokens": sum(tokens.values())}
    yield event("completed", response={"id": f"resp_{name}", "usage": usage})


RESPONSES = Wire("/responses", _read, _events)
