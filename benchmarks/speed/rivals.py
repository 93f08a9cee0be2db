"""Compares the speed of our readers with other ways of reading the same thing."""

from __future__ import annotations

import compileall
import importlib
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lark

import e5tools
from benchmarks.speed import inputs
from benchmarks.speed.measure import Row, seconds
from e5tools.e5.construct_spec import E5 as ConstructE5
from e5tools.e5.kaitai_generated import E5 as KaitaiE5  # type: ignore[attr-defined]
from e5tools.e5.schema import schema_path
from tests import builders
from tests.support import SAMPLES, SHARED

MIL_GRAMMAR = r"""
start: "program" "(" NUMBER ")" attrs? "{" function* "}"
function: "func" NAME "<" NAME ">" "(" list{decl} ")" attrs? "{" op* "}" "->" "(" list{NAME} ")" ";"
op: (decl ("," decl)* "=")? NAME "(" list{pair} ")" attrs? ";"
decl: type NAME
pair: NAME "=" argument
?argument: NAME | value | "(" list{argument} ")"
attrs: "[" list{pair} "]"
value: NAME "(" literal ")" | generic "(" literal ")"
?type: NAME | generic
generic: NAME "<" list{parameter} ">"
?parameter: type | "[" list{extent} "]" | "?"
?extent: NUMBER | "?"
?literal: NUMBER | STRING | NAME | NAME "(" list{pair} ")"
    | "[" list{literal} "]" | "(" list{literal} ")" | "{" list{literal} "}"
list{item}: (item ("," item)*)?
NAME: /[A-Za-z_][\w@]*/
NUMBER: /-?(0x[0-9a-f.]+p[-+]?\d+|\d+(\.\d*)?(e[-+]?\d+)?)|-inf/
STRING: /"[^"]*"/
%ignore /\s+/
"""


def _generated_reader(folder: Path) -> Any:
    """A reader made of flatc's Python. It reads the fields that `load` reads, but checks and builds nothing."""
    subprocess.run(["flatc", "--python", "-o", str(folder), str(schema_path())], check=True)
    sys.path.insert(0, str(folder))
    names = "Program OperandDesc TensorDesc Function Kernel AneInferenceAttrs BnnsCpuInferenceAttrs BuildInfo"
    t = {name: getattr(importlib.import_module(f"E5RT_FB.{name}"), name) for name in names.split()}

    def vector(table: Any, name: str) -> list[Any]:
        item = getattr(table, name)
        return [item(index) for index in range(getattr(table, f"{name}Length")())]

    def lists(table: Any) -> list[list[int]]:
        return [vector(table, name) for name in ("Inputs", "Outputs", "Inouts")]

    def read(data: bytes) -> list[Any]:
        root = t["Program"].GetRootAs(data, 0)
        header = root.Header()
        found: list[Any] = [(header.Magic(), header.VersionMajor(), header.VersionMinor(), header.Platform())]
        sections = [(s.Name(), s.Size(), s.DataIndex(), s.Stored()) for s in vector(root, "Sections")]
        starts = [entry._tab.Vector(entry._tab.Offset(4)) + 4 for entry in vector(root, "SectionData")]
        descriptors = next(starts[section[2]] for section in sections if section[0] == b"__sym_desc__")
        symbols = [(s.Name(), s.Type(), s.Section(), s.Offset(), s) for s in vector(root.Symtab(), "Symbols")]

        def record(name: str, index: int) -> Any:
            return t[name].GetRootAs(data, starts[sections[symbols[index][2]][2]] + symbols[index][3])

        for index, (name, kind, _, _, symbol) in enumerate(symbols):
            if kind == 1:
                operand, tensor = (
                    t["OperandDesc"].GetRootAs(data, descriptors + symbol.DescriptorOffset()),
                    t["TensorDesc"](),
                )
                union = operand.Desc()
                tensor.Init(union.Bytes, union.Pos)
                dtype = tensor.Dtype()
                layout = vector(tensor, "Shape"), vector(tensor, "Strides"), tensor.Size()
                found.append((operand.DescType(), dtype.ComponentType(), dtype.ComponentPack(), *layout))
            elif kind == 0:
                function = record("Function", index)
                found.append(
                    (lists(function), [(vector(b, "Operations"), lists(b)) for b in vector(function, "Blocks")])
                )
            elif kind == 2:
                kernel = record("Kernel", index)
                frame, table = (
                    kernel.Frame(),
                    {1: "AneInferenceAttrs", 12: "BnnsCpuInferenceAttrs"}.get(kernel.Opcode()),
                )
                attributes = record(table, frame.Attributes()) if table else None
                found.append((lists(frame), attributes and (attributes.Companion(), attributes.Entry())))
            elif name == b"build_info":
                found.append([(entry.Key(), entry.Value()) for entry in vector(record("BuildInfo", index), "Entries")])
        return found

    return read


def _read_all_of(value: Any) -> None:
    """Ask for each field and each record, since Kaitai parses an instance only when it is asked for."""
    for item in value.items if hasattr(type(value), "num_items") else ():
        _read_all_of(item)
    for name in vars(type(value)) if hasattr(type(value), "ofs_table") else ():
        if hasattr(type(value), f"{name}_slot") or (
            name.endswith("_record") and name not in ("ofs_record", "len_record")
        ):
            field = getattr(value, name)
            getattr(field, "raw", None)
            _read_all_of(field)


def load(folder: Path) -> Iterator[Row]:
    generated = _generated_reader(folder)
    for label, data, calls in (("one matmul", builders.matmul(), 50), ("20 functions", inputs.e5(20), 3)):
        assert generated(data)[1][3] == list(e5tools.load(data).operands[0].shape)  # type: ignore[union-attr, arg-type]
        ours, theirs, construct, kaitai = seconds(
            lambda data=data: e5tools.load(data),  # type: ignore[misc]
            lambda data=data: generated(data),  # type: ignore[misc]
            lambda data=data: ConstructE5.parse(data),  # type: ignore[misc]
            lambda data=data: _read_all_of(KaitaiE5.from_bytes(data).program),  # type: ignore[misc]
            rounds=25,
            calls=calls,
        )
        others = f"Construct {construct / ours:.0f}x, Kaitai {kaitai / ours:.0f}x"
        yield Row(f"flatc's Python / load(), {label}", theirs / ours, f"{ours * 1e6:,.0f} us; {others}", at_least=2)


def start(folder: Path) -> Iterator[Row]:
    compileall.compile_dir(Path(e5tools.__file__).parent, quiet=1)  # An install compiles the bytecode too.
    bundle = next(SAMPLES.glob("matmul/M4_K77_N8/**/H*.bundle"))
    commands = [
        [str(Path(sys.executable).with_name("e5dump")), "inspect", "--json", str(bundle)],
        [sys.executable, "-c", "pass"],
    ]
    ours, bare = seconds(
        lambda: subprocess.run(commands[0], check=True, stdout=subprocess.DEVNULL),
        lambda: subprocess.run(commands[1], check=True, stdout=subprocess.DEVNULL),
        rounds=30,
        clock=time.perf_counter,
    )
    yield Row("inspect --json / python -c pass", ours / bare, f"{ours * 1e3:.0f} ms, {bare * 1e3:.1f} ms", at_most=8)


def mil(folder: Path) -> Iterator[Row]:
    real = SHARED / "real/mil/fluid_streaming_encoder/model.mil"
    data, label = (
        (real.read_bytes(), "a real 630 kB program") if real.exists() else (inputs.mil(12_000), "synthetic text")
    )
    parser = lark.Lark(MIL_GRAMMAR, parser="lalr")
    ours, theirs = seconds(lambda: e5tools.load(data), lambda: parser.parse(data.decode()), rounds=4)
    yield Row(f"lark LALR / MIL parser, {label}", theirs / ours, f"{ours * 1e3:.0f} ms", at_least=5)


def explain(folder: Path) -> Iterator[Row]:
    files = inputs.corpus(folder / "corpus", 1000)
    ours, loading = seconds(
        lambda: e5tools.explain(folder / "corpus"), lambda: [e5tools.load(file) for file in files], rounds=4
    )
    yield Row("explain / loading its 1,000 E5 files", ours / loading, f"{ours:.2f} s", at_most=5)
