"""The README's install command, on a Python that is too old."""

import ast
import subprocess
import sys

from tests.support import ROOT

SCRIPT = ROOT / "tools/install.py"


def test_an_old_python_gets_a_plain_message(tmp_path):
    ast.parse(SCRIPT.read_text(), feature_version=(3, 9))
    code = f"import runpy, sys; sys.version_info = (3, 9, 6); runpy.run_path({str(SCRIPT)!r}, {{}}, '__main__')"
    result = subprocess.run([sys.executable, "-c", code], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("e5tools needs Python 3.11 or later, but this python3 is 3.9,")
