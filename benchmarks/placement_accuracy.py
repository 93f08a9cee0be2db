"""How often `placement` predicts what Apple's compiler answered.

    python benchmarks/placement_accuracy.py [--chip NAME] [PATH...]

Each PATH is an `analytics.mil` or a folder above some; the default is the reference data beside the checkout. The
compiler's attributes are taken out of each program before it is predicted. "Cannot tell" counts as wrong, and buffer
conversions do not count. Exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from e5tools.commands.placement.bundles import reported_operations  # noqa: E402
from e5tools.commands.placement.predict import predict  # noqa: E402
from e5tools.commands.placement.result import CONVERSION, PlacedOperation  # noqa: E402
from e5tools.commands.placement.rules import chip_named  # noqa: E402
from e5tools.mil.parser import parse_mil  # noqa: E402
from e5tools.mil.program import Operation  # noqa: E402

RIGHT, FALSELY_REFUSED = 0.90, 1 / 25


def stripped(operations: tuple[Operation, ...]) -> tuple[Operation, ...]:
    return tuple(
        replace(
            operation,
            attributes={key: value for key, value in operation.attributes.items() if key == "val"},
            blocks=tuple(replace(block, operations=stripped(block.operations)) for block in operation.blocks),
        )
        for operation in operations
    )


def pairs(path: Path, chip: str) -> Iterator[tuple[PlacedOperation, PlacedOperation]]:
    """The compiler's answer and our prediction, for each operation that computes."""
    for function in filter(lambda function: function.has_answer, parse_mil(path.read_bytes(), str(path)).functions):
        predicted = predict(replace(function, operations=stripped(function.operations), attributes={}), chip)
        for theirs, ours in zip(reported_operations(function), predicted.operations, strict=True):
            if theirs.status != CONVERSION and theirs.ane is not None:
                yield theirs, ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT.parent / "shared/real/analytics"])
    parser.add_argument("--chip", help="the chip of the Mac that wrote the files")
    options = parser.parse_args()
    chip = chip_named(options.chip)
    files = [file for path in options.paths for file in ([path] if path.is_file() else path.rglob("analytics.mil"))]
    found = [(file, *pair) for file in sorted(files) for pair in pairs(file, chip)]
    if not found:
        parser.error("found no analytics.mil with the compiler's answer")
    for file, theirs, ours in found:
        if ours.ane != theirs.ane:
            print(f"{file}:{theirs.line}: {theirs.kind}")
            print(f"  Apple: {theirs.reason or 'supported'}\n  ours:  {ours.status}: {ours.reason or 'no rule'}")
    right = sum(ours.ane == theirs.ane for _, theirs, ours in found)
    supported = [ours.ane for _, theirs, ours in found if theirs.ane]
    print(f"{len(files)} files, predicted for an {chip}")
    print(f"right            {right} of {len(found)} operations ({right / len(found):.1%}; target {RIGHT:.0%})")
    print(f"refused falsely  {supported.count(False)} of {len(supported)} supported (target: at most 1 in 25)")
    print(f"cannot tell      {sum(ours.ane is None for _, _, ours in found)}")
    return right < RIGHT * len(found) or supported.count(False) > FALSELY_REFUSED * len(supported)


if __name__ == "__main__":
    sys.exit(main())
