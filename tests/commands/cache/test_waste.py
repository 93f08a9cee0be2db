"""What is wasted, and which entries are one program."""

import os
import plistlib
import random
import struct
import time

import pytest

from e5tools.commands.cache import waste
from e5tools.commands.cache.bundle import read_bundle
from e5tools.commands.cache.places import build_order
from e5tools.commands.cache.scan import scan_caches
from e5tools.core.errors import E5Error
from e5tools.e5.program import parse_e5
from e5tools.e5.records import decode
from e5tools.e5.schema import layout_of
from tests.cache_trees import DEAD_PID, add_bundle, add_entry, add_temporary, e5, entry_path, put, set_time, size_of
from tests.support import run, shared, shared_names


@pytest.fixture(autouse=True)
def no_system_version(monkeypatch, tmp_path):
    monkeypatch.setattr(waste, "SYSTEM_VERSION", tmp_path / "SystemVersion.plist")


def wasted(scan):
    return {(item.kind, item.path): item.bytes for entry in scan.entries for item in entry.waste}


def test_each_kind_and_no_byte_twice(tmp_path, monkeypatch):
    here = e5(put(tmp_path / "model.mil"))
    gone = e5(tmp_path / "gone/model.mil")
    old = add_entry(tmp_path, "old, gone and a copy", gone, build="24G90")
    killed_in_old = add_temporary(old, DEAD_PID, 500)
    lost = add_entry(tmp_path, "gone", gone)
    set_time(lost, 1000)
    copy, kept = add_entry(tmp_path, "copy", here), add_entry(tmp_path, "kept", here)
    set_time(copy, 1000)
    killed = add_temporary(kept, DEAD_PID, 700)
    add_temporary(entry_path(tmp_path, "running"), os.getpid())
    add_temporary(add_entry(tmp_path, "old but busy", gone, build="24G90"), os.getpid())
    scan = scan_caches(home=tmp_path)
    assert wasted(scan) == {
        ("abandoned", str(killed)): 700,
        ("abandoned", str(killed_in_old)): 500,
        ("older-build", str(old)): size_of(old) - 500,
        ("source-gone", str(lost)): size_of(lost),
        ("duplicate", str(copy)): size_of(copy),
    }
    assert [total.bytes for total in scan.waste] == [1200, size_of(old) - 500, size_of(lost), size_of(copy), 0]
    monkeypatch.setenv("HOME", str(tmp_path))
    for kind, paths in {"all": [old, lost, copy, killed], "abandoned": [killed, killed_in_old]}.items():
        listed = run("cache", "scan", "--waste", kind, "-0").stdout
        assert sorted(listed.split("\0")) == sorted(["", *map(str, paths)])
    assert "2 temporary bundles whose process id is in use" in run("cache", "scan").stdout


@pytest.mark.parametrize("pid", [0, 10**30])
def test_impossible_pids(tmp_path, pid):
    folder = add_temporary(entry_path(tmp_path, "a"), pid)
    assert wasted(scan_caches(home=tmp_path)) == {("abandoned", str(folder)): 1000}


def test_off_a_mac_no_compile_runs_in_a_copied_tree(tmp_path, monkeypatch):
    monkeypatch.setattr("e5tools.commands.cache.entry._CAN_COMPILE", False)
    folders = [add_temporary(entry_path(tmp_path, pid), pid, age=0) for pid in (os.getpid(), DEAD_PID)]
    monkeypatch.setattr(os, "kill", None)
    assert wasted(scan_caches(tmp_path)) == {("abandoned", str(folder)): 1000 for folder in folders}


def test_in_another_tree_on_a_mac_age_tells_and_no_pid(tmp_path, monkeypatch):
    monkeypatch.setattr("e5tools.commands.cache.entry._CAN_COMPILE", True)
    pids = (os.getpid(), DEAD_PID)
    old = [add_temporary(entry_path(tmp_path, pid), pid) for pid in pids]
    for pid in pids:
        add_temporary(add_entry(tmp_path, f"fresh {pid}", build="24G90"), pid, age=3600)
    monkeypatch.setattr(os, "kill", None)
    scan = scan_caches(tmp_path)
    assert wasted(scan) == {("abandoned", str(folder)): 1000 for folder in old}
    assert {item.running for entry in scan.entries for item in entry.temporaries} == {None}
    assert "2 temporary bundles under a day old" in run("cache", "scan", tmp_path).stdout


def test_a_copy_that_an_owner_may_need_is_no_duplicate(tmp_path):
    for home in (tmp_path / "one", tmp_path / "two", tmp_path / "one/Library/Containers/a/Data"):
        for owner in "ab":
            add_entry(home, "the same", e5(), owner=owner)
    for label in "ab":
        add_entry(tmp_path, label, e5(), owner="")  # any tool may write here
        add_entry(tmp_path, f"no source {label}", e5(""))
        add_entry(tmp_path, f"relative {label}", e5("model.mil"))
    scan = scan_caches(tmp_path)
    assert not wasted(scan) and len(scan.recompiles[0].entries) == scan.found == 12


def test_a_source_is_gone_only_where_that_can_be_told(tmp_path):
    copied = add_entry(tmp_path / "Downloads/copy", "a", e5("/gone/model.mil"))
    for source in ("/Volumes/Unplugged disk/model.mil", "relative/model.mil", "/a\0b"):
        add_entry(tmp_path, source, e5(source))
    simulator = tmp_path / "Library/Developer/CoreSimulator/Devices/A/data/Containers/Data/Application/B"
    lost = add_entry(simulator, "a", e5("/also gone/model.mil"))
    set_time(tmp_path, 1000)
    scan = scan_caches(tmp_path, home=tmp_path)
    assert (list(wasted(scan)), scan.sources_not_checked) == ([("source-gone", str(lost))], 4)
    assert list(wasted(scan_caches(home=tmp_path / "Downloads/copy"))) == [("source-gone", str(copied))]


def test_builds_are_compared_on_one_device(tmp_path):
    builds = ["23H420", "24G90", "24G222", "25A5279m", "25A354", "25B78"]
    assert sorted(builds, key=build_order, reverse=True) == builds[::-1]
    add_entry(tmp_path / "one", "a", build="24G222")
    old = add_entry(tmp_path / "one/Library/Containers/x/Data", "bb", build="24G90")
    add_entry(tmp_path / "one", "ccc", build="unheard of")
    add_entry(tmp_path / "one/Library/Developer/CoreSimulator/Devices/A/data", "dddd", build="22A100")
    add_entry(tmp_path / "two", "eeeee", build="25B78")
    assert list(wasted(scan_caches(tmp_path))) == [("older-build", str(old))]


@pytest.mark.parametrize(("running", "older"), [("25B78", ["24G222", "24G90"]), ("24G90", [])])
def test_the_running_build_counts_at_home(tmp_path, running, older):
    put(waste.SYSTEM_VERSION, plistlib.dumps({"ProductBuildVersion": running}))
    for build in ("24G90", "24G222"):
        add_entry(tmp_path, build, e5(put(tmp_path / f"{build}.mil")), build=build)
    assert [entry.os_build for entry in scan_caches(home=tmp_path).entries if entry.waste] == older


def test_the_copy_that_is_kept(tmp_path):
    pointed_at, older, _newest = (add_entry(tmp_path, label, e5()) for label in "abc")
    set_time(pointed_at, 1000)
    set_time(older, 2000)
    put(entry_path(tmp_path, "pointer") / "model.milhash", pointed_at.name.encode())
    own = entry_path(tmp_path, "a pointer that names itself")
    put(own / "model.milhash", own.name.encode())
    add_entry(tmp_path, "other weights", e5(), {"main/main_ane/model.anehash": 129, "weights.bin": 5})
    add_entry(tmp_path, "other model of that shape", e5("/models/B.mlmodelc/model.mil"))
    old = add_entry(tmp_path, "newest of all, in an older build", e5(), build="24G90")
    assert set(wasted(scan_caches(tmp_path))) == {("duplicate", str(older)), ("older-build", str(old))}


def test_recompiles_say_what_differs(tmp_path):
    paths = [f"/apps/{'x' * length}/model.mil" for length in range(1, 10)]
    moved = [add_entry(tmp_path, path, e5(path)) for path in paths]
    updated = [
        add_entry(tmp_path, "before", e5(width=8), build="24G90"),
        add_entry(tmp_path, "after", e5(width=8, compiler="3600.10.1", chip=0x8132)),
    ]
    for moment, entry in enumerate(moved + updated):
        set_time(entry, moment)
    add_entry(tmp_path, "wider", e5(width=65))
    add_entry(tmp_path, "other weights", e5(), {"main/main_ane/model.anehash": 129, "weights.bin": 5})
    first, second = scan_caches(tmp_path).recompiles
    assert (first.entries, first.differs) == (tuple(map(str, moved)), {"path": tuple(paths)})
    assert second.entries == tuple(map(str, updated))
    assert second.differs == {
        "os_build": ("24G90", "25G83"),
        "compiler": ("3525.1.1", "3600.10.1"),
        "chip": ("M1", "M4"),
    }
    text = run("cache", "scan", tmp_path).stdout
    assert "OS build differs: 24G90, 25G83" in text and "weights may differ" in text


def test_what_differs_within_each_entry_is_no_cause(tmp_path):
    for path in ("/a/model.mil", "/b/model.mil"):
        add_bundle(add_entry(tmp_path, path, e5(path)), e5(path, chip=0x8132), name="H16G")
    (group,) = scan_caches(tmp_path).recompiles
    assert list(group.differs) == ["path"]


def read(tmp_path, data):
    return read_bundle(str(tmp_path), str(put(tmp_path / "x.e5", data)), len(data), ())


def build_info_extent(decoded):
    (index,) = [index for index, record in decoded.records.items() if record.role == "build_info"]
    return decoded.symbols[index]["section"], *decoded.extents[decoded.symbols[index]["section"]]


def with_longer_build_info(data, extra):
    """The file as its writer would have made it for a longer record, by moving all that lies before."""
    decoded = decode(data, layout_of(None))
    section, start, end = build_info_extent(decoded)
    image, root = bytearray(data), decoded.root

    def add(at, amount):
        struct.pack_into("<i", image, at, struct.unpack_from("<i", image, at)[0] + amount)

    for at in (start - 4, start, decoded.sections[section].position("size")):
        add(at, extra)
    vector = root.position("section_data") + struct.unpack_from("<I", data, root.position("section_data"))[0]
    for key in ("header", "sections", "symtab"):
        add(root.position(key), extra)
    for index, table in enumerate(root["section_data"]):
        if table.at >= end:
            add(vector + 4 + 4 * index, extra)
        elif table.at - struct.unpack_from("<i", data, table.at)[0] >= end:
            add(table.at, -extra)
    return bytes(image[:end] + bytes(extra) + image[end:])


@pytest.mark.parametrize("name", shared_names("e5-cases/*.e5"))
def test_only_provenance_is_set_aside(tmp_path, name):
    data = shared(name).read_bytes()
    original = read(tmp_path, data)
    for same in (data.replace(b"model.mil", b"other.mil"), with_longer_build_info(data, 24)):
        assert read(tmp_path, same).program == original.program is not None

    decoded = decode(data, layout_of(None))
    section, start, end = build_info_extent(decoded)
    words = decoded.root["header"].position("platform"), decoded.sections[section].position("size")
    provenance = {*range(start, end), *(at + byte for at in words for byte in range(8))}
    rng = random.Random(name)
    for at in {*range(start), *rng.sample(range(len(data)), 250)}:
        changed = data[:at] + bytes([data[at] ^ rng.choice((1, 4, 8, 255))]) + data[at + 1 :]
        bundle = read(tmp_path, changed)
        assert at in provenance or bundle.program != original.program, at
        try:
            program = parse_e5(changed)
        except E5Error:
            assert bundle.error, at
        else:
            assert (bundle.error, bundle.build_info) == (None, program.build_info), at


def test_independent_layouts_are_different_programs(tmp_path):
    for file in shared("e5-cases").glob("*.e5"):
        add_entry(tmp_path, file.name, file.read_bytes())
    scan = scan_caches(tmp_path)
    assert scan.found > 1 and not scan.recompiles and "duplicate" not in dict(wasted(scan).keys())


def test_another_neural_engine_program_is_no_duplicate(tmp_path):
    for label in "ab":
        add_entry(tmp_path, label, e5(), {"main/main_ane/model.anehash": label.encode() * 129})
    assert not wasted(scan_caches(tmp_path))


DAY = 86400
ANEHASH = "main/main_ane/model.anehash"


def listed(*roots):
    return sorted(run("cache", "scan", *roots, "--waste", "all", "--print0").stdout.split("\0")[:-1])


def mark_read(entry, days_ago):
    file = next(entry.rglob("*.e5"))
    os.utime(file, (time.time() - days_ago * DAY, file.stat().st_mtime))


def test_a_source_that_is_gone_makes_no_waste_of_what_was_written_or_read_within_a_week(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    days = {"just written": 0, "its twin": 0.5, "written": 6, "read": 30, "read long ago": 30, "old": 8}
    entries = {label: add_entry(tmp_path, label, e5(tmp_path / "unpacked/model.mil")) for label in days}
    for label, age in days.items():
        set_time(entries[label], time.time() - age * DAY)
    mark_read(entries["read"], 6)
    mark_read(entries["read long ago"], 8)
    killed = add_temporary(entries["written"], DEAD_PID)
    assert listed() == sorted(map(str, [entries["old"], entries["read long ago"], killed]))
    assert "4 entries in use within the last week" in run("cache", "scan").stdout


def test_no_kind_of_waste_lists_an_entry_that_was_read_within_a_week(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    source = put(tmp_path / "model.mil")
    entries = [
        add_entry(tmp_path, "older build", e5(source), build="24G90"),
        add_entry(tmp_path, "duplicate", e5(source)),
        add_entry(tmp_path, "leftover", e5(source, width=8), {}),
    ]
    set_time(tmp_path, time.time() - 30 * DAY)
    add_entry(tmp_path, "newest", e5(source))
    assert listed() == sorted(map(str, entries))
    for entry in entries:
        mark_read(entry, 1)
    assert listed() == []


def test_our_own_reading_does_not_count_as_a_use(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    entry = add_entry(tmp_path / "home", "a", e5("/gone/model.mil"))
    set_time(entry, 1000)
    run("cache", "pull", "-o", tmp_path / "out")
    assert listed() == listed() == [str(entry)]
    assert {file.stat().st_atime for file in entry.rglob("*") if file.is_file()} == {1000}


def test_copying_a_tree_does_not_count_as_a_use(tmp_path):
    older, _newer = (add_entry(tmp_path, label, e5()) for label in "ab")
    set_time(older, 1000)
    mark_read(older, 0)  # tar and rsync keep the time of writing, and set the access time to the present.
    assert listed(tmp_path) == [str(older)]


@pytest.mark.parametrize("name", ["weights/weights.bin", "main/main_bnns/bnns_program.bnnsir", "analytics.mil"])
def test_entries_that_differ_in_one_byte_of_a_companion_are_not_duplicates(tmp_path, name):
    content = bytearray(3 << 20)
    copy, _kept = (add_entry(tmp_path, label, e5(), {ANEHASH: 129, name: bytes(content)}) for label in "ab")
    content[1_234_567] = 1
    other = add_entry(tmp_path, "other", e5(), {ANEHASH: 129, name: bytes(content)})
    for entry in (copy, other):
        set_time(entry, 1000)
    assert listed(tmp_path) == [str(copy)]


@pytest.mark.parametrize(("name", "size"), [("weights.bin", 100), ("main/main_bnns/bnns_program.bnnsir", 2 << 20)])
def test_models_with_other_weights_are_not_one_program_compiled_twice(tmp_path, name, size):
    def add(label, seed):
        files = {ANEHASH: label.encode() * 129, name: random.Random(seed).randbytes(size)}
        return str(add_entry(tmp_path, label, e5(f"/{label}/model.mil"), files))

    same = {add("a", 1), add("b", 1)}
    add("c", 2)
    assert [set(group.entries) for group in scan_caches(tmp_path).recompiles] == [same]
