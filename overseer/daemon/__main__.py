"""The background process, as `arming` starts it. Its standard output is for one thing: why it cannot serve."""

import gc
import os
import select
import sys
from pathlib import Path

from lab.errors import OverseerError, describe
from overseer.eyes.claim import claim_home

gc.set_threshold(20_000)  # The default searches the modules for cycles again and again as they load.
try:
    claim = claim_home(Path(sys.argv[1]), foreground=False)
    if "--caller-first" in sys.argv[2:]:
        select.select([1], [], [], 1)  # The pipe counts as readable once the caller has closed its end.
    from overseer.daemon.loop import serve_claimed  # Only now, so that the start which waits for the claim can go on.

    serve_claimed(claim)
except (OverseerError, OSError) as error:
    os.write(1, describe(error).encode(errors="replace"))
    sys.exit(1)
os._exit(0)  # Python would wait for a thread that is stuck, as in a name lookup.
