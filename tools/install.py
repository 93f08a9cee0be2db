"""Install this checkout into `.venv`: `python3 tools/install.py [EXTRA]`.

It runs on the Python 3.9 that macOS ships, whose pip would fail with errors about other things.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLDEST = (3, 11)
TOO_OLD = """e5tools needs Python {}.{} or later, but this python3 is {}.{}, and no later one is on PATH.
Install one, with `brew install python` or from https://www.python.org/downloads/, and run this again."""


def find_python() -> str:
    if sys.version_info[:2] >= OLDEST:
        return sys.executable
    for minor in range(OLDEST[1] + 10, OLDEST[1] - 1, -1):
        found = shutil.which(f"python3.{minor}")
        # A version manager's shim may be there for a Python that is not.
        if found and subprocess.run([found, "-c", "pass"], capture_output=True).returncode == 0:
            return found
    sys.exit(TOO_OLD.format(*OLDEST, *sys.version_info[:2]))


def main() -> int:
    python, venv = find_python(), ROOT / ".venv"
    settings = venv / "pyvenv.cfg"
    # An earlier try with the old Python leaves a venv whose links `venv` would not replace.
    is_stale = settings.exists() and any(f"version = 3.{n}." in settings.read_text() for n in range(OLDEST[1]))
    extras = f"[{','.join(sys.argv[1:])}]" if sys.argv[1:] else ""
    make = [python, "-m", "venv", *(["--clear"] if is_stale else []), str(venv)]
    install = [str(venv / "bin/python"), "-m", "pip", "install", "-q", "-e", f".{extras}"]
    # pip compiles no bytecode for an editable install, and compiling takes longer than most commands do.
    compile_all = [str(venv / "bin/python"), "-m", "compileall", "-q", "e5tools"]
    return subprocess.call(make) or subprocess.call(install, cwd=ROOT) or subprocess.call(compile_all, cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
