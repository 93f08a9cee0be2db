"""How much of a schema `schema recover` gets right, and how its time depends on a library's size.

    python benchmarks/recover_accuracy.py PREFIX... [--first-seed N] [--schemas N]

Each prefix holds one version of FlatBuffers, as `bin/flatc` and `include/flatbuffers`. Seeded random
schemas are compiled with `ziglang`, and judged by the model that they were written from. The exit code
is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from e5tools.commands.recover.instructions import decode
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.result import RecoveredField, RecoveredSchema, RecoveredTable
from e5tools.commands.recover.tables import best_verifiers
from e5tools.commands.recover.verifiers import find_schema
from tests import random_schemas as model
from tests.arm64_libraries import without_symbols
from tests.fixtures.arm64.build import EXPORTED, OUTLINED, SIGNED, compile_library, keep_all, keep_root

TARGETS = {"-Os": 0.95, "-O2": 0.85}
EXTRA_FLAGS = ((), SIGNED, OUTLINED, EXPORTED, (*SIGNED, *OUTLINED))
FILLER_FUNCTIONS, FILLER_WORDS = 60_000, 110
MOST_TIME = 0.25
"""Recovery from a 30 MB library may take this share of the time that disassembling all of it takes."""


class Case:
    """A random schema, with what the shared generator lacks: required fields and vectors of unions."""

    def __init__(self, seed: int) -> None:
        rng = random.Random(f"recover {seed}")
        self.schema = model.random_schema(seed, tables=8, fields=120 if seed % 7 == 0 else 12)
        self.namespace = rng.choice(("", self.schema.namespace, f"Outer.{self.schema.namespace}"))
        self.flags = rng.choice(EXTRA_FLAGS)
        self.keeps_all = rng.random() < 0.5
        live = [(table.name, field) for table in self.schema.tables for field in _live(table)]
        self.vectors = {
            (name, field.slot) for name, field in live if isinstance(field.type, model.Union) and rng.random() < 0.4
        }
        self.required = {
            (name, field.slot) for name, field in live if isinstance(field.type, model.Indirect) and rng.random() < 0.2
        }

    def name(self, table: model.Table) -> str:
        return "::".join([*filter(None, self.namespace.split(".")), table.name])

    @property
    def text(self) -> str:
        lines, table = [], ""
        for line in replace(self.schema, namespace=self.namespace).text.splitlines():
            if line.startswith("table "):
                table = line.split()[1]
            elif field := re.fullmatch(r"  f(\d+): (\S+);", line):
                key = (table, int(field[1]))
                of = f"[{field[2]}]" if key in self.vectors else field[2]
                line = f"  f{field[1]}: {of}{' (required)' if key in self.required else ''};"
            lines.append(line)
        return "\n".join(line for line in lines if line != "namespace ;")

    @property
    def source(self) -> str:
        every = keep_all(map(self.name, self.schema.tables)) if self.keeps_all else ""
        return keep_root(self.name(self.schema.root)) + every

    def slots(self, table: model.Table) -> dict[int, tuple[str, int, model.Type]]:
        """Each slot's kind, width and type."""
        kinds = {model.String: "string", model.Table: "table", model.Vector: "vector", model.Union: "union"}
        slots: dict[int, tuple[str, int, model.Type]] = {}
        for field in _live(table):
            slots[field.slot] = (kinds.get(type(field.type), "scalar"), field.type.size, field.type)
            tag = model.Scalar("ubyte")
            if (table.name, field.slot) in self.vectors:
                slots[field.slot - 1] = ("vector", 4, model.Vector(tag))
                slots[field.slot] = ("vector", 4, field.type)
            elif isinstance(field.type, model.Union):
                slots[field.slot - 1] = ("scalar", 1, tag)
        return slots


def _live(table: model.Table) -> list[model.Field]:
    return [field for field in table.fields if not field.deprecated]


def score(case: Case, recovered: RecoveredSchema) -> Counter[str]:
    """Count the slots that are right, out of all the schema's slots and any that the recovery invented."""
    by_name, tally = recovered.by_name(), Counter[str]()
    found = {table.name: by_name.get(case.name(table)) for table in case.schema.tables}
    real = {case.name(table) for table in case.schema.tables}
    tally["invented"] = sum(len(table.fields) for table in recovered.tables if table.name not in real)

    def leads_to(name: str | None, table: model.Table) -> bool:
        # A table that was inlined has lost its name, and is judged where its parent leads.
        if name in real or name not in by_name:
            return name == case.name(table)
        found[table.name] = found[table.name] or by_name[name]
        return True

    def details_agree(field: RecoveredField, of: model.Type) -> bool:
        if isinstance(of, model.Union):
            members = {member.tag: member.type for member in field.members}
            leads = [leads_to(members.get(tag), table) for tag, table in enumerate(of.members, 1)]
            return all(leads) and len(members) == len(leads)
        if isinstance(of, model.Vector) and field.element:
            if isinstance(of.element, model.Table):
                return leads_to(field.element.type, of.element)
            kind = "string" if isinstance(of.element, model.String) else "scalar"
            return (field.element.kind, field.element.size) == (kind, of.element.size)
        return leads_to(field.type, of) if isinstance(of, model.Table) else True

    for table in reversed(case.schema.tables):
        seen: RecoveredTable | None = found[table.name]
        fields, expected = {field.slot: field for field in seen.fields} if seen else {}, case.slots(table)
        tally["slots"] += len(expected)
        tally["nameless"] += 0 if case.name(table) in by_name else len(expected)
        tally["invented"] += len(fields.keys() - expected.keys())
        for slot, (kind, size, of) in expected.items():
            if (field := fields.get(slot)) and (field.kind, field.size) == (kind, size):
                is_tag = slot + 1 in expected and isinstance(expected[slot + 1][2], model.Union)
                required = is_tag or field.required == ((table.name, slot) in case.required)
                tally["right"] += 1
                tally["detailed"] += details_agree(field, of) and required
    return tally


def with_symbols(case: Case, prefix: Path, level: str) -> RecoveredSchema:
    return find_schema(Image(compile_library(case.text, case.source, prefix, [level, *case.flags])))


def stripped(case: Case, prefix: Path, level: str) -> RecoveredSchema:
    """Recover the schema without symbols, from the address of the root's method alone."""
    root = case.name(case.schema.root)
    flags = [level, *(flag for flag in case.flags if flag != "-fvisibility=default")]
    library = compile_library(case.text, keep_root(root) + keep_all([root]), prefix, flags)
    address = best_verifiers(Image(library))[root].address
    return find_schema(Image(without_symbols(library)), verifiers={root: address})


def accuracy(prefix: Path, level: str, seeds: range, recover: Callable[[Case, Path, str], RecoveredSchema]) -> bool:
    tally = Counter[str]()
    for case in map(Case, seeds):
        tally += score(case, recover(case, prefix, level))
    total = tally["slots"] + tally["invented"]
    version = subprocess.run([prefix / "bin" / "flatc", "--version"], capture_output=True, text=True, check=True)
    print(
        f"FlatBuffers {version.stdout.split()[-1]:9} {level} {recover.__name__:12} {tally['slots']:5} slots  "
        f"kind and width {tally['right'] / total:6.1%} (target {TARGETS[level]:.0%})  "
        f"every detail {tally['detailed'] / total:6.1%}  invented {tally['invented']}  "
        f"in tables without a name {tally['nameless'] / total:.1%}",
        flush=True,
    )
    return tally["right"] / total >= TARGETS[level]


def speed(prefix: Path, seed: int) -> bool:
    case = Case(seed)
    filler = "".join(
        f'".globl __ZN6Filler14function{index:06}Ev\\n__ZN6Filler14function{index:06}Ev:\\n'
        f'.fill {FILLER_WORDS}, 4, 0x91000400\\nret\\n"\n'
        for index in range(FILLER_FUNCTIONS)
    )
    library = compile_library(case.text, f'{case.source}asm(".text\\n.p2align 2\\n"\n{filler});', prefix, ["-Os"])
    start = time.process_time()
    image = Image(library)
    find_schema(image)
    taken = time.process_time() - start
    # A sample of the functions stands for them all, which would take a minute.
    sample = sorted(image.functions)[::100]
    start = time.process_time()
    for address in sample:
        list(decode(image.code(address, 4 * FILLER_WORDS), address))
    ratio = taken / ((time.process_time() - start) * len(image.functions) / len(sample))
    print(
        f"{len(library) / 1e6:.0f} MB, {len(image.functions):,} functions: {taken:.2f} s, "
        f"{ratio:.3f} of the time to disassemble them all (target {MOST_TIME})"
    )
    return ratio <= MOST_TIME


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefixes", nargs="+", type=Path, metavar="PREFIX")
    parser.add_argument("--first-seed", type=int, default=9000, help="seeds below 1000 are for development")
    parser.add_argument("--schemas", type=int, default=20)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.schemas)
    met = [
        accuracy(prefix, level, seeds, recover)
        for prefix in arguments.prefixes
        for level in TARGETS
        for recover in (with_symbols, stripped)
    ]
    return 0 if all([*met, speed(arguments.prefixes[0], seeds[0])]) else 1


if __name__ == "__main__":
    sys.exit(main())
