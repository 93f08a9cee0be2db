"""One function for each parser that we wrote. Each takes any bytes, and may raise nothing but `E5Error`."""

import contextlib
import plistlib
from pathlib import Path

from e5tools.analysis.check.e5 import ane_faults, e5_faults
from e5tools.analysis.check.hwx import hwx_faults
from e5tools.analysis.check.mil import mil_faults
from e5tools.analysis.check.omitted import Omitted
from e5tools.analysis.diff import diff
from e5tools.analysis.inspect import Inspection
from e5tools.analysis.raw import byte_map, raw_tree
from e5tools.e5.ksy import e5_ksy
from e5tools.e5.program import parse_e5
from e5tools.e5.schema import Layout, schema_path
from e5tools.errors import E5Error
from e5tools.flatbuffer import views
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.walk import walk
from e5tools.hwx.netplist import parse_net_plist
from e5tools.hwx.reader import parse_hwx
from e5tools.mil.parser import parse_mil
from e5tools.mil.weights import parse_weights
from e5tools.regions import tile
from e5tools.render.document import to_json
from e5tools.render.hexdump import hex_document, hex_lines
from e5tools.render.inspect_json import inspection_document
from e5tools.render.inspect_text import inspection_lines
from e5tools.render.terminal import paint
from e5tools.store.corpus import parse_corpus
from tests import builders
from tests.support import SAMPLES


def assert_tiles(regions, size):
    at = 0
    for region in regions:
        assert region.offset == at and region.size > 0
        at += region.size
    assert at == size


def show(program):
    inspection = Inspection(program, ())
    to_json(inspection_document(inspection))
    assert all(paint(line).isprintable() for line in inspection_lines(inspection))


def dump(data):
    with contextlib.suppress(E5Error):
        found = byte_map(data)
        assert_tiles(found.regions, len(data))
        to_json(hex_document(found, None))
        assert all(paint(line).isprintable() for line in hex_lines(found, None, full=False, private=False))


def e5(data):
    dump(data)
    program = parse_e5(data)
    show(program)
    list(e5_faults(program, True, Omitted()))
    list(ane_faults(program))
    assert bool(diff(builders.matmul(), data).changes) == (data != builders.matmul())


def flatbuffer(data):
    node = walk(data)
    assert_tiles(tile(views.regions(node), data, views.MAX_PADDING), len(data))
    to_json({"tree": views.plain_tree(node)})


def hwx(data):
    dump(data)
    program = parse_hwx(data)
    show(program)
    list(hwx_faults(program))
    assert bool(diff(builders.hwx(), data).changes) == (data != builders.hwx())


def mil(data):
    program = parse_mil(data)
    show(program)
    list(mil_faults(program, Omitted()))
    to_json(raw_tree(data))
    assert bool(diff(builders.RICH_MIL.encode(), data).changes) == (data != builders.RICH_MIL.encode())


def weights(data):
    show(parse_weights(data))


def fbs(data):
    schema = parse_schema(data.decode("utf-8", "replace"))
    with contextlib.suppress(E5Error):
        to_json(raw_tree(builders.matmul(), schema=schema))
    with contextlib.suppress(E5Error):
        assert_tiles(byte_map(builders.matmul(), schema=schema).regions, len(builders.matmul()))
    e5_ksy(Layout(schema))
    show(parse_e5(builders.matmul(), schema=schema))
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
    mil: lambda: [builders.RICH_MIL.encode(), *_samples("*.mil")],
    weights: lambda: [data[:4096] for data in _samples("*.bin")],
    fbs: lambda: [_bare_schema(), builders.RICH_FBS.encode()],
    corpus: lambda: _samples("corpus.json"),
    plist: lambda: [plistlib.dumps(builders.net(), fmt=form) for form in (plistlib.FMT_XML, plistlib.FMT_BINARY)],
}
TARGETS = {target.__name__: target for target in SEEDS}


def attempt(target, data):
    with contextlib.suppress(E5Error):
        target(data)
