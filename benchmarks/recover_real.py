"""How much of the public schemas `schema recover` finds in real macOS libraries.

    python benchmarks/recover_real.py [--folder FOLDER]

pip downloads four wheels for macOS (90 MB) and nanoarrow's sdist, which has Arrow's schema as generated C.
A folder that is given keeps them for the next run. Each library that has symbols is also read without them,
from the addresses of its roots alone. The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.recover_truth import Truth, from_fbs, from_flatcc, from_python
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.result import RecoveredField, RecoveredSchema
from e5tools.commands.recover.verifiers import find_schema
from e5tools.core.errors import E5Error
from tests.arm64_libraries import without_symbols

WHEELS = ("pyarrow==27.0.0", "onnxruntime==1.32.0", "ai-edge-litert==2.4.1", "executorch==1.6.0")
SDIST = "nanoarrow-0.6.0"
TARGET = 0.95


class Library(NamedTuple):
    path: str
    truth: Callable[[Path], Truth]
    roots: tuple[str, ...]
    """The root tables. Every table that they lead to is scored, whether or not it was found."""
    address: int | None = None
    """The address of the first root's verifier, in a library that ships stripped."""


def _litert(folder: Path) -> Truth:
    return from_python([folder / "ai_edge_litert/schema_py_generated.py"])


def _ort(folder: Path) -> Truth:
    return from_python((folder / "onnxruntime/tools/ort_format_model/ort_flatbuffers_py/fbs").glob("*.py"))


def _arrow(folder: Path) -> Truth:
    return from_flatcc(folder / "nanoarrow_ipc.c", "org_apache_arrow_flatbuf_")


def _executorch(path: str) -> Callable[[Path], Truth]:
    return lambda folder: from_fbs(folder / "executorch" / path)


_ARROW, _ORT = "org::apache::arrow::flatbuf::", ("onnxruntime::fbs::InferenceSession",)
LIBRARIES = (
    Library("pyarrow/libarrow.2700.dylib", _arrow, (f"{_ARROW}Message", f"{_ARROW}Footer")),
    Library("onnxruntime/capi/libonnxruntime.1.32.0.dylib", _ort, _ORT),
    Library("onnxruntime/capi/onnxruntime_pybind11_state.so", _ort, _ORT),
    Library("ai_edge_litert/libLiteRt.dylib", _litert, ("tflite::Model",)),
    Library("ai_edge_litert/libLiteRtMetalAccelerator.dylib", _litert, ("tflite::Model",)),
    Library("ai_edge_litert/libpywrap_litert_common.dylib", _litert, ("tflite::Model",)),
    Library("executorch/lib/libexecutorch.dylib", _executorch("schema/program.fbs"), ("Program",), 0x12578),
    Library(
        "executorch/lib/libexecutorch_backend_xnnpack.dylib",
        _executorch("backends/xnnpack/serialization/runtime_schema.fbs"),
        ("XNNGraph",),
        0x16C9D8,
    ),
    Library(
        "executorch/lib/libexecutorch_backend_mlx.dylib",
        _executorch("backends/mlx/serialization/schema.fbs"),
        ("MLXGraph",),
        0x29C328,
    ),
)


def download(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(folder)]
    if not (folder / "nanoarrow_ipc.c").exists():
        mac = ["--platform", "macosx_14_0_arm64", "--python-version", "3.12", "--only-binary", ":all:"]
        subprocess.run([*pip, *mac, *WHEELS], check=True)
        subprocess.run([*pip, "--no-binary", "nanoarrow", SDIST.replace("-", "==")], check=True)
        for wheel in folder.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)
        with tarfile.open(folder / f"{SDIST}.tar.gz") as sdist:
            source = sdist.extractfile(f"{SDIST}/vendor/nanoarrow_ipc.c")
            assert source
            (folder / "nanoarrow_ipc.c").write_bytes(source.read())


@dataclass
class Score:
    """Sets of the public schema's slots. A slot that was recovered several times is right if no copy is wrong."""

    slots: set[tuple[str, int]] = field(default_factory=set)
    right: set[tuple[str, int]] = field(default_factory=set)
    wrong: set[tuple[str, int]] = field(default_factory=set)


def score(truth: Truth, roots: tuple[str, ...], recovered: RecoveredSchema) -> Score:
    """Walk both schemas from their roots. A slot must agree in kind, width, element, union tags and names."""
    tables, named, result = recovered.by_name(), {table.name for table in recovered.tables}, Score()
    waiting: list[tuple[str, str | None]] = [(_bare(root), root) for root in roots]
    seen = set(waiting)

    def may_be(found: str | None, expected: str) -> bool:
        names = (found,) if found in named else tables[found].one_of if found in tables else ("",)
        return not names or expected in map(_bare, names)

    while waiting:
        name, found = waiting.pop()
        fields = {field.slot: field for field in tables[found].fields} if found in tables else {}
        result.wrong |= {(name, slot) for slot in fields.keys() - truth[name].keys()}
        for number, slot in truth[name].items():
            children = _children(fields[number]) if number in fields else {}
            result.slots.add((name, number))
            if number in fields and fields[number].kind != "offset":
                agrees = _shape(fields[number]) == slot[:3] and children.keys() == dict(slot.children).keys()
                agrees = agrees and all(may_be(children[tag], child) for tag, child in slot.children)
                (result.right if agrees else result.wrong).add((name, number))
            pairs = {(child, children.get(tag)) for tag, child in slot.children} - seen
            seen |= pairs
            waiting += pairs
    result.right -= result.wrong
    return result


def _bare(name: str) -> str:
    return name.rpartition("::")[2]


def _shape(found: RecoveredField) -> tuple[str, int, tuple[str | None, int] | None]:
    return found.kind, found.size, (found.element.kind, found.element.size) if found.element else None


def _children(found: RecoveredField) -> dict[int | None, str | None]:
    held = found.element or found
    return {None: held.type} if held.kind == "table" else {member.tag: member.type for member in found.members}


def report(
    label: str, truth: Truth, library: Library, data: bytes, verifiers: dict[str, int]
) -> RecoveredSchema | None:
    """Print the scores, and return the recovered schema if it meets every target."""
    start = time.process_time()
    recovered = find_schema(Image(data), verifiers=verifiers)
    taken = time.process_time() - start
    result = score(truth, library.roots, recovered)
    share = len(result.right) / len(result.slots)
    proposed = not verifiers or _proposed(data, verifiers)
    print(
        f"{label:40} {len(result.right):4} of {len(result.slots):4} slots {share:6.1%}  wrong {len(result.wrong)}  "
        f"root {_bare(recovered.root or '-'):17}{taken:4.1f} s" + ("" if proposed else "  not proposed")
    )
    for title, slots in (("wrong", result.wrong), ("missing", result.slots - result.right - result.wrong)):
        if slots:
            print(f"    {title}: {' '.join(f'{name}.{slot}' for name, slot in sorted(slots))}")
    met = share >= TARGET and not result.wrong and proposed and recovered.root in (None, *library.roots)
    return recovered if met else None


def _proposed(data: bytes, verifiers: dict[str, int]) -> bool:
    try:
        find_schema(Image(data))
    except E5Error as error:
        return all(f"{address:#x} (" in str(error) for address in verifiers.values())
    return False


def measure(folder: Path, library: Library) -> bool:
    data, truth, name = (folder / library.path).read_bytes(), library.truth(folder), Path(library.path).name
    if library.address:
        return bool(report(name, truth, library, data, {library.roots[0]: library.address}))
    if recovered := report(name, truth, library, data, {}):
        verifiers = {root: recovered.by_name()[root].address for root in library.roots}
        return bool(report("  without its symbols", truth, library, without_symbols(data), verifiers))
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, help="where to keep the downloads; a temporary one by default")
    given = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as temporary:
        folder = given or Path(temporary)
        download(folder)
        print(f"Targets: {TARGET:.0%} of the slots, none wrong, no wrong root, each given address proposed")
        return 0 if all([measure(folder, library) for library in LIBRARIES]) else 1  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
