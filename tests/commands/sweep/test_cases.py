"""Values, grids, built-in programs, templates and weights."""

import importlib.util
import math
import re
import struct
import subprocess
import sys

import pytest

from e5tools.apple.options import OPERATION_NAMES
from e5tools.apple.synthetic import Synthetic
from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.grid import choose, parse_values
from e5tools.commands.sweep.operations import OPERATIONS
from e5tools.commands.sweep.template import Template
from e5tools.core.errors import E5Error
from e5tools.mil.parser import parse_mil
from e5tools.models.store import load
from tests.support import ROOT, require, run, run_json, shared

TEMPLATE = """\
// Costs $5; "quoted
program(1.3)
[buildInfo = dict<string, string>({{"note", "$$ // ${ S + 1 }"}})]
{
    func main<ios18>(tensor<fp16, [$S, ${2*C}]> x) {
        tensor<fp16, [3, ${2*C}]> w = const()[val = tensor<fp16, [3, ${2*C}]>(\
BLOBFILE(path = string("@model_path/weights/w.bin"), offset = uint64($offset)))];
        tensor<fp16, [3]> b = const()[val = tensor<fp16, [3]>(\
BLOBFILE(path = string("@model_path/weights/w.bin"), offset = uint64(${offset})))];
        tensor<fp16, [$S, 3]> y = linear(x = x, weight = w, bias = b);
    } -> (y);
}
"""


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("64,128", [64, 128]),
        ("1..4", [1, 2, 3, 4]),
        ("32..100:32", [32, 64, 96]),
        ("16..100:x2", [16, 32, 64]),
        (" 77, 1..9:x3 ,3", [77, 1, 3, 9]),
    ],
)
def test_values(text, values):
    assert parse_values("M", text) == values


BAD_VALUES = ["", "1,,2", "-1", "0", "1.5", "1e3", "0x10", "1_0", "٣", "8..2", "1..", "4:2", "1..8:0", "1..8:x1"]
BAD_VALUES += ["0..8:x2", "2147483648", "9" * 5000, "1..2000000000", "1..200000", "\x1b[2J"]


@pytest.mark.parametrize(
    "arguments",
    [
        *(("--dim", f"M={values}") for values in BAD_VALUES),
        *(("--dim", dim) for dim in ("M", "=4", "Q=4", "m=4", "depth=0", "depth=99999")),
        ("--dim", "M=1", "--dim", "M=2"),
        ("--dim", "K=2000000000", "--dim", "N=2000000000"),
        *(("--dim", f"K={tie}") for tie in ("K", "Q", "M-99", "M//0", "M**9", "M*M*M*M*M*M", "exit(M)", "M,N")),
        ("--dim", "K=N", "--dim", "N=K"),
        ("--op", "conv", "--dim", "groups=3"),
        ("--budget", "5"),
        ("--refine", "--budget", "-1"),
        ("--runs", "5"),
        ("--sample", "0"),
        ("--sample", "2", "--one-at-a-time"),
        ("--pause", "nan"),
        ("--pause", "-1"),
        ("--timeout", "0"),
        ("--timeout", "inf"),
        ("--devices", "gpu"),
        ("--template", "also.mil"),
    ],
    ids=lambda arguments: " ".join(arguments)[:40],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, arguments):
    result = run("sweep", "--op", "matmul", "--backend", "synthetic", "-o", tmp_path / "c", *arguments, code=2)
    assert "\x1b" not in result.stderr and len(result.stderr) < 500
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize("values", [[], [1.5], [True], 2.0, None, range(1 << 40)])
def test_bad_values_from_python(values):
    with pytest.raises(E5Error, match=r"^M: expected"):
        run_sweep("matmul", {"M": values}, None, dry_run=True)


def test_the_three_ways_to_choose_cases():
    def chosen(axes, one_at_a_time=False, sample=None, seed=0):
        return [
            tuple(params.values()) for params in choose(axes, one_at_a_time=one_at_a_time, sample=sample, seed=seed)
        ]

    small = {"A": [2, 1], "B": [7, 8, 9]}
    assert chosen(small) == chosen(small, sample=99) == [(2, 7), (2, 8), (2, 9), (1, 7), (1, 8), (1, 9)]
    assert chosen(small, one_at_a_time=True) == [(2, 7), (1, 7), (2, 8), (2, 9)]
    huge = dict.fromkeys("ABCDE", range(100_000))
    assert len(set(chosen(huge, sample=5))) == 5
    assert set(chosen(huge, sample=5)) < set(chosen(huge, sample=9))
    assert chosen(huge, sample=5) != chosen(huge, sample=5, seed=1)


def test_tied_parameters_follow_the_others(tmp_path):
    cases = run_sweep("matmul", {"M": "(N + 1) // 2", "K": "3,5", "N": "2*K"}, tmp_path, backend="synthetic").cases
    assert [case.name for case in cases] == ["M3_K3_N6", "M5_K5_N10"]


def test_a_convolution_has_the_shapes_of_its_stride_and_groups():
    source = OPERATIONS["conv"].source(
        {"C": 4, "O": 6, "H": 9, "W": 8, "kernel": 5, "stride": 2, "groups": 2, "depth": 2}
    )
    mil = parse_mil(source.text.encode())
    assert [of.shape for _, of, _ in mil.blobs()] == [(6, 2, 5, 5), (6, 3, 5, 5)]
    assert mil.functions[0].outputs[0].shape == (1, 6, 5, 4)


def test_a_dry_run_counts_and_warns_and_needs_no_compiler(tmp_path):
    arguments = ("sweep", "--op", "matmul", "--dim", "K=16384,16385,65537", "--dry-run")
    plan = run_json(*arguments, "-o", tmp_path / "c")
    assert plan["case_count"] == 3 and not (tmp_path / "c").exists()
    assert 1 < plan["disk_bytes"] / (2 * 64 * (16384 + 16385 + 65537)) < 1.05
    before_h16, always = run(*arguments).stderr.splitlines()
    assert "K16385" in before_h16 and "16,384" in before_h16 and "K65537" in always and "65,536" in always


@pytest.mark.parametrize(
    ("op", "dims", "target", "said"),
    [
        (
            "matmul",
            {"K": "32768,32769,40000"},
            "h16",
            ["K32769_N64_h16 and 1 more may not compile: on an M4, its inner"],
        ),
        (
            "conv",
            {"kernel": "13,14"},
            "h13,h16,h99",
            ["kernel14_stride1_groups1_h13 may not compile: its kernel is 14 wide, over the M1's"],
        ),
    ],
)
def test_the_limits_are_placements_for_the_cases_own_chip(op, dims, target, said):
    warnings = run_sweep(op, dims, None, backend="hwx", targets=target, dry_run=True).warnings
    assert all(part in warning for part, warning in zip(said, warnings, strict=True))


def test_the_command_line_offers_every_operation():
    assert tuple(OPERATIONS) == OPERATION_NAMES


def test_matmul_is_the_text_that_is_known_to_compile():
    notes = shared("formats/compiler.md").read_text()
    known = notes[notes.index("    program(1.3)") :].split("\n\n")[0]
    for name, value in (("[M, K]", "[3, 77]"), ("[N, K]", "[5, 77]"), ("[M, N]", "[3, 5]")):
        known = known.replace(name, value)
    assert OPERATIONS["matmul"].source({"M": 3, "K": 77, "N": 5, "depth": 1}).text.split() == known.split()


@pytest.mark.parametrize("op", OPERATIONS)
def test_depth_chains_each_operation_with_weights_that_fit(tmp_path, op):
    extents = dict(zip(OPERATIONS[op].extents, (3, 77, 5), strict=False))
    (case,) = run_sweep(op, {**extents, "depth": 3}, tmp_path, backend="synthetic").cases
    mil = load(tmp_path / case.path / "model.mil")
    (main,) = mil.functions
    shapes = {item.name: item.shape for item in (*main.inputs, *(out for op in main.operations for out in op.outputs))}
    layers = [item for item in main.operations if item.kind != "const"]
    assert [item.arguments["x"] for item in layers] == ["a", "t1", "t2"] and main.outputs == layers[-1].outputs
    for layer in layers:
        if weight := layer.arguments.get("y" if op == "matmul" else "weight"):
            assert shapes[weight][:2] == (layer.outputs[0].shape[1], shapes[layer.arguments["x"]][1])
    if blobs := [(blob.offset, 2 * math.prod(of.shape)) for _, of, blob in mil.blobs()]:
        assert [(item.offset, item.size) for item in load(tmp_path / case.path / "weights.bin").records] == blobs
    assert [item.kind for item in load(tmp_path / case.path).operations] == ["AneInference"]


def test_weights_follow_the_seed_and_are_small_finite_numbers(tmp_path):
    def weights(name, seed):
        (case,) = run_sweep("matmul", {"K": 1100, "N": 512}, tmp_path / name, backend="synthetic", seed=seed).cases
        return (tmp_path / name / case.path / "weights.bin").read_bytes()

    first = weights("a", 1)
    assert first == weights("b", 1) != weights("c", 2)
    values = {value for (value,) in struct.iter_unpack("<e", first[128:])}
    assert len(values) > 1000 and all(0 < abs(value) < 1 for value in values)


ORACLE = """
import sys, importlib.util, numpy as np
# Only the extension module: importing coremltools itself takes seconds.
sys.path.append(importlib.util.find_spec("coremltools").submodule_search_locations[0])
from libmilstoragepython import _BlobStorageReader, _BlobStorageWriter
reader, writer = _BlobStorageReader(sys.argv[1]), _BlobStorageWriter(sys.argv[2])
for kind, offset in zip(sys.argv[3::2], map(int, sys.argv[4::2])):
    assert getattr(writer, f"write_{kind}_data")(getattr(reader, f"read_{kind}_data")(offset)) == offset
del writer
"""


def test_weight_files_equal_those_of_coremltools(tmp_path):
    require(importlib.util.find_spec("coremltools"), "coremltools")
    kinds = {"fp16": "fp16", "fp32": "float", "int8": "int8", "uint4": "uint4", "uint16": "uint16", "int32": "int32"}
    blob = 'BLOBFILE(path = string("@model_path/w.bin"), offset = uint64($offset))'
    lines = [f"tensor<{name}, [3, 77]> {name}_ = const()[val = tensor<{name}, [3, 77]>({blob})];" for name in kinds]
    source = Template(f"program(1.3) {{ func main<ios18>() {{ {' '.join(lines)} }} -> (fp16_); }}").source({})
    source.write(tmp_path, seed=0)
    records = [str(part) for item in source.weights["w.bin"] for part in (kinds[item.dtype], item.offset)]
    subprocess.run([sys.executable, "-c", ORACLE, tmp_path / "w.bin", tmp_path / "theirs.bin", *records], check=True)
    assert (tmp_path / "w.bin").read_bytes() == (tmp_path / "theirs.bin").read_bytes()


def sweep_template(tmp_path, data, *arguments, code=0):
    (tmp_path / "t.mil").write_bytes(data)
    dims = ("--dim", "S=5", "--dim", "C=1,40")
    options = ("--template", tmp_path / "t.mil", "--backend", "synthetic", "-o", tmp_path / "c")
    return run("sweep", *options, *(arguments or dims), code=code)


def test_a_template_gives_ports_and_weights_however_it_was_saved(tmp_path):
    sweep_template(tmp_path, TEMPLATE.encode())
    case = tmp_path / "c" / "S5_C40"
    assert [(item.name, item.shape, item.strides) for item in load(case).operands] == [
        ("x", (5, 80), (192, 2)),
        ("y", (5, 3), (64, 2)),
    ]
    mil = load(case / "model.mil")
    assert mil.build_info == {"note": "$ // 6"}
    assert [blob.offset for _, _, blob in mil.blobs()] == [64, 640]
    assert [item.offset for item in load(case / "weights/w.bin").records] == [64, 640]
    for encoding in ("utf-8-sig", "utf-16"):
        assert (
            "2 of them from an earlier run"
            in sweep_template(tmp_path, TEMPLATE.replace("\n", "\r\n").encode(encoding)).stdout
        )
    assert "of another sweep" in sweep_template(tmp_path, TEMPLATE.replace("linear", "other").encode(), code=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[$S, 3]", "[$, 3]", "line 8: expected $NAME"),
        ("[$S, 3]", "[${S**9}, 3]", "line 8: expected $NAME"),
        ("[$S, 3]", "[${exit(1)}, 3]", "line 8: expected $NAME"),
        ("[$S, 3]", "[${S//(C-1)}, 3]", "line 8: S // (C - 1) divides by zero (with S=5, C=1)"),
        ("[$S, 3]", "[${S-9}, 3]", "line 8"),
        ("[$S, 3]", "[S, 3]", "line 8"),
        ("[$S, 3]", "[$T, 3]", "expected values for the template's $T"),
        ("${2*C}", "4", "found the parameter 'C'"),
        ("${offset}", "128", "line 7: expected this weight at offset 64, found 128"),
        ("weights/w.bin", "../w.bin", "line 6: expected a plain file name"),
        ("@model_path/weights", "/weights", "line 6: expected a plain file name"),
        ("weights/w.bin", "Model.mil", "would take the place"),
        ("tensor<fp16, [3]>(", "tensor<fp16, [?]>(", "line 7: expected a weight of a fixed shape"),
    ],
)
def test_bad_templates(tmp_path, old, new, message):
    assert message in sweep_template(tmp_path, TEMPLATE.replace(old, new).encode(), code=2).stderr
    assert not (tmp_path / "c").exists()


def test_an_unknown_extent_warns_and_fails_its_case(tmp_path):
    result = sweep_template(tmp_path, TEMPLATE.replace("[$S, 3]", "[?, 3]").encode(), code=1)
    assert (
        "an unknown extent" in result.stderr and "line 8: expected y to be a tensor of a fixed shape" in result.stdout
    )


@pytest.mark.parametrize("name", ["espresso_conv", "export_stateful", "export_blockwise", "coremltools_add"])
def test_a_real_program_is_a_template_without_parameters(tmp_path, name):
    text = shared(f"real/mil/{name}/model.mil").read_text()
    source = Template(text).source({})
    source.write(tmp_path, seed=0)
    assert source.text == text and Synthetic().compile(tmp_path, source).ok
    program, (main,) = load(tmp_path), parse_mil(text.encode()).functions
    operands = {item.id: item for item in program.operands}
    ports = {operands[index].name: operands[index].shape for _, index in program.functions[0].ports}
    assert ports == {item.name: item.shape for item in (*main.inputs, *main.outputs)}


def test_the_manuals_template_and_timing_commands(tmp_path):
    template = re.search(r"```\n(program.*?)```", (ROOT / "docs/sweep.md").read_text(), re.DOTALL)[1]
    sweep_template(tmp_path, template.encode())
    assert run_json("check", tmp_path / "c")["findings"] == []
    commands = re.findall(r"^e5dump (sweep --run .*) -o", (ROOT / "docs/mac.md").read_text(), re.MULTILINE)
    plans = [run_json(*command.split(), "--dry-run") for command in commands]
    assert [(plan["case_count"], plan["warnings"]) for plan in plans] == [(10, []), (6, []), (8, []), (8, [])]
