"""The Gemini API's streaming protocol, for the scripted model."""

import json
from itertools import takewhile

from tests.support.model import Request, Shell, Tool, Wire, text_of

THOUGHTS = 7


def _read(body):
    contents = body["contents"]
    fresh = list(takewhile(lambda content: content["role"] != "model", reversed(contents)))[::-1]
    responses = [part["functionResponse"] for each in fresh for part in each["parts"] if "functionResponse" in part]
    return Request(
        system=text_of(body.get("systemInstruction", {}).get("parts")),
        users=[text_of(content["parts"]) for content in contents if content["role"] == "user"],
        new="\n".join(text_of(content["parts"]) for content in fresh),
        result="\n".join(str(value) for each in responses for value in each["response"].values()) or None,
        tools=any(tool.get("functionDeclarations") for tool in body.get("tools", ())),
        body=body,
    )


def _events(request, reply):
    def chunk(part, **end):
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
        return "data: " + json.dumps({"candidates": [candidate | ({"finishReason": "STOP"} if end else {})], **end})

    last = {"text": ""}
    if isinstance(reply, Tool):
        last = {"functionCall": {"name": reply.command, "args": reply.arguments}}
    elif isinstance(reply, Shell):
        last = {"functionCall": {"name": "run_shell_command", "args": {"command": reply.command}}}
    else:
        yield from (chunk({"text": piece}) for piece in reply)
    usage = {}
    if tokens := request.tokens:
        usage = {
            "promptTokenCount": tokens["input"] + tokens["cache_read"],
            "cachedContentTokenCount": tokens["cache_read"],
            "candidatesTokenCount": tokens["output"] - THOUGHTS,
            "thoughtsTokenCount": THOUGHTS,
            "totalTokenCount": sum(tokens.values()),
        }
    yield chunk(last, usageMetadata=usage)


GEMINI = Wire(":streamGenerateContent", _read, _events)
