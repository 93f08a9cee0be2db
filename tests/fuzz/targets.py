"""One function for each parser that we wrote. Each takes any bytes, and may raise nothing but `E5Error`."""

import contextlib
import plistlib
from pathlib import Path

from e5tools.analysis.check import check_file
from e5tools.analysis.diff import diff
from e5tools.analysis.kinds import analysis_of
from e5tools.analysis.raw import byte_map, raw_tree
from e5tools.e5.ksy import e5_ksy
from e5tools.e5.schema import Layout, schema_path
from e5tools.errors import E5Error
from e5tools.flatbuffer import views
from e5tools.flatbuffer.fbs import parse_schema
from e5tools.flatbuffer.walk import walk
from e5tools.hwx.netplist import parse_net_plist
from e5tools.mil.weights import parse_weights
from e5tools.regions import tile
from e5tools.render.document import to_json
from e5tools.render.hexdump import hex_document, hex_lines
from e5tools.render.kinds import view_of
from e5tools.render.terminal import paint
from e5tools.store.corpus import parse_corpus
from e5tools.store.loading import Store
from tests import builders
from tests.support import SAMPLES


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
        to_json(view_of(file).document())
        assert all(paint(line).isprintable() for line in view_of(file).lines())
        check_file(file)
        with contextlib.suppress(E5Error):
            list(analysis_of(file).ane_faults())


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
    assert_tiles(tile(views.regions(node), data, views.MAX_PADDING), len(data))
    to_json({"tree": views.plain_tree(node)})


def hwx(data):
    dump(data)
    show(data)
    assert bool(diff(builders.hwx(), data).changes) == (data != builders.hwx())


def mil(data):
    show(data)
    to_json(raw_tree(data))
    assert bool(diff(builders.RICH_MIL.encode(), data).changes) == (data != builders.RICH_MIL.encode())


def weights(data):
    parse_weights(data)
    show(data)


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
