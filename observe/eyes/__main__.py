"""The background process, as `arming` starts it. Its standard output is for one thing: why it cannot serve."""

import os
import sys
from pathlib import Path

from lab.errors import OverseerError, describe
from observe.eyes.loop import serve

try:
    serve(Path(sys.argv[1]), foreground=False)
except (OverseerError, OSError) as error:
    os.write(1, describe(error).encode(errors="replace"))
    sys.exit(1)
os._exit(0)  # Python would wait for a thread that is stuck, as in a name lookup.
