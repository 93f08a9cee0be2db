"""Random content for the random schemas, two independent writers, and the true fields of what they write."""

from __future__ import annotations

import json
import random
import struct
import subprocess
from pathlib import Path

import flatbuffers

from tests.random_schemas import CODES, Enum, Scalar, String, Struct, Table, Union, Vector

WORDS = ("main", "x", "", "conv2d/kernel", "Größe", "input_1", "a b", "serving_default", "/tmp/model.mil", "id")


def random_value(rng, of, uniform):
    """A value as flatc's JSON has it. Unless `uniform`, numbers are small or round, as in real files."""
    if isinstance(of, Enum):
        return rng.choice(of.values)
    if isinstance(of, Scalar):
        if of.name == "bool":
            return rng.random() < 0.7
        if of.name in ("float", "double"):
            return rng.randint(-4000, 4000) / 16
        bits = 8 * of.size - (not of.name.startswith("u"))
        if uniform:
            return rng.randrange(0 if of.name.startswith("u") else -(1 << bits), 1 << bits)
        return rng.choice((rng.randint(0, 4), rng.randint(0, 100), 1 << rng.randint(0, 12))) % (1 << bits)
    if isinstance(of, String):
        return rng.choice(WORDS) + rng.choice(("", str(rng.randint(0, 99))))
    if isinstance(of, Struct):
        return {f"m{index}": random_value(rng, member, uniform) for index, member in enumerate(of.members)}
    if isinstance(of, Vector):
        return [random_value(rng, of.element, uniform) for _ in range(rng.choice((0, 1, 2, 3, 4, 6)))]
    table = {}
    for field in of.fields:
        if field.deprecated or rng.random() < 0.2:
            continue
        held = field.type
        if isinstance(held, Union):
            held = rng.choice(held.members)
            table[f"{field.name}_type"] = held.name
        table[field.name] = random_value(rng, held, uniform)
    return table


def write_by_builder(schema, value, *, size_prefixed=False, force_defaults=False, share=False):
    builder = flatbuffers.Builder(0)
    builder.ForceDefaults(force_defaults)

    def inline(of, item):
        if isinstance(of, Struct):
            builder.Prep(of.alignment, of.size)
            end = of.size
            for index in reversed(range(len(of.members))):
                builder.Pad(end - of.offsets[index] - of.members[index].size)
                inline(of.members[index], item[f"m{index}"])
                end = of.offsets[index]
        elif isinstance(of, Scalar | Enum):
            name = of.base.name if isinstance(of, Enum) else of.name
            builder.Prep(of.size, 0)
            for byte in reversed(struct.pack("<" + CODES[name], item)):
                builder.PrependByte(byte)
        else:
            builder.PrependUOffsetTRelative(item)

    def prepare(of, item):
        if isinstance(of, String):
            return builder.CreateSharedString(item) if share else builder.CreateString(item)
        if isinstance(of, Vector):
            items = [prepare(of.element, element) for element in item]
            builder.StartVector(of.element.size, len(items), of.element.alignment)
            for element in reversed(items):
                inline(of.element, element)
            return builder.EndVector()
        if not isinstance(of, Table):
            return item
        slots = []
        for field in (field for field in of.fields if field.name in item):
            held = field.type
            if isinstance(held, Union):
                tag = [member.name for member in held.members].index(item[f"{field.name}_type"]) + 1
                slots.append((field.slot - 1, Scalar("ubyte"), tag))
                held = held.members[tag - 1]
            slots.append((field.slot, held, prepare(held, item[field.name])))
        builder.StartObject(of.fields[-1].slot + 1 if of.fields else 0)
        # In the order of the schema, which leaves more padding than flatc's order by size.
        for slot, held, ready in slots:
            if ready or force_defaults:
                inline(held, ready)
                builder.Slot(slot)
        return builder.EndObject()

    finish = builder.FinishSizePrefixed if size_prefixed else builder.Finish
    finish(prepare(schema.root, value), schema.identifier.encode() if schema.identifier else None)
    return bytes(builder.Output())


def write_by_flatc(schema, value, folder: Path, *, size_prefixed=False, force_defaults=False):
    (folder / "random.fbs").write_text(schema.text)
    (folder / "random.json").write_text(json.dumps(value))
    flags = ["--size-prefixed"] * size_prefixed + ["--force-defaults"] * force_defaults
    subprocess.run(["flatc", "-b", *flags, "random.fbs", "random.json"], cwd=folder, check=True)
    return (folder / "random.bin").read_bytes()


def random_buffer(schema, seed, *, uniform=False, flatc_folder=None):
    """A buffer and its true fields. The seed also chooses the writer's options."""
    rng = random.Random(seed)
    value = random_value(rng, schema.root, uniform)
    prefixed, forced, share = (rng.random() < 0.3 for _ in range(3))
    if flatc_folder:
        data = write_by_flatc(schema, value, flatc_folder, size_prefixed=prefixed, force_defaults=forced)
    else:
        data = write_by_builder(schema, value, size_prefixed=prefixed, force_defaults=forced, share=share)
    return data, true_fields(data, schema.root, 4 * prefixed)


def true_fields(data, of, pointer):
    """The width and kind of each field under the offset at `pointer`, by position. Structs are left out."""
    at = pointer + struct.unpack_from("<I", data, pointer)[0]
    found = {}
    if isinstance(of, Vector) and isinstance(of.element, Table):
        for index in range(struct.unpack_from("<I", data, at)[0]):
            found |= true_fields(data, of.element, at + 4 + 4 * index)
    elif isinstance(of, Table):
        vtable = at - struct.unpack_from("<i", data, at)[0]
        offsets = struct.unpack_from(f"<{struct.unpack_from('<H', data, vtable)[0] // 2}H", data, vtable)[2:]
        for field in of.fields:
            held = field.type
            if field.slot >= len(offsets) or not offsets[field.slot] or isinstance(held, Struct):
                continue
            if isinstance(held, Union):
                found[at + offsets[field.slot - 1]] = (1, "scalar")
                held = held.members[data[at + offsets[field.slot - 1]] - 1]
            kind = {String: "string", Vector: "vector", Table: "table"}.get(type(held), "scalar")
            found[at + offsets[field.slot]] = (held.size, kind)
            if kind != "scalar":
                found |= true_fields(data, held, at + offsets[field.slot])
    return found


def node_fields(node):
    """The same for a tree of the package's."""
    found, pending = {}, [node]
    while pending:
        node = pending.pop()
        pending += node.children
        for child in node.children if node.kind == "table" else ():
            if child.pointer is not None:
                found[child.pointer] = (4, child.kind)
            elif child.kind != "struct":
                found[child.offset] = (child.size, child.kind)
    return found


def score(truth, guessed):
    """Fields of the right kind, fields, scalars of the right width, scalars."""
    scalars = [at for at, (_, kind) in truth.items() if kind == "scalar"]
    kinds = sum(at in guessed and guessed[at][1] == kind for at, (_, kind) in truth.items())
    return kinds, len(truth), sum(guessed.get(at) == truth[at] for at in scalars), len(scalars)
