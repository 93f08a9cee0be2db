"""MIL of one operation for the rules, and made-up programs in the form of an `analytics.mil`."""

import json

from tests.builders import program

COSTS = "[Launch_ane_ms = fp64(0x1p-3), Src_ane_Dest_bnns_ms = fp64(0x1p-2)]"
BUFFER = "tensor_buffer<fp16, shape=[2, 4], strides=[32, 1], interleave_factors=[1, 1]>"


def tensor(shape, dtype="fp16"):
    return f"tensor<{dtype}, [{', '.join(map(str, shape))}]>"


def ints(*numbers):
    return f"{tensor([len(numbers)], 'int32')}({list(numbers)})"


def weight(*shape):
    return f'{tensor(shape)}(BLOBFILE(path = string("@model_path/weights/weights.bin"), offset = uint64(64)))'


def single(kind, shape, arguments="", result=None, dtype="fp16", inputs="", before=""):
    """`y = kind(x = x, arguments)`, of the type of `x` unless `result` is another."""
    given = ", ".join(filter(None, (f"{tensor(shape, dtype)} x", inputs)))
    call = f"{kind}({', '.join(filter(None, ('x = x', arguments)))})"
    return program(f"func main<ios18>({given}) {{\n{before}{result or tensor(shape, dtype)} y = {call};\n}} -> (y);\n")


def graph(inputs, *lines, outputs="y", flexible=""):
    """A program of `lines`, each without its semicolon. `flexible` is an attribute that `ranged` or `listed` gives."""
    body = "".join(f"{line};\n" for line in lines)
    return program(f"func main<ios18>({inputs}) {flexible} {{\n{body}}} -> ({outputs});\n")


def dense(name, x, rows, inner, columns, dtype="fp16"):
    """A `linear` of `x`, which has the shape [rows, inner]."""
    matrix = weight(columns, inner).replace("fp16", dtype)
    return f"{tensor([rows, columns], dtype)} {name} = linear(x = {x}, weight = {matrix})"


def cast(name, x, shape, dtype):
    return f'{tensor(shape, dtype)} {name} = cast(x = {x}, dtype = string("{dtype}"))'


def _flexible(default, word, of, entries):
    shapes = "dict<string, tensor<int32, [?]>>"
    parts = f'(("DefaultShapes", {{{{"x", {default}}}}}), ("{word}", {{{entries}}}))'
    return f"[FlexibleShapeInformation = tuple<tuple<string, {shapes}>, tuple<string, dict<string, {of}>>>({parts})]"


def ranged(default, *axes):
    """The attribute that gives the input `x` a range of shapes."""
    return _flexible(default, "RangeDims", "list<tensor<int32, [2]>, ?>", f'{{"x", {list(axes)}}}')


def listed(*shapes):
    """The attribute that gives the input `x` enumerated shapes. The first is the default."""
    entries = ", ".join(f'{{"{number:08x}", {{{{"x", {shape}}}}}}}' for number, shape in enumerate(shapes))
    return _flexible(shapes[0], "EnumeratedShapes", "dict<string, tensor<int32, [?]>>", entries)


def answer(selected, message=None, number=0, ms=1.0):
    """With a message, the Neural Engine refuses it."""
    slots = ["unsupported", "unsupported", "bnns", "classic_cpu", "unsupported" if message else "ane"]
    estimates = ", ".join(f'{{"{slot}", {ms if slot == "ane" else 3 * ms}}}' for slot in slots if slot != "unsupported")
    said = f'ValidationMessage = dict<string, string>({{{{"ane", {json.dumps(message)}}}}}), ' if message else ""
    return (
        f"[BackendSupport = list<string, 5>({json.dumps(slots)}), "
        f"EstimatedRuntime = dict<string, fp64>({{{estimates}}}), "
        f'SelectedBackend = string("{selected}"), {said}milId = uint64({number})]'
    )


def analytics(*steps, ms=1.0):
    """A chain of `(output, kind, selected, message)` between two buffer conversions."""

    def conversion(selected):
        slots = json.dumps(["unsupported"] * 5)
        return f'[BackendSupport = list<string, 5>({slots}), SelectedBackend = string("{selected}")]'

    lines, last = [f"tensor<fp16, [2, 4]> t = tensor_buffer_to_tensor<ios17>(input = x){conversion(steps[0][2])};"], "t"
    for number, (name, kind, selected, message) in enumerate(steps, 1):
        lines.append(f"tensor<fp16, [2, 4]> {name} = {kind}(x = {last}){answer(selected, message, number, ms)};")
        last = name
    lines.append(f"{BUFFER} y = tensor_to_tensor_buffer<ios17>(input = {last}){conversion(steps[-1][2])};")
    return program(f"func main<ios18>({BUFFER} x) {COSTS} {{\n" + "\n".join(lines) + "\n} -> (y);\n")


ON_ANE = analytics(("a", "relu", "ane", None), ("b", "tanh", "ane", None), ("c", "relu", "ane", None))
MIXED = analytics(
    ("a", "relu", "ane", None), ("b", "tan", "bnns", 'Unsupported MIL operation "tan".'), ("c", "relu", "bnns", None)
)
