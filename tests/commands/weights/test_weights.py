import importlib.util
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import e5tools
from e5tools.commands.weights import export_weights, weights
from tests import builders
from tests.support import ROOT, SAMPLES, patched, require, run, run_json, shared, shared_names, write
from tests.weight_files import Model, constants, halves, of


def arrays(path):
    return {tensor.name: tensor.array().tolist() for tensor in weights(path).tensors}


def messages(*arguments, code):
    return [(item["severity"], item["message"]) for item in run_json("check", *arguments, code=code)["findings"]]


@pytest.mark.parametrize("name", shared_names("real/models/*.ml*"))
def test_real_models_decompress_as_coremltools_does(tmp_path, name):
    wanted = json.loads(shared("real/models/expected.json").read_text())[shared(name).stem]["tensors"]
    listed = run_json("weights", shared(name), "-o", tmp_path / "w.npz")["tensors"]
    assert [item["stored_bytes"] for item in listed] == sorted((item["stored_bytes"] for item in listed), reverse=True)
    with np.load(tmp_path / "w.npz") as found:
        assert set(found) == set(wanted) == {item["name"] for item in listed}
        for key, expected in wanted.items():
            values = found[key].astype(np.float64)
            assert list(values.shape) == expected["shape"]
            assert np.abs(values).sum() == pytest.approx(expected["sum_abs"], rel=1e-9)
            assert {at: values.flat[int(at)] for at in expected["samples"]} == expected["samples"]


def test_the_listing_has_encodings_users_and_totals_that_count_shared_data_once(tmp_path):
    model = Model().const("bias", 1, 2)
    indices = model.blob("uint2", [2, 4], bytes([0b11100100, 0b00011011]))
    lut = f"{of('fp16', 1, 1, 4, 1)}([[[[5], [6], [7], [8]]]])"
    model.add(f"{of('fp16', 2, 4)} w = constexpr_lut_to_dense(indices = {indices}, lut = {lut});")
    model.add(model.lines[0].replace(" bias ", " tied "), "fp16 y = linear(x = x, weight = w, bias = bias);")
    result = run_json("weights", model.save(tmp_path))
    assert [[item[key] for key in ("name", "encoding", "stored_bytes", "used_by")] for item in result["tensors"]] == [
        ["w", "palette 2-bit", 10, ["linear y"]], ["bias", "dense", 4, ["linear y"]], ["tied", "dense", 4, []],
    ]  # fmt: skip
    assert [[*total.values()] for total in result["encodings"]] == [["palette 2-bit", 1, 10, 16], ["dense", 2, 4, 8]]
    assert arrays(tmp_path)["w"] == [[5, 6, 7, 8], [8, 7, 6, 5]]
    assert [tensor.name for tensor in weights(tmp_path, name=["t*", "w"]).tensors] == ["w", "tied"]
    assert (
        "none of 3 names matches q" in run("weights", tmp_path, "--name", "q", "-o", tmp_path / "a.npz", code=2).stderr
    )


def test_operands_by_name_blobs_as_arguments_and_long_literals(tmp_path):
    model = Model().const("scale", 0.5)
    model.add(f"{of('int4', 3)} q = const()[val = {model.blob('int4', [3], bytes([0x87, 0x0F]))}];")
    model.add(f"{of('fp16', 3)} w = constexpr_blockwise_shift_scale(data = q, scale = scale);")
    model.add(f"fp16 y = mul(x = w, y = {model.blob('fp16', [1], halves(9))});")
    model.add(f"{of('fp32', 2000)} long = const()[val = {of('fp32', 2000)}([{', '.join(['0x1p-1'] * 2000)}])];")
    assert arrays(model.save(tmp_path)) == {"w": [3.5, -4, -0.5], "y.y": [9], "long": [0.5] * 2000}


@pytest.mark.parametrize(
    ("dtype", "data", "wanted"),
    [
        ("bf16", b"\x80\x3f\x49\xc0", [1, -3.140625]),
        ("fp8e4m3fn", b"\x7e\x01\xb8\x7f", [448, 2**-9, -1, np.nan]),
        ("fp8e5m2", b"\x7b\x01\xfc", [57344, 2**-16, -np.inf]),
        ("uint3", bytes([0b11010001, 0b0]), [1, 2, 3]),
        ("int32", struct.pack("<i", -7), [-7]),
    ],
)
def test_types_that_numpy_lacks_are_widened(tmp_path, dtype, data, wanted):
    model = Model()
    model.add(f"{of(dtype, len(wanted))} w = const()[val = {model.blob(dtype, [len(wanted)], data)}];")
    np.testing.assert_array_equal(arrays(model.save(tmp_path))["w"], wanted)


def test_functions_share_a_name_only_for_one_tensor(tmp_path):
    model = Model().const("both", 1).const("w", 2)
    main = model.function()
    del model.lines[1]
    assert arrays(model.save(tmp_path, main + model.const("w", 3).function("step"))) == {
        "both": [1], "w": [2], "step/w": [3],
    }  # fmt: skip


def test_safetensors_reads_what_is_written(tmp_path):
    require(importlib.util.find_spec("safetensors"), "safetensors")
    from safetensors.numpy import load_file

    model = Model().const("a", 1, 2, 3).const("empty")
    model.add(f"{of('int32', 1)} b = const()[val = {model.blob('int32', [1], bytes([4, 0, 0, 0]))}];")
    steps = []
    export_weights(model.save(tmp_path), tmp_path / "w.safetensors", progress=lambda *step: steps.append(step))
    found = {name: (item.dtype.name, item.tolist()) for name, item in load_file(tmp_path / "w.safetensors").items()}
    assert found == {"a": ("float16", [1, 2, 3]), "b": ("int32", [4]), "empty": ("float16", [])}
    assert steps == [(0, 3), (1, 3), (2, 3), (3, 3)]


HUGE = 1 << 40
BYTES, LUT, MASK = of("uint8", 2) + "([1, 0])", of("fp16", 2) + "([1, 2])", of("uint1", 2) + "([1, 1])"


@pytest.mark.parametrize(
    ("shape", "operation", "message"),
    [
        (HUGE, f"const()[val = {of('fp16', HUGE)}({{blob}})]", "has 4 bytes, but"),
        (HUGE, f"const()[val = {of('fp16', HUGE)}([1])]", "values for"),
        (
            HUGE,
            f"constexpr_lut_to_dense()[indices = {BYTES}, lut = {LUT}, shape = {of('uint32', 1)}([{HUGE}])]",
            "pack",
        ),
        (HUGE, f"constexpr_sparse_to_dense(mask = {MASK}, nonzero_data = {LUT})", "found data for [2]"),
        (2, f"constexpr_sparse_to_dense(mask = {MASK}, nonzero_data = {of('fp16', 1)}([1]))", "the mask marks"),
        (2, f"constexpr_lut_to_dense(indices = {BYTES}, lut = {of('fp16', 1, 1, 1)}([1]))", "table of 1 entries"),
        (2, f"constexpr_blockwise_shift_scale(data = {BYTES}, scale = {of('fp16', 3)}([1, 2, 3]))", "blocks divide"),
        (2, f"constexpr_blockwise_shift_scale(data = {BYTES}, scale = {LUT}, offset = x)", "expected numbers"),
        (2, f"constexpr_blockwise_shift_scale(data = {BYTES})", "a constant `scale`"),
        (2, f"constexpr_later(data = {BYTES})", "not an operation that e5tools can decompress"),
    ],
)
def test_what_cannot_fill_its_shape_is_refused_and_nothing_is_written(tmp_path, shape, operation, message):
    model = Model().const("good", 1, 2)
    blob = model.lines[0][model.lines[0].index("BLOBFILE") : -3]
    model.add(f"{of('fp16', shape)} w = {operation.replace('{blob}', blob)};").save(tmp_path / "m")
    run("weights", tmp_path / "m", "--name", "good", "-o", output := tmp_path / "w.npz")
    kept = output.read_bytes()
    assert message in run("weights", tmp_path / "m", "-o", output, code=2).stderr
    assert output.read_bytes() == kept and len([*tmp_path.iterdir()]) == 2
    assert zipfile.ZipFile(output).namelist() == ["good.npy"]


def test_a_chain_that_doubles_at_each_step_is_limited(tmp_path):
    model = Model().const("w0", 1)
    for n in range(60):
        model.add(f"{of('fp16', 1)} w{n + 1} = constexpr_blockwise_shift_scale(data = w{n}, scale = w{n});")
    assert "over 200 parts" in run("weights", model.save(tmp_path), code=2).stderr


def test_outputs_that_are_refused(tmp_path):
    (tmp_path / "link.npz").symlink_to(constants(tmp_path / "m", w=[1]) / "weights/weight.bin")
    assert "one of the inputs" in run("weights", tmp_path / "m", "-o", tmp_path / "link.npz", code=2).stderr
    assert ".npz or .safetensors" in run("weights", tmp_path / "m", "-o", tmp_path / "w.pt", code=2).stderr


def test_a_weight_file_that_is_absent_or_a_link_out_is_listed_but_not_read(tmp_path):
    file = constants(tmp_path / "m", w=[1]) / "weights/weight.bin"
    file.rename(tmp_path / "blob")
    assert "is missing" in run("weights", tmp_path / "m").stdout
    file.symlink_to(tmp_path / "blob")
    assert "cp -RL" in run("weights", tmp_path / "m", "-o", tmp_path / "w.npz", code=2).stderr
    assert "cp -RL" in run("check", tmp_path / "m", code=2).stdout
    assert "cp -RL" in run("check", "--values", tmp_path / "m", code=2).stderr


def test_what_a_path_stands_for(tmp_path):
    assert "not by Apple's compiler" in run("weights", SAMPLES / "mixed").stdout
    assert "M4_K32_N8/model.mil:w" in {tensor.name for tensor in weights(SAMPLES / "matmul").tensors}
    assert arrays(constants(tmp_path, w=[1, 2]) / "weights/weight.bin") == {"record64": [1, 2]}
    assert "holds no weights" in run("weights", write(tmp_path / "a.e5", builders.matmul()), code=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_near_one_tensor_and_listing_needs_no_numpy(tmp_path):
    size, model = 4 << 20, Model()
    for index in range(12):
        blob = model.blob("fp16", [size // 2], b"").replace(
            f"uint64({64 + 64 * index})", f"uint64({64 + index * (size + 64)})"
        )
        model.add(f"{of('fp16', size // 2)} w{index} = const()[val = {blob}];")
    with (model.save(tmp_path) / "weights/weight.bin").open("r+b") as stream:
        stream.truncate(64)
        for at in range(64, 12 * size, size + 64):
            stream.seek(at)
            stream.write(struct.pack("<IIQQ40x", 0xDEADBEEF, 1, size, at + 64))
        stream.truncate(at + 64 + size)
    script = """if True:
        import re, sys
        from e5tools.commands.weights import weights
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        tensors = weights(sys.argv[1]).tensors
        assert len(tensors) == 12 and "numpy" not in sys.modules
        import numpy
        before = peak()
        assert not any(tensor.array().view("u2").any() for tensor in tensors)
        print(peak() - before)"""
    assert int(subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT)) < 4 * size


def test_check_values_names_nan_and_infinity(tmp_path):
    model = Model().const("sound", 1, 2).const("bad", 0, np.nan, -np.inf)
    model.add(f"{of('fp16', 1)} overflows = constexpr_blockwise_shift_scale(")
    model.add(f"data = {of('int8', 1)}([100]), scale = {of('fp16', 1)}([1000]));")
    model.add(
        "fp16 bound = const()[val = fp16(-inf)];", f"{of('fp16', 1)} mask = const()[val = {of('fp16', 1)}([inf])];"
    )
    assert messages(model.save(tmp_path), code=0) == []
    assert messages("--values", tmp_path, code=1) == [
        ("error", "bad holds 1 NaN and 1 infinity among 3 values, the first at [1]"),
        ("error", "overflows holds 1 infinity among 1 value, the first at [0]"),
        ("warning", "mask holds 1 infinity among 1 value, the first at [0]"),
    ]


@pytest.mark.parametrize(("align", "count", "warning"), [(1, 3, "end to end"), (64, 1, "count is 1"), (256, 3, None)])
def test_weight_files_as_people_write_them(tmp_path, align, count, warning):
    Model(align).const("a", 1).const("b", 2, 3).const("c", 4).save(tmp_path, count=count)
    file = e5tools.load(tmp_path / "weights/weight.bin")
    assert [record.size for record in file.records] == [2, 4, 2]
    assert arrays(tmp_path) == {"a": [1], "b": [2, 3], "c": [4]}
    for said in (file.warnings, weights(tmp_path).warnings, [text for _, text in messages(tmp_path, code=0)]):
        assert [warning in text for text in said] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("at", "data", "words"),
    [
        (64, b"\0", ["offset 0x40", "sentinel", "0xdeadbeef", "found 0xdeadbe00"]),
        (72, b"\x09", ["offset 0x48", "size", "2 bytes at most", "found 9"]),
        (80, b"\0", ["offset 0x50", "data_offset", "from 128", "found 0"]),
    ],
)
def test_a_malformed_record_names_its_field(tmp_path, at, data, words):
    file = constants(tmp_path, w=[1]) / "weights/weight.bin"
    write(file, patched(file.read_bytes(), at, data))
    for said in (
        run(file, code=2).stderr,
        run("check", tmp_path, code=1).stdout,
        run("weights", tmp_path, code=2).stderr,
    ):
        assert [word for word in words if word not in said] == []


def test_another_version_is_an_error_and_what_is_no_weight_file_is_unreadable(tmp_path):
    file = Model().const("w", 1).save(tmp_path, version=3) / "weights/weight.bin"
    for path in (tmp_path, file):
        ((severity, message),) = messages(path, code=1)
        assert severity == "error" and "version: expected 2" in message and "found 3" in message
    assert arrays(tmp_path) == {"w": [1]}
    for content in (b"", b"short", b"<html>" * 99):
        write(file, content)
        assert str(file) in run("check", tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("grid", "encoding", "granularity"),
    [
        ([1, 1], "per-tensor", "per-tensor"),
        ([2, 1], "per-channel", "per-channel"),
        ([1, 4], "per-channel", "per-channel"),
        ([2, 2], "blockwise", "per-block"),
        ([1, 2], "blockwise", "per-block"),
    ],
)
def test_scales_are_named_by_their_granularity(tmp_path, grid, encoding, granularity):
    model = Model()
    data, scale = model.blob("int8", [2, 4], bytes(8)), model.blob("fp16", grid, bytes(2 * grid[0] * grid[1]))
    model.add(f"{of('fp16', 2, 4)} w = constexpr_blockwise_shift_scale(data = {data}, scale = {scale});")
    tensor = weights(model.save(tmp_path))["w"]
    assert (tensor.encoding, tensor.granularity) == (encoding, granularity)
    assert granularity in run("weights", tmp_path).stdout


def test_the_result_gives_a_tensor_by_its_name(tmp_path):
    result = weights(constants(tmp_path, a=[1, 2], b=[3]))
    assert (result["b"].array().tolist(), list(result), "a" in result, "c" in result) == ([3], ["a", "b"], True, False)
    assert len(result) == 2
    with pytest.raises(KeyError, match="c"):
        result["c"]
