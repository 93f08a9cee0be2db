"""Runs one target under atheris: `python -m tests.fuzz TARGET FOLDER [-max_total_time=600 ...]`.

FOLDER keeps the inputs that reach new code. Put real files in it to start from those too.
"""

import importlib
import pkgutil
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["e5tools"]):
    import e5tools

    # The product imports most of itself late, which would miss instrumenting.
    for module in pkgutil.walk_packages(e5tools.__path__, "e5tools."):
        if not module.name.endswith(("__main__", "_generated")) and module.name.split(".")[1] not in ("sweep", "arm64"):
            importlib.import_module(module.name)
    from tests.fuzz import targets

name, folder, *options = sys.argv[1:]
target = targets.TARGETS[name]
Path(folder).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(targets.SEEDS[target]()):
    Path(folder, f"seed{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], folder, "-timeout=30", *options], lambda data: targets.attempt(target, data))
atheris.Fuzz()
