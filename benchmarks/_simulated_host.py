"""A host with nothing to say: it pushes the status in the file given for each of its projects, and answers pings."""

import json
import sys
from pathlib import Path


def send(**message):
    print(json.dumps(message), flush=True)


sample = json.loads(Path(sys.argv[1]).read_text())
send(type="hello", protocol=1, version="simulated")
for message in map(json.loads, sys.stdin):
    if message["type"] == "setup":
        changed = {
            name: sample | {"status": sample["status"] | {"root": path}} for name, path in message["projects"].items()
        }
        send(type="projects", lab="/lab", changed=changed)
    elif message["type"] == "ping":
        send(type="pong")
