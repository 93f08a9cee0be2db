"""One function for each parser that we wrote. Each takes any bytes, and may raise nothing but `E5Error`."""

import contextlib
import functools
import plistlib
import struct
import tempfile
from pathlib import Path

import e5tools
from e5tools.commands.check import check, check_file
from e5tools.commands.correlate import correlate
from e5tools.commands.diff import diff
from e5tools.commands.hex import byte_map, raw_tree
from e5tools.commands.hex.command import hex_document, hex_lines
from e5tools.commands.placement import placement
from e5tools.commands.placement.gate import ane_faults
from e5tools.commands.placement.text import placement_lines
from e5tools.commands.simulate import simulate
from e5tools.commands.simulate.text import simulation_lines
from e5tools.commands.weights import export_weights, weights_of
from e5tools.core.document import to_json
from e5tools.core.errors import E5Error
from e5tools.core.regions import tile
from e5tools.core.terminal import paint
from e5tools.e5.ksy import e5_ksy
from e5tools.e5.schema import Layout, schema_path
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.nodes import MAX_PADDING, node_regions, plain_tree
from e5tools.flatbuffer.walk import walk
from e5tools.hwx.plists import parse_net_plist, parse_status
from e5tools.hwx.register_file import parse_registers, registers_path
from e5tools.mil.graph import Graph
from e5tools.mil.inference import infer
from e5tools.mil.listing import program_lines
from e5tools.mil.package.reader import parse_model
from e5tools.mil.parser import parse_mil
from e5tools.mil.weight_file import parse_weights
from e5tools.models.corpus import parse_corpus
from e5tools.models.model import lone_model
from e5tools.models.store import Store
from tests import builders, hwx_programs, packages, placements, programs
from tests.support import SAMPLES, write


def assert_tiles(regions, size):
    at = 0
    for region in regions:
        assert region.offset == at and region.size > 0
        at += region.size
    assert at == size


def show(data, schema=None):
    """Read it, print it and check it."""
    with Store(schema) as store:
        file = store.file(data)
        assert file.program.kind == file.kind
        to_json(file.document())
        assert all(paint(line).isprintable() for line in file.lines())
        check_file(file)
        with contextlib.suppress(E5Error):
            list(ane_faults(lone_model(file)))


def dump(data):
    with contextlib.suppress(E5Error):
        found = byte_map(data)
        assert_tiles(found.regions, len(data))
        to_json(hex_document(found, None))
        assert all(paint(line).isprintable() for line in hex_lines(found, None, full=False, private=False))


def e5(data):
    dump(data)
    show(data)
    assert bool(diff(builders.matmul(), data).changes) == (data != builders.matmul())


def flatbuffer(data):
    node = walk(data)
    assert_tiles(tile(node_regions(node), data, MAX_PADDING), len(data))
    to_json({"tree": plain_tree(node)})


def registers(data):
    parse_registers(data.decode("utf-8", "replace"))
    with tempfile.TemporaryDirectory() as folder:
        own = write(Path(folder, "own.toml"), data)
        for subtype in (4, 5):
            show(builders.hwx(subtype=subtype), own)
            assert_tiles(
                byte_map(builders.hwx(subtype=subtype), schema=own).regions, len(builders.hwx(subtype=subtype))
            )


def status(data):
    parse_status(data)


def _bare_registers():
    lines = registers_path().read_text().splitlines()
    return "\n".join(line for line in lines if line and not line.startswith("#")).encode()


def _status_seeds():
    port = {
        "Name": "x",
        "Symbol": "x",
        "Type": "Float16",
        "Batches": 1,
        "Channels": 3,
        "Depth": 1,
        "Height": 1,
        "Width": 77,
    }
    network = {"Name": "net", "LiveInputList": [port | {"RowStride": 192}], "LiveOutputList": [port]}
    return [
        plistlib.dumps({"NetworkStatusList": [network]}, fmt=form) for form in (plistlib.FMT_XML, plistlib.FMT_BINARY)
    ]


def hwx(data):
    dump(data)
    show(data)
    arrays(data)
    assert bool(diff(builders.hwx(), data).changes) == (data != builders.hwx())


def execute(data):
    """Execute an HWX, and hold it against a softmax."""
    shape = builders.fp16(1, 4, 8, 8)
    source = f"func main<ios18>({shape} x) {{ {shape} y = softmax(x = x, axis = int32(1)); }} -> (y);"
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder, "model.hwx"), data)
        to_json(correlate(path, write(Path(folder, "model.mil"), builders.program(source))))
        to_json(e5tools.simulate(path, precision="ane"))


def _execute_seeds():
    registers, constants = hwx_programs.convolution(hwx_programs.counted(4, 4, 3, 3), lanes=2, cores=2, sparse=True)
    return [hwx_programs.softmax(), hwx_programs.h14(registers | hwx_programs.PORTS, constants=constants)]


def mil(data):
    show(data)
    to_json(raw_tree(data))
    assert bool(diff(builders.RICH_MIL.encode(), data).changes) == (data != builders.RICH_MIL.encode())


def analytics(data):
    """The compiler's answer, and a prediction for the same operations."""
    show(data)
    for predict in (False, True):
        result = placement(data, chip="M1" if predict else None, predict=predict)
        to_json(result)
        assert all(paint(line).isprintable() for line in placement_lines(result))
    assert bool(diff(placements.MIXED.encode(), data).changes) == (data != placements.MIXED.encode())


def package(data):
    list(program_lines(parse_model(data)))
    show(data)
    to_json(raw_tree(data))
    to_json(placement(data))
    arrays(data)
    assert bool(diff(_first_package(), data).changes) == (data != _first_package())


@functools.cache
def _first_package():
    return packages.seeds()[0]


def arrays(data):
    with Store() as store:
        found = weights_of(store.file(data))
        to_json(found or {})
        for tensor in found.tensors if found else ():
            with contextlib.suppress(E5Error):
                assert tensor.array().shape == tensor.shape


def compressed(data):
    """MIL, a NUL, and its weight file."""
    text, _, blobs = data.partition(b"\0")
    parse_mil(text)
    with tempfile.TemporaryDirectory() as folder:
        model = write(Path(folder, "model.mil"), text)
        write(Path(folder, "w.bin"), blobs)
        to_json(check(model, values=True))
        arrays(model)
        export_weights(model, Path(folder, "out.safetensors"))


def _compressed_seed():
    """Each way to compress, with its operands inline, and a palette in the weight file."""
    table, row, bits = "tensor<fp16, [4]>([1, 2, 3, 4])", "tensor<int8, [1, 4]>([[1, 2, 3, 4]])", "[[1, 0, 1, 1]]"
    blob = 'tensor<uint8, [1]>(BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64)))'
    shape, mask = "shape = tensor<uint32, [2]>([1, 4])", f"tensor<uint1, [1, 4]>({bits})"
    three = "tensor<fp16, [3]>([1, 2, 3])"
    forms = (
        f"lut_to_dense()[indices = {blob}, lut = {table}, {shape}]",
        f"affine_dequantize()[axis = int32(1), quantized_data = {row}, scale = {table}, zero_point = int8(1)]",
        f"sparse_to_dense()[mask = tensor<uint8, [1]>([13]), nonzero_data = {three}, {shape}]",
        f"blockwise_shift_scale(data = {row}, scale = tensor<fp16, [1, 2]>([[1, 2]]))",
        f"lut_to_dense(indices = {mask}, lut = tensor<fp16, [1, 1, 2, 1]>([[[[1], [2]]]]))",
        f"sparse_to_dense(mask = {mask}, nonzero_data = {three})",
    )
    body = "".join(f"tensor<fp16, [1, 4]> w{n} = constexpr_{form};\n" for n, form in enumerate(forms))
    text = builders.program(f"func main<ios18>() {{\n{body}}} -> (w0);")
    return text.encode() + b"\0" + struct.pack("<II56xIIQQ40xB", 1, 2, 0xDEADBEEF, 3, 1, 128, 0xE4)


def evaluator(data):
    """Run MIL text at each precision. The size of its values is limited, so that no input takes long."""
    for function in parse_mil(data).functions:
        if infer(Graph(function)).peak_bytes(4) > 1 << 20:
            return
    with tempfile.TemporaryDirectory() as folder:
        model = write(Path(folder, "model.mil"), data)
        to_json(check(model, values=True))
        for options in ({"against": "fp32", "effects": 1, "keep": "*"}, {"precision": "ane"}):
            result = simulate(model, **options)
            to_json(result)
            assert all(paint(line).isprintable() for line in simulation_lines(result))


def weights(data):
    parse_weights(data)
    show(data)
    arrays(data)


def fbs(data):
    schema = parse_schema(data.decode("utf-8", "replace"))
    with contextlib.suppress(E5Error):
        to_json(raw_tree(builders.matmul(), schema=schema))
    with contextlib.suppress(E5Error):
        assert_tiles(byte_map(builders.matmul(), schema=schema).regions, len(builders.matmul()))
    e5_ksy(Layout(schema))
    show(builders.matmul(), schema)
    assert diff(builders.matmul(), builders.matmul(columns=80), schema=schema).changes


def corpus(data):
    parse_corpus(data, Path())


def plist(data):
    parse_net_plist(data)


def _samples(pattern):
    return [path.read_bytes() for path in sorted(SAMPLES.rglob(pattern))[-3:]]


def _bare_schema():
    lines = (line.partition("//")[0].strip() for line in schema_path().read_text().splitlines())
    return "\n".join(filter(None, lines)).encode()


SEEDS = {
    e5: lambda: [builders.matmul(), *_samples("*.e5")],
    flatbuffer: lambda: [builders.matmul(), *_samples("*.e5")],
    hwx: lambda: [builders.hwx(), builders.hwx(subtype=5)],
    execute: _execute_seeds,
    mil: lambda: [builders.RICH_MIL.encode(), *_samples("*.mil")],
    analytics: lambda: [placements.MIXED.encode(), placements.ON_ANE.encode()],
    package: packages.seeds,
    compressed: lambda: [_compressed_seed()],
    evaluator: lambda: [text.encode() for text in programs.SEEDS],
    registers: lambda: [_bare_registers()],
    status: _status_seeds,
    weights: lambda: [data[:4096] for data in _samples("*.bin")],
    fbs: lambda: [_bare_schema(), builders.RICH_FBS.encode()],
    corpus: lambda: _samples("corpus.json"),
    plist: lambda: [plistlib.dumps(builders.net(), fmt=form) for form in (plistlib.FMT_XML, plistlib.FMT_BINARY)],
}
TARGETS = {target.__name__: target for target in SEEDS}


def attempt(target, data):
    with contextlib.suppress(E5Error):
        target(data)
