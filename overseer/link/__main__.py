"""The keeper's process, as `lab.hosts.client` starts it."""

import asyncio
import os
import sys
from pathlib import Path

from overseer.link.keeper import keep

asyncio.run(keep(Path(sys.argv[1])))
os._exit(0)  # Python would wait for a thread that is stuck on a lock.
