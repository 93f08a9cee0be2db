"""Prints each ratio beside its target, and exits with 1 if one is missed. Needs flatc and the `dev` extra."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from benchmarks.speed import rivals
from benchmarks.speed.exports import exports
from benchmarks.speed.scaling import scaling

PARTS = {part.__name__: part for part in (rivals.load, rivals.start, rivals.mil, rivals.explain, exports, scaling)}


def main() -> int:
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"expected parts among {', '.join(PARTS)}, found {', '.join(unknown)}")
    missed = 0
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for row in PARTS[name](Path(folder)):
                target = f">= {row.at_least}" if row.at_least else f"<= {row.at_most}"
                print(f"{row.what:<48} {row.ratio:5.1f}  {target:<6} {'ok' if row.ok else 'MISSED':<6}  {row.detail}")
                missed += not row.ok
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
