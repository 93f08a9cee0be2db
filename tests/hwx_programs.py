"""HWX programs with chosen registers and weights, packed here by the documented rules. Only RECORDS are Apple's."""

import json
import random
import re
import shutil
import struct
from pathlib import Path

import numpy as np

from tests import builders
from tests.support import shared, shared_names, write

BASE, START = 0x30800000, 0x4000
SLOTS = {"x": 4, "y": 5, "z": 6}
RECORDS = shared_names("hwx-*/h1*")
"""Apple's task words and weights in a container of ours, each beside its MIL."""


def h14(*tasks, shapes=None, constants=b"", subtype=5, header=(0,) * 7, kernels=b"", fp32=""):
    """A task maps addresses to words, or to pairs of a slot and a word.

    `y` is the output. `kernels` lie in slot 8. The ports named in `fp32` have that type, and the others fp16.
    """
    text = bytes(16)
    for number, registers in enumerate(tasks):
        words = [*header]
        for address, value in registers.items():
            slot, word = value if isinstance(value, tuple) else (None, value)
            words += [address // 4 | (0 if slot is None else 1 << 29 | slot << 23), word]
        text += struct.pack(f"<{len(words) + 1}I", len(words) + 1 << 16 | number, *words)
        text += bytes(-len(text) % 16)
    sections = [(b"__text", BASE, len(text), START), (b"__const", BASE + len(text), len(constants), START + len(text))]
    commands = [builders._segment(b"__TEXT", BASE, START, len(text) + len(constants), sections)]
    state = {0x10: BASE, 0x20: BASE + len(text), 0x810: BASE, 0x824: len(text) // 4, 0x830: len(tasks), 0x848: 0x888}
    for name, shape in (shapes or {"x": (1, 4, 8, 8), "y": (1, 4, 8, 8)}).items():
        address, strides = 0x30000000 + 0x100000 * SLOTS[name], builders.tensor(name, *shape).strides
        section = (b"__data" if name == "y" else b"__const", address, shape[0] * strides[0], 0)
        commands.append(builders._segment(b"__FVMLIB", address, 0, 0, [section]))
        commands.append(builders._command(0x40, struct.pack("<IIQ", 0x18, 0, address) + name.encode() + b"\0"))
        fields = {0x14: 1 + (name == "y"), 0x18: 0x88, 0x20: 0x8D, 0x24: 5, 0x70: strides[0], 0x7C: 0x8D}
        fields |= {0x28 + 4 * axis: shape[axis] for axis in range(4)} | {0x50 + 8 * n: strides[n] for n in range(4)}
        fields |= {0x24: 6, 0x68: 4} if name in fp32 else {}
        commands.append(builders._thread(3, 120, fields, b"main\0" + name.encode() + b"\0"))
        state[0x10 + 16 * SLOTS[name]] = address
    if kernels:
        at, state[0x90] = START + len(text) + len(constants), 2 * BASE
        section = (b"__kern_0", 2 * BASE, len(kernels), at)
        commands.append(builders._segment(b"__KERN_0", 2 * BASE, at, len(kernels), [section]))
    commands.append(builders._thread(4, 0x878, state, b"main\0"))
    body = b"".join(commands)
    head = struct.pack("<8I", 0xBEEFFACE, 0x80, subtype, 2, len(commands), len(body), 0x200000, 0)
    return (head + body).ljust(START, b"\0") + text + constants + kernels


def later(*tasks, subtype=7, **options):
    """The same as `h14`, for a chip from H16 on."""
    return h14(*tasks, subtype=subtype, header=(0,) * 8, **options)


def sizes(inputs=4, outputs=4, side=(8, 8), out=None):
    (height, width), (rows, columns) = side, out or side
    return {0x00: height << 16 | width, 0x0C: inputs, 0x10: outputs, 0x14: rows << 16 | columns}


def reads(slot=4, offset=0):
    return {0x1100: 1, 0x1110: (slot, offset), 0x1118: 64, 0x111C: 512}


def writes(slot=5, offset=0):
    return {0x1500: 1, 0x1508: (slot, offset), 0x1510: 64, 0x1514: 512}


PORTS = reads() | writes()
COPY = sizes() | {0x38: 0, 0x28: 0x14001, 0xD04: 0x101C0C, 0xD10: 0x3C00}
ADD = sizes() | {0x38: 0x30, 0x504: 1 << 24, 0x1128: (6, 0), 0x900: 0x80000}
THREE_PORTS = dict.fromkeys("xzy", (1, 4, 8, 8))


def convolution(weight, bias=None, *, groups=1, lanes=1, cores=4, stride=1, sparse=False, table=b"", base=0):
    """Its registers and its constants, from arrays of bit patterns."""
    outputs, inputs, height, width = weight.shape
    depthwise = groups == outputs and inputs == 1
    dealt = 1 if depthwise else groups
    if stride == 2:
        weight = np.pad(weight, [(0, 0), (0, 0), (0, height % 2), (0, width % 2)])
        parts = [weight[:, :, row::2, column::2].reshape(outputs, inputs, -1) for row in (0, 1) for column in (0, 1)]
        weight = np.concatenate(parts, axis=2)
    shares = [table] * cores
    for group in np.split(np.arange(outputs), dealt):
        left = list(group)
        while left:
            taken = min(lanes, -(-len(left) // cores))
            for core in range(cores):
                channels, left = left[:taken], left[taken:]
                shares[core] += (
                    _round(weight[channels], None if bias is None else bias[channels], sparse) if channels else b""
                )
        shares = [share + bytes(-len(share) % 64) for share in shares]
    registers = sizes(outputs if depthwise else inputs, outputs // dealt, out=(8 // stride,) * 2) | {
        0x1C: lanes.bit_length() - 1,
        0x20: 0x50000000 | (height - 1) // 2 << 22 | (width - 1) // 2 << 17 | stride * 0xA000 | height << 6 | width,
        0x28: 0x14001 if depthwise else 0x10000 | groups,
        0x38: 0,
        0x1124: 512 * inputs,
        0x151C: 512 * outputs // dealt,
        0xD00: 0x82 | sparse << 8,
        0xD04: 0x101C00 | (bias is not None) << 4 | bool(table) << 17,
        0x1900: 0x40,
        0x1908: (1, base),
    }
    for core, share in enumerate(shares):
        registers |= {
            0x1918 + 4 * core: 1,
            0x1958 + 4 * core: sum(map(len, shares[:core])),
            0x1998 + 4 * core: len(share),
        }
    return registers, b"".join(shares)


def _round(weight, bias, sparse):
    halves = weight.reshape(len(weight), -1).T.ravel().astype("<u2")
    body = halves.tobytes()
    if sparse:
        runs = [halves[at : at + 16] for at in range(0, len(halves), 16)]
        body = b"".join(
            struct.pack("<H", sum(1 << int(n) for n in run.nonzero()[0])) + run[run != 0].tobytes() for run in runs
        )
        body = len(body).to_bytes(3, "little") + body
    return (b"" if bias is None else bias.astype("<u2").tobytes()) + body


def counted(*shape, start=1):
    """Bit patterns that are all different."""
    return np.arange(start, start + np.prod(shape), dtype="<u2").reshape(shape)


def halves(values):
    """The bit patterns of these values as fp16."""
    return np.asarray(values, "<f2").view("<u2")


def table(function, density_log2=1, bounds=(-np.inf, np.inf), beyond=(0, 0), lines=(0, 0, 0, 0), mode=1):
    """An activation table whose middle knot stands at zero, or in another mode whose first does."""
    knots = function((np.arange(33) - (16 if mode == 1 else 0)) / 2**density_log2)
    return halves([*bounds, *beyond, *knots, *lines]).tobytes() + struct.pack("<HH42x", density_log2, mode)


def in_l2(role, base, channel=16, row=64):
    at = {"source": 0x508, "second": 0x51C, "result": 0x534}[role]
    return {at: base, at + 4: channel, at + 8: row}


LOOK_UP = COPY | {0xD04: 0x121C0C, 0x19E4: 1}
PLANAR = sizes() | {0x38: 0x30}
H16_SIZES = {0x04: 8, 0x08: 8, 0x0C: 4, 0x14: 8, 0x18: 8, 0x1C: 4}
H16_PORTS = {0x4D00: 1, 0x4D10: (4, 0), 0x4D18: 64, 0x4D1C: 512, 0x5100: 1, 0x5108: (5, 0), 0x5110: 64, 0x5114: 512}


def two_lines(slope, low=-np.inf, high=np.inf):
    """The table of a leaky relu or of a clip."""
    knots = [np.clip(0, low, high)] * 33
    return halves([low, high, low, high, *knots, slope, 0, 1, 0]).tobytes() + struct.pack("<HH42x", 64, 1)


def softmax():
    """A softmax over the channels in five tasks, which pass all their values through L2."""
    one_channel = sizes(4, 1) | {0x38: 0, 0x28: 0x44001, 0xD10: 0x3C00}
    tasks = [
        one_channel | reads() | {0xD04: 0x101C0B, 0x504: 1} | in_l2("source", 0x1000) | in_l2("result", 0, row=16),
        PLANAR | {0x900: 0xC0000, 0x904: 0x3DC50000, 0x34: 0x80}
        | in_l2("source", 0x1000) | in_l2("second", 0, row=16) | in_l2("result", 0x2000),
        LOOK_UP | in_l2("source", 0x2000) | in_l2("result", 0x2000),
        one_channel | {0xD04: 0x121C08, 0x19E4: 1, 0x1A00: (1, 128)}
        | in_l2("source", 0x2000) | in_l2("result", 0, row=16),
        PLANAR | {0x900: 0x80004, 0x34: 0x08} | in_l2("source", 0, row=16) | in_l2("second", 0x2000) | writes(),
    ]  # fmt: skip
    power = table(np.exp2, 5, (-25, 16), (0, np.inf), mode=10)
    reciprocal = table(lambda x: 1 / (x + 0.5), 6, (0, np.inf), (np.inf, 0), mode=0x67)
    return h14(*tasks, constants=power + reciprocal)


def weight_file(*arrays):
    """Its bytes, and the offset of each array's record."""
    data, offsets = struct.pack("<II56x", len(arrays), 2), []
    for array in arrays:
        offsets.append(len(data))
        data += struct.pack("<IIQQ40x", 0xDEADBEEF, 1, array.nbytes, len(data) + 64) + array.tobytes()
        data += bytes(-len(data) % 64)
    return data, offsets


def record_weights(name):
    """The bit patterns of the weights and biases that the compiler was given for a record. Either may be empty."""
    rule = json.loads(shared(f"{name}/record.json").read_text()).get("weights")
    count, biases = (int(np.prod(rule["shape"])), rule["bias_count"]) if rule else (0, 0)
    if not rule or rule["rule"] == "index":
        return counted(count), counted(biases, start=count + 1)
    if rule["rule"] == "uniform":
        generator = random.Random(rule["seed"])
        return np.split(halves([generator.uniform(-0.5, 0.5) for _ in range(count + biases)]), [count])
    values = np.array([rule["head"].get(str(n), 0) for n in range(64)] + [rule["fill"]] * (count - 64), "<u2")
    return values[:count], values[:biases]


def whole_record(name, folder, change=lambda weight: weight):
    """Copy a record, and give its MIL a weight file, whose weights `change` may alter."""
    weight, bias = record_weights(name)
    data, offsets = weight_file(change(weight.copy()), bias)
    text = re.sub(r"uint64\(\d+\)", lambda _: f"uint64({offsets.pop(0)})", shared(f"{name}/model.mil").read_text())
    write(folder / "model.mil", text)
    write(folder / "weights.bin", data)
    return Path(shutil.copyfile(shared(f"{name}/model.hwx"), folder / "model.hwx"))
