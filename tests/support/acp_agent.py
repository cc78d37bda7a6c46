"""A scripted agent that speaks ACP by hand. `acp_agent.py LOG [ABILITY...]`; the prompt's last words say what it does.

RUN command: ask to run it.  ALWAYS command: the same, with no yes for one time.
HANG: stream until cancelled.  FAIL code: an error.  CRASH: exit.  NOISE: send what is not ACP.
"""

import json
import os
import re
import sys

LOG, *ABILITIES = sys.argv[1:]
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
turns = 0


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    message = json.loads(sys.stdin.readline() or sys.exit())
    with open(LOG, "a") as log:
        log.write(json.dumps(message) + "\n")
    return message


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def tokens(calls):
    each = {"totalTokens": 110, "inputTokens": 100, "outputTokens": 10, "cachedReadTokens": 30}
    return {name: number * calls for name, number in each.items()}


def turn(text):
    global turns
    turns += 1
    verb, rest = [*[("", "")], *re.findall(r"\b(RUN|ALWAYS|HANG|FAIL|CRASH|NOISE)\b ?(.*)", text)][-1]
    if verb == "FAIL":
        return {"error": {"code": int(rest), "message": f"refused {os.environ.get('AGENT_KEY')}"}}
    if verb == "CRASH":
        sys.exit(f"out of memory, with {os.environ.get('AGENT_KEY')}")
    stop = "end_turn"
    if verb == "NOISE":
        print("A banner that is not JSON", flush=True)
        update("from_a_newer_version")
        say("\x1b]0;a new title\x07 and on\n")
    say("On it.")
    if verb in ("RUN", "ALWAYS"):
        options = [option for option in OPTIONS if verb == "RUN" or option["kind"] != "allow_once"]
        call = {"toolCallId": "c1", "title": "A command", "kind": "execute", "rawInput": {"command": rest}}
        send(
            id="p",
            method="session/request_permission",
            params={"sessionId": "s1", "toolCall": call, "options": options},
        )
        while receive().get("id") != "p":
            stop = "cancelled"
    if verb == "HANG":
        receive()
        stop = "cancelled"
    if "cost" in ABILITIES:
        update("usage_update", used=100, size=1000, cost={"amount": turns * 0.25, "currency": "USD"})
    if "token_usage" in ABILITIES:
        update("token_usage", usage=tokens(1), model="claude-opus-4-1")
    if "cumulative" in ABILITIES:
        update("usage_update", used=100, size=1000, cumulativeUsage=tokens(turns))
    return {"result": {"stopReason": stop} | ({"usage": tokens(1)} if "reply" in ABILITIES else {})}


while True:
    message = receive()
    method, params = message.get("method"), message.get("params")
    if method == "initialize":
        offered = {"systemPrompt": {}} if "system" in ABILITIES else {}
        abilities = {"loadSession": "load" in ABILITIES, "sessionCapabilities": offered}
        reply = {"result": {"protocolVersion": 1, "agentCapabilities": abilities}}
    elif method == "session/new" and "login" in ABILITIES and not os.path.exists(f"{LOG}.login"):
        reply = {"error": {"code": -32000, "message": "Authentication required"}}
    elif method == "session/new":
        reply = {"result": {"sessionId": "s1"}}
    elif method == "session/load":
        say("An answer from before.")
        reply = {"result": {}}
    elif method == "session/prompt":
        reply = turn(params["prompt"][0]["text"])
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if method and "id" in message:
        send(id=message["id"], **reply)
