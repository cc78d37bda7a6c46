"""`python -m benchmarks [NAME...]` calls `main` in each public module here, or in those named."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
for name in sys.argv[1:] or names:
    print(f"\n{name}")
    import_module(f"benchmarks.{name}").main()
