"""Small MIL programs for the tests of `simulate` and `check`, written in a shorthand."""

import re

import numpy as np

from tests.support import write


def text(inputs, *statements, outputs="y", attributes="", name="main"):
    """One function, with its first statement on line 3. `h[2]`, `f[2]` and `i[2]` are fp16, fp32 and int32 tensors."""
    body = "".join(f"{statement};\n" for statement in statements)
    short = f"program(1.3) {{\nfunc {name}<ios18>({inputs}) {attributes} {{\n{body}}} -> ({outputs});\n}}"
    dtypes = {"h": "fp16", "f": "fp32", "i": "int32", "b": "bool"}
    return re.sub(r"\b([hfib])(\[[0-9?, ]*\])", lambda found: f"tensor<{dtypes[found[1]]}, {found[2]}>", short)


def saved(folder, *arguments, file="model.mil", **options):
    return write(folder / file, text(*arguments, **options))


def literal(values, letter="h"):
    array = np.asarray(values)
    return f"{letter}{list(array.shape)}({array.tolist()})"


def flexible(defaults, ranges=None, enumerated=None):
    """The attribute with which Apple's compiler states flexible shapes."""

    def pairs(mapping):
        return "{" + ", ".join(f'{{"{key}", {value}}}' for key, value in mapping.items()) + "}"

    shapes = "dict<string, tensor<int32, [?]>>"
    if ranges:
        of, key, value = "dict<string, list<tensor<int32, [2]>, ?>>", "RangeDims", pairs(ranges)
    else:
        of, key = f"dict<string, {shapes}>", "EnumeratedShapes"
        value = pairs({f"{index:08}": pairs(group) for index, group in enumerate(enumerated)})
    types = f"tuple<tuple<string, {shapes}>, tuple<string, {of}>>"
    return f'[FlexibleShapeInformation = {types}((("DefaultShapes", {pairs(defaults)}), ("{key}", {value})))]'


SEEDS = [
    text(
        "i[1, 4] ids, h[1, 4] mask",
        f"h[1, 4, 2] e = gather(axis = int32(0), indices = ids, x = {literal([[1, 2], [3, 4], [5, 600]])})",
        "h[1, 4, 4] s = matmul(transpose_y = bool(true), x = e, y = e)",
        "h[1, 4] m = mul(x = mask, y = fp16(-inf))",
        "h[1, 4, 4] t = add(x = s, y = m)",
        "h[1, 4, 4] p = softmax(axis = int32(-1), x = t)",
        "h[1, 4, 4] l = log(x = p)",
        "h[1, 4] y = reduce_log_sum_exp(axes = i[1]([2]), x = l)",
    ),
    text(
        "h[1, 1, ?, 4] x, state<h[1, 2]> kept",
        'h[1, 1, ?, 6] p = pad(mode = string("reflect"), pad = i[4]([0, 0, 1, 1]), x = x)',
        f"h[1, 2, ?, 5] c = conv(bias = h[2]([1, 2]), weight = {literal([[[[1, 2]]], [[[3, 4]]]])}, x = p)",
        "h[1, 2, ?, 5] s = softplus(x = c)",
        "h[1, 2] m = reduce_mean(axes = i[2]([2, 3]), x = s)",
        "h[1, 2] old = read_state(input = kept)",
        f"h[1, 2] y = linear(bias = h[2]([1, 2]), weight = {literal([[1, 2], [3, 4]])}, x = m)",
        "write_state(data = y, input = kept)",
        'i[1, 2] n = cast(dtype = string("int32"), x = old)',
        outputs="y, n",
        attributes=flexible({"x": [1, 1, 2, 4]}, {"x": [[1, 1], [1, 1], [1, 9], [4, 4]]}),
    ),
    text(
        "h[1, 2] x, bool flag",
        "h[1, 2] a = cond(pred = flag) () { h[1, 2] u = exp(x = x); } -> (u) () { } -> (x)",
        'string y, dict<string, fp64> odds = classify(classes = list<string, 2>(["a", "b"]), probabilities = a)',
        outputs="y, odds",
    ),
]
