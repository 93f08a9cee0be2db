"""`report` without a browser: which view a path gets, what the file holds, and where it may be written."""

import base64
import hashlib
import itertools
import json
import shutil

import flatbuffers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from e5tools.commands.hex import byte_map
from e5tools.commands.report import excerpt, write_report
from e5tools.commands.report.command import command
from e5tools.commands.report.gather import VIEWS
from e5tools.core.errors import E5Error
from e5tools.e5.writer import TensorSpec
from e5tools.kinds.graph import picture
from tests import builders, cache_trees, reports
from tests.reports import Parsed
from tests.support import SAMPLES, patched, run, run_json, shared, shared_names, write

MIXED, CORPUS = SAMPLES / "mixed", SAMPLES / "matmul"
SMALL, LARGE, TALL = (CORPUS / name for name in ("M4_K32_N8", "M4_K77_N8", "M16_K77_N8"))


@pytest.fixture
def report(tmp_path):
    def make(*arguments, code=0):
        run("report", *arguments, "-o", tmp_path / "report.html", code=code)
        return Parsed(tmp_path / "report.html")

    return make


@pytest.mark.parametrize(
    ("arguments", "views"),
    [
        ([MIXED], "program"),
        ([MIXED / "model.mil"], "program"),
        ([CORPUS], "corpus"),
        ([CORPUS / "corpus.json"], "corpus"),
        ([MIXED / "com.apple.e5rt.e5bundlecache"], "cache"),
        ([SMALL, LARGE], "diff program program"),
        ([SMALL, SMALL], "diff program"),
        ([SMALL / "model.mil", LARGE / "model.mil"], "diff program program"),
        ([SMALL, LARGE / "model.mil"], "program program"),
        ([SMALL, LARGE, TALL], "program program program"),
        ([MIXED, CORPUS], "program corpus"),
        (["--view", "program", SMALL, LARGE], "program program"),
        (["--view", "diff", SMALL, LARGE, TALL], "diff diff program program program"),
        (["--view", "cache", SMALL, LARGE], "cache"),
    ],
)
def test_paths_choose_the_view_and_every_page_has_the_mark(report, arguments, views):
    page = report(*arguments)
    assert page.views == views.split()
    if not any(str(argument).endswith("_N8/model.mil") for argument in arguments):
        assert page.text.count("not by Apple's compiler") == len(page.views)
        assert "<title>[synthetic]" in page.html


def test_folders_without_a_corpus_file(report, tmp_path):
    shutil.copytree(CORPUS, tmp_path / "cases", ignore=shutil.ignore_patterns("corpus.json"))
    assert report(tmp_path / "cases").views == ["corpus"]
    home = reports.small_cache(tmp_path / "home")
    assert report(home).views == ["cache"]
    entry = cache_trees.entry_path(home, "three", "com.example.small")
    assert report(entry).views == ["program"]
    cache_trees.add_bundle(entry, cache_trees.e5(chip=0x8132), name="H16G")
    assert report(entry).views == ["program", "program"]


def test_the_command_offers_every_view():
    assert tuple(next(item for item in command.params if item.name == "view").type.choices) == VIEWS


def test_the_policy_allows_only_the_inlined_style_and_script(report):
    page = report(MIXED)
    policy = next(item["content"] for _, item in page.tags if item.get("http-equiv") == "Content-Security-Policy")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    for kind in ("style", "script"):
        digest = base64.b64encode(hashlib.sha256(page.code[kind].encode()).digest()).decode()
        assert f"{kind}-src 'sha256-{digest}'" in policy
    assert all("src" not in item and item.get("href", "#").startswith("#") for _, item in page.tags)


@pytest.mark.parametrize("data", [reports.chain(3), builders.hwx()], ids=["e5", "hwx"])
def test_bytes_and_fields_are_those_of_hex(report, tmp_path, data):
    page = report(write(tmp_path / "file", data))
    held = page.data[0]["bytes"]

    def path(node):
        above = held["parent"][node]
        return ("" if above < 0 or above in held["groups"] else path(above)) + held["steps"][held["step"][node]]

    assert page.content() == data
    assert list(zip(held["sizes"], map(path, held["node"]), strict=True)) == [
        (region.size, region.field) for region in byte_map(data).regions
    ]
    assert "No source was found" in page.text
    assert all(port["compiled"] and "stated" not in port for port in page.data[0]["ports"])


def test_a_large_file_keeps_only_the_ends_of_its_long_runs(report, tmp_path, monkeypatch):
    data = builders.hwx() + bytes(range(1, 256)) * 20_000
    page = report(write(tmp_path / "large.hwx", data))
    spans = page.data[0]["bytes"]["spans"]
    assert len(page.html) < 200_000 and spans[-1][1] == len(data)
    assert page.content() == b"".join(data[start:end] for start, end in spans)
    assert f"{len(data) - len(page.content()):,} bytes of this large file are left out" in page.text
    monkeypatch.setattr(excerpt, "MAX_REGIONS", 10)
    page = report(tmp_path / "large.hwx")
    assert page.content() == data[: byte_map(data).regions[10].offset]


def test_a_port_that_contradicts_its_source_is_an_error_at_the_top(report, tmp_path):
    text = builders.program(builders.mil({"x": builders.fp16(4, 78)}, {"y": builders.fp16(4, 32)}))
    page = report(builders.case(tmp_path / "case", builders.matmul(), text))
    assert "1 port does not agree with model.mil" in page.text
    found = [(port["status"], port["stated"], port["line"]) for port in page.data[0]["ports"]]
    assert found == [("mismatch", "tensor<fp16, [4, 78]> x", 3), ("match", "tensor<fp16, [4, 32]> y", 4)]
    write(tmp_path / "case/model.mil", "program(1.3) {")
    assert "The source cannot be read" in report(tmp_path / "case").text


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 3)), max_size=4), st.integers(0, 5))
def test_what_a_picture_draws_is_where_the_elements_are(axes, tail):
    shape, strides, size = (), (), 2
    for extent, gap in axes:
        shape, strides, size = (extent, *shape), (size + gap, *strides), (size + gap) * extent
    places = (sum(map(int.__mul__, index, strides)) for index in itertools.product(*map(range, shape)))
    used = {place + byte for place in places for byte in (0, 1)}
    lines = picture(TensorSpec("t", "fp16", shape, strides, size + tail))["lines"]
    end = 0
    for line in lines:
        at = int(line["at"], 16)
        assert end is None or at == end
        end = None if "more" in line else at + line["data"] + line["pad"]
        if end is not None:
            assert used & set(range(at, end)) == set(range(at, at + line["data"]))
    assert end in (None, size + tail)


@pytest.mark.parametrize(
    ("tensor", "why"),
    [
        (TensorSpec("t", None, (2,), (2,), 4), "width of its elements"),
        (TensorSpec("t", "fp16", (0, 2), (4, 2), 0), "no elements"),
        (TensorSpec("t", "fp16", (2, 2), (2,), 8), "2 extents and 1 stride"),
        (TensorSpec("t", "fp16", (2, 2), (0, 2), 8), "overlap"),
        (TensorSpec("t", "fp16", (2, 2), (64, 2), 8), "need 68 bytes"),
    ],
)
def test_a_tensor_that_cannot_be_drawn_says_why(tensor, why):
    assert why in picture(tensor)["why"]


def test_a_huge_tensor_takes_a_few_lines_and_keeps_every_digit(report, tmp_path):
    extent = (1 << 55) + 1
    huge = TensorSpec("x", "fp16", (60, extent), (2 * extent + 62, 2), 60 * (2 * extent + 62))
    data = builders.e5(builders.function([huge], [TensorSpec("y", "fp32", (), (), 4)]))
    large, scalar = report(write(tmp_path / "a.e5", data)).data[0]["pictures"]
    assert len(large["lines"]) < 8 and large["lines"][0] == {"at": "0x0", "data": str(2 * extent), "pad": 62}
    assert scalar["lines"] == [{"at": "0x0", "data": 4, "pad": 0}]


def test_a_diff_ties_only_the_main_programs_changes_to_its_bytes(report):
    changes = {change["field"]: change for change in report(SMALL, LARGE).data[0]["changes"]}
    assert changes["a.strides[0]"]["values"] == ["64", "192"] and changes["a.strides[0]"]["in_main"]
    assert not changes["model.mil:a.shape[1]"]["in_main"] and not changes["weights.bin"]["in_main"]


def test_a_corpus_has_every_varying_field_once(report):
    laws = report(CORPUS).data[0]["laws"]
    found = [(field, law["formula"], law["values"]) for law in laws for field in law["fields"]]
    wanted = [(law["field"], law["formula"], law["values"]) for law in run_json("explain", CORPUS)["laws"]]
    assert sorted(found) == sorted(wanted)


def test_names_stay_text(report, tmp_path):
    page = report(reports.hostile(tmp_path))
    assert [tensor["name"] for tensor in page.data[0]["tensors"]] == [reports.MARKUP, r"a\x1b[31m\u202eb\x00\u2028"]
    assert reports.MARKUP in page.text and r"<b>&amp;\u202e" in page.text
    assert "img" not in {tag for tag, _ in page.tags}
    assert page.html.replace("\n", "").isprintable()


def test_a_damaged_file_is_shown_and_exits_with_2(report, tmp_path):
    sound = builders.matmul()
    at = next(region.offset for region in byte_map(sound).regions if region.field == "x.desc.shape")
    file = write(tmp_path / "bad.e5", patched(sound, at, b"\xf0\xff\xff\x0f"))
    page = report(file, code=2)
    assert "damage" in page.data[0]["bytes"]["kinds"] and "not by Apple's compiler" in page.text
    assert report(file, write(tmp_path / "good.e5", sound), code=2).views == ["program", "program"]


def test_another_flatbuffer_gets_its_bytes_with_guessed_fields(report, tmp_path):
    builder = flatbuffers.Builder()
    text = builder.CreateString("some text")
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, text, 0)
    builder.Finish(builder.EndObject())
    page = report(write(tmp_path / "other.bin", bytes(builder.Output())))
    assert "not an E5" in page.text and "string guess" in page.data[0]["bytes"]["kinds"]


@pytest.mark.parametrize("data", [builders.matmul(), builders.hwx()], ids=["e5", "hwx"])
def test_a_file_cut_anywhere_gives_a_page_or_our_error(tmp_path, data):
    for length in (0, 3, 9, 40, *range(100, len(data), len(data) // 5)):
        file, output = write(tmp_path / "cut", data[:length]), tmp_path / f"{length}.html"
        try:
            assert write_report(file, output, redact=True).problems
        except E5Error:
            assert not output.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "No such file"),
        ([""], "an empty name"),
        ([MIXED / "weights/weight.bin"], "found a weight file"),
        ([MIXED / "weights"], "holds no E5"),
        (["--view", "diff", MIXED], "two or more paths"),
        (["--view", "diff", SMALL, SMALL / "model.mil"], "two files of one kind"),
    ],
)
def test_bad_input_leaves_the_old_report(tmp_path, arguments, message):
    old = write(tmp_path / "report.html", earlier := '<meta name="generator" content="e5tools 0.1.0">')
    assert message in run("report", *arguments, "-o", old, code=2).stderr
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == earlier


@pytest.mark.parametrize(
    "name",
    ["input.html", "link.html", "other.html", "new.e5", "corpus.json", "net.plist", "a.bundle/r.html", "", "no/r.html"],
)
def test_an_output_that_would_do_harm_is_refused(tmp_path, name):
    source = write(tmp_path / "input.html", builders.matmul())
    (tmp_path / "link.html").symlink_to(source)
    write(tmp_path / "other.html", builders.hwx())
    write(tmp_path / "net.plist", "<?xml")
    (tmp_path / "a.bundle").mkdir()
    before = cache_trees.snapshot(tmp_path)
    assert "cannot write here" in run("report", source, "-o", tmp_path / name, code=2).stderr
    assert cache_trees.snapshot(tmp_path) == before


def test_the_function_writes_the_same_bytes_each_time(tmp_path):
    first = write_report(MIXED, tmp_path / "report")
    content = (tmp_path / "report").read_bytes()
    assert (first.views, first.synthetic, first.problems, first.size) == (("program",), True, (), len(content))
    assert json.loads(run("report", MIXED, "-o", first.path, "--json").stdout)["views"] == ["program"]
    assert (tmp_path / "report").read_bytes() == content
    with pytest.raises(E5Error, match="expected a view"):
        write_report(MIXED, first.path, view="graph")


@pytest.mark.parametrize("name", [*shared_names("e5-cases/*.e5"), *shared_names("real/hwx/mul*")])
def test_reference_files_have_a_graph_and_no_mark(report, name):
    page = report(shared(name))
    assert page.data[0]["functions"][0]["operations"] and "not by Apple's compiler" not in page.text
