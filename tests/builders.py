"""Small inputs for tests. The HWX here is packed by hand, apart from the reader's specs; none of it is Apple's."""

import functools
import json
import struct

from flatbuffers import Builder

import e5tools
from e5tools.e5.writer import FunctionSpec, OperationSpec, TensorSpec, write_e5

RICH_MIL = r"""program(1.3)
[buildInfo = dict<string, string>({{"coremlc-version", "1.2"}, {"quote", "a \"b\" \\ \u00e9\n"}})]
{
    func main<ios26>(tensor<fp16, [1, ?]> x, state<tensor<fp16, [2, 3]>> cache, bool flag,
        pixel_buffer<FMT_32BGRA, shape=[8, 8]> image,
        tensor_buffer<fp16, shape=[1, 4], strides=[32, 1], interleave_factors=[1, 1]> buffer)
        [FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string,
            list<tensor<int32, [2]>, ?>>>>((("DefaultShapes", {{"x", [1, 4]}}),
            ("RangeDims", {{"x", [[1, 1], [2, 9]]}}))),
         UserMetadata = dict<string, string>({})] {
        tensor<fp16, [4]> c = const()[name = string("c"), val = tensor<fp16, [4]>([-0x1.8p-1, 2.5e1, -inf, nan])];
        tensor<uint4, [2, 2]> w = const()[val = tensor<uint4, [2, 2]>(BLOBFILE(path = string("@model_path/w.bin"),
            offset = uint64(64)))];
        tensor<fp16, [1, 4]> t = tensor_buffer_to_tensor<ios17>(input = buffer);
        tensor<fp16, [1, 2]> a, tensor<fp16, [1, 2]> b = split(x = t, axis = int32(-1));
        tensor<fp16, [1, 4]> both = concat(values = (a, b), interleave = bool(false));
        list<tensor<fp16, [1, 4]>, ?> items = make_list(init_length = int32(0));
        tensor<fp16, [1, ?]> y = cond(pred = flag)[name = string("y")]
            () { tensor<fp16, [1, ?]> up = relu(x = x); } -> (up)
            () { } -> (x);
        write_state(data = c, input = cache);
    } -> (y, both);
    func other<ios18>(fp32 s) { } -> (s);
}"""

RICH_FBS = """/// About.
namespace a.b;
attribute "mine";
enum Colour : byte (bit_flags) { Red, Green = 3 }
struct Pair (force_align: 8) { a: byte; b: [short:2]; }
table Leaf { n: float = -inf; }
union Any { Leaf, Text: string, Two: Pair = 5 }
/// The root.
table Root (mine: "x") {
  leaf: a.b.Leaf; colour: Colour = Green; pair: Pair; one: Any; many: [Any]; names: [string]; maybe: int = null;
}
rpc_service S { Get(Root): Leaf (streaming: "none"); }
file_identifier "ROOT";
root_type Root;
"""


def tensor(name, *shape, row=64):
    """An fp16 tensor whose rows are padded to a multiple of `row` bytes."""
    strides = [2]
    for axis in range(len(shape) - 1, 0, -1):
        span = strides[0] * shape[axis]
        strides.insert(0, -(-span // row) * row if axis == len(shape) - 1 else span)
    return TensorSpec(name, "fp16", shape, tuple(strides), strides[0] * shape[0])


def function(inputs, outputs, name="main", kinds=("AneInference",), inouts=()):
    """A chain of operations, with an intermediate named after each one's successor."""
    between = [tensor(f"to_{kind}_{kinds[:i].count(kind)}", 1, 8) for i, kind in enumerate(kinds) if i]
    stages = [[t.name for t in inputs], *([t.name] for t in between), [t.name for t in outputs]]
    states = tuple(t.name for t in inouts)
    steps = [OperationSpec(kind, tuple(stages[i]), tuple(stages[i + 1]), states) for i, kind in enumerate(kinds)]
    return FunctionSpec(name, tuple(inputs), tuple(outputs), tuple(steps), tuple(inouts), tuple(between))


def e5(*functions, source="/tmp/case/model.mil", platform=0x8103):
    return write_e5(functions, platform, {"espressoc-version": "1.0", "input-file-path": source})


@functools.cache
def matmul(rows=4, columns=77, **options):
    return e5(function([tensor("x", rows, columns)], [tensor("y", rows, 32)]), **options)


def mil(inputs, outputs, name="main", attributes=""):
    """Text for one function. Ports are given as `{"x": "tensor<fp16, [1, 2]>"}`."""
    declared = ", ".join(f"{of} {port}" for port, of in inputs.items())
    body = "".join(f"{of} {port} = relu(x = {next(iter(inputs))});\n" for port, of in outputs.items())
    return f"func {name}<ios18>({declared}) {attributes} {{\n{body}}} -> ({', '.join(outputs)});\n"


def program(*functions):
    return f"program(1.3)\n{{\n{''.join(functions)}}}"


def fp16(*shape):
    return f"tensor<fp16, [{', '.join(map(str, shape))}]>"


def case(folder, data, text=None):
    """A case's folder: a bundle with its companion, and any MIL above it."""
    bundle = folder / "H13G.bundle"
    (bundle / "main/main_ane").mkdir(parents=True)
    (bundle / "main/main_ane/model.anehash").write_text("0" * 64 + "_" + "1" * 64)
    (bundle / "H13G.e5").write_bytes(data)
    if text:
        (folder / "model.mil").write_text(text)
    return folder


def corpus(folder, cases):
    """A corpus of bare files, from pairs of parameters and bytes."""
    folder.mkdir(exist_ok=True)
    listed = []
    for number, (params, data) in enumerate(cases):
        (folder / f"{number}.e5").write_bytes(data)
        listed.append({"name": f"case{number}", "params": params, "path": f"{number}.e5"})
    (folder / "corpus.json").write_text(json.dumps({"format_version": 1, "cases": listed}))
    return folder


def net(width=77):
    image = {"InputChannels": 3, "InputHeight": 1, "InputWidth": width, "InputType": "Float16"}
    items = {"in": image, "act": {"Type": "Neuron", "Bottom": "in"}, "out@output": {"Bottom": "act"}}
    return {"Networks": ["net"], "net": {"Inputs": ["in"], "Units": ["act"], "Outputs": ["out@output"], **items}}


def _command(cmd, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<II", cmd, 8 + len(body)) + body


def _segment(name, address, offset, size, sections):
    head = struct.pack("<16s4Q4I", name, address, 0x4000, offset, size, 1, 1, len(sections), 0)
    return _command(
        0x19, head + b"".join(struct.pack("<16s16s2Q8I", s, name, *rest, *[0] * 7) for s, *rest in sections)
    )


def _thread(flavor, size, words, strings):
    state = bytearray(size)
    for at, value in words.items():
        struct.pack_into("<I", state, at - 16, value)
    return _command(4, struct.pack("<II", flavor, size // 4) + state + strings)


def _tasks(subtype, count, width):
    if subtype != 4:  # a run of two registers, then a masked write to words 3, 4 and 6
        words = [15 << 16, *[0] * 7, 1 << 15, 1 << 16 | width, 1, 1 << 31 | 0b101 << 15 | 3, 3, 5, 7]
        return bytes(16) + struct.pack("<15I4x", *words) * count
    packets = [5 << 26, 1 << 16 | width, 0, 0x22, 3, 3, 1 << 16 | width, 0x1380C, 192]
    header = [[n, 18 << 16, *[0] * 5, 0x80 * (n + 1) % (0x80 * count), 0x24 | 0x25 << 12, 0] for n in range(count)]
    return b"".join(struct.pack("<19I52x", *words, *packets) for words in header)


@functools.cache
def hwx(width=77, subtype=4, tasks=2, source="/tmp/net.plist", extra=b""):
    row = -(-2 * width // 64) * 64
    text, base, start = _tasks(subtype, tasks, width), 0x30008000, 0x1000
    constants = (b"__const", base + len(text), 64, start + len(text))
    commands = [_segment(b"__TEXT", base, start, len(text) + 64, [(b"__text", base, len(text), start), constants])]
    symbols = [(b"K" + b"A" * 64 + b"_ne_0", 0xF, 2, base + len(text))]
    for index, (name, section) in enumerate([(b"in", b"__const"), (b"out", b"__data")]):
        address = 0x30000000 + 0x4000 * index
        commands.append(_segment(b"__FVMLIB", address, 0, 0, [(section, address, 3 * row, 0)]))
        commands.append(_command(0x40, struct.pack("<IIQ", 0x18, 0, address) + name + b"\0"))
        fields = {0x14: index + 1, 0x18: 0x88, 0x20: 0x8C, 0x24: 5, 0x28: 1, 0x2C: 3, 0x30: 1, 0x34: width}
        fields |= {0x50: 3 * row, 0x58: row, 0x60: row, 0x68: 2, 0x70: 3 * row, 0x7C: 0x8C}
        commands.append(_thread(3, 120, fields, b"net\0" + name + b"\0"))
        stab = f":t11=ar1;0;1;12=s{3 * row}n:ar1;0;3;13=s{row}c:ar1;0;1;14=s{row}h:ar1;0;{width};15=s2w:5"
        symbols.append((name + stab.encode(), 0x20, 0, 0))
    state = {0x10: base, 0x30: 0x30000000, 0x38: 0x30004000, 0x810: base, 0x818: 18, 0x81C: tasks, 0x83C: 0x860}
    commands.append(_thread(1 if subtype == 4 else 4, 2128, state, b"net\0"))
    commands.append(_command(8, f"ANEC v1\nzin_ane_compiler v9.1\n\t-t h{subtype + 9}\n\t-i {source}\n\0".encode()))
    commands += [_command(0x77, extra)] if extra else []
    entries, names = b"", b"\0"
    for name, kind, section, value in symbols:
        entries += struct.pack("<IBBHQ", len(names), kind, section, 0, value)
        names += name + b"\0"
    end = 32 + sum(map(len, commands)) + 24
    commands.append(_command(2, struct.pack("<4I", end, len(symbols), end + len(entries), len(names))))
    header = struct.pack("<8I", 0xBEEFFACE, 0x80, subtype, 2, len(commands), end - 32, 0x200000, 0)
    front = header + b"".join(commands) + entries + names
    assert len(front) <= start
    return front.ljust(start, b"\0") + text + bytes(range(64))


def offset_of(data, field, kind="scalar"):
    return next(r.offset for r in e5tools.byte_map(data).regions if r.field == field and r.kind == kind)


def shared_symbols(count, name_length):
    """An E5 whose symbol vector names one table, with one long name, over and over."""
    builder = Builder(0)

    def table(**slots):
        builder.StartObject(4)
        for key, value in slots.items():
            (builder.PrependUint16Slot if key[0] == "n" else builder.PrependUOffsetTRelativeSlot)(int(key[1]), value, 0)
        return builder.EndObject()

    symbol = table(o0=builder.CreateString("n" * name_length))
    builder.StartVector(4, count, 4)
    for _ in range(count):
        builder.PrependUOffsetTRelative(symbol)
    builder.Finish(table(o2=table(o0=builder.EndVector()), o0=table(n0=0xE4E5)))
    return bytes(builder.Output())


def constant(literal):
    text = program(f"func main<ios18>() {{ fp32 c = const()[val = fp32({literal})]; }} -> (c);")
    return e5tools.load(text.encode()).functions[0].operations[0].attributes["val"].literal
