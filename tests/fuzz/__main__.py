"""Runs one target under atheris: `python -m tests.fuzz TARGET FOLDER [-max_total_time=600 ...]`.

FOLDER keeps the inputs that reach new code. Put real files in it to start from those too.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["e5tools"]):
    import e5tools.analysis.facts.mil  # noqa: F401 - the product imports these late, which would miss instrumenting

    from tests.fuzz import targets

name, folder, *options = sys.argv[1:]
target = targets.TARGETS[name]
Path(folder).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(targets.SEEDS[target]()):
    Path(folder, f"seed{number}").write_bytes(seed)
atheris.Setup([sys.argv[0], folder, "-timeout=30", *options], lambda data: targets.attempt(target, data))
atheris.Fuzz()
