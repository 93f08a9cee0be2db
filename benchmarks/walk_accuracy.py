"""How often the schemaless walk is right, and how its time grows with the size of a file.

    python benchmarks/walk_accuracy.py [--random N] [--schema F.fbs FILE...]

With `--schema`, that schema gives the right answers for the files. Without it, they come from the reference
data beside the checkout and from random schemas. The exit code is 1 if a target is missed.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from e5tools.flatbuffer.fbs import load_schema  # noqa: E402
from e5tools.flatbuffer.locate import read_buffer  # noqa: E402
from e5tools.flatbuffer.schema import Schema  # noqa: E402
from e5tools.flatbuffer.walk import walk  # noqa: E402
from tests.random_buffers import node_fields, random_buffer, score, write_by_builder  # noqa: E402
from tests.random_schemas import Field, RandomSchema, Scalar, String, Table, Vector, random_schema  # noqa: E402

KINDS, WIDTHS, GROWTH = 0.95, 0.85, 2.0
Case = tuple[bytes, dict[int, tuple[int, str]]]
"""A buffer, and the true width and kind of each field by its offset."""


def report(label: str, cases: Iterable[Case]) -> bool:
    scores = [score(truth, node_fields(walk(data))) for data, truth in cases]
    kinds, fields, widths, scalars = map(sum, zip(*scores, strict=True))
    passed = sum(one[0] >= KINDS * one[1] and one[2] >= WIDTHS * one[3] for one in scores)
    print(
        f"{label:<28} kinds {kinds / fields:7.2%} of {fields:<7,} widths {widths / max(scalars, 1):7.2%}"
        f" of {scalars:<7,} files on target {passed}/{len(scores)}"
    )
    return bool(kinds >= KINDS * fields and widths >= WIDTHS * scalars)


def by_schema(path: str, schema: Schema) -> Case:
    data = Path(path).read_bytes()
    tree = read_buffer(data, schema)
    pending = [tree]
    while pending:  # What the schema does not name was guessed, so it cannot be scored.
        node = pending.pop()
        node.children = [child for child in node.children if not child.guess]
        pending += node.children
    return data, node_fields(tree)


def reference_cases(folder: Path) -> Iterator[Case]:
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if name.startswith("flatbuffers/"):
            yield (folder / name).read_bytes(), {at: (width, kind) for at, width, kind in expected["fields"]}


def seconds_per_byte(count: int) -> float:
    fields = Field("f0", 0, String()), Field("f1", 1, Scalar("int")), Field("f2", 2, Vector(Scalar("int")))
    item = Table("Item", fields)
    schema = RandomSchema("N", (), (), (), (item, Table("Root", (Field("f0", 0, Vector(item)),))), None)
    items = [{"f0": f"item{index}", "f1": index, "f2": [1, index, 4]} for index in range(count)]
    data = write_by_builder(schema, {"f0": items})
    start = time.process_time()
    walk(data)
    return (time.process_time() - start) / len(data)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=200, help="schemas for each kind of random buffer")
    parser.add_argument("--schema")
    parser.add_argument("files", nargs="*")
    options = parser.parse_args()
    if bool(options.schema) != bool(options.files):
        parser.error("--schema and files go together")
    if options.schema:
        schema = load_schema(options.schema)
        return report(Path(options.schema).name, (by_schema(path, schema) for path in options.files))
    results = []
    if (reference := ROOT.parent / "shared" / "real").is_dir():
        results.append(report("reference files", reference_cases(reference)))
    with tempfile.TemporaryDirectory() as folder:
        writers = {"Builder": None} | ({"flatc": Path(folder)} if shutil.which("flatc") else {})
        for writer, where in writers.items():
            for values in ("realistic", "uniform"):
                cases = (
                    random_buffer(random_schema(seed), seed, uniform=values == "uniform", flatc_folder=where)
                    for seed in range(options.random)
                )
                results.append(report(f"{writer}, {values} values", cases))
    growth = seconds_per_byte(32_000) / seconds_per_byte(2_000)
    print(f"time per byte at 16 times the size: {growth:.2f} times (target: at most {GROWTH})")
    return all(results) and growth <= GROWTH


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
