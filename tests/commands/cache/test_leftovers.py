"""What a purge leaves: which entries are usable, and which remains are waste."""

import importlib.util
import os

from e5tools.commands.cache.scan import scan_caches
from e5tools.commands.report import write_report
from e5tools.e5.records import decode
from e5tools.e5.schema import layout_of
from tests import builders, reports
from tests.cache_trees import DEAD_PID, add_bundle, add_entry, add_temporary, e5, entry_path, put, size_of
from tests.support import require, run, run_json

ANEHASH = "main/main_ane/model.anehash"
BNNS = "main/main_bnns/bnns_program.bnnsir"
MIXED = e5(kinds=("AneInference", "BnnsCpuInference"))


def listed(root, kind="all"):
    return sorted(run("cache", "scan", root, "--waste", kind, "-0").stdout.split("\0")[:-1])


def orphans(entry, label="orphans"):
    """Return the `<hash>.bundle`."""
    file = add_bundle(entry, b"", {BNNS: 281 << 20, "._main": 9}, label=label)
    file.unlink()
    return file.parent.parent


def with_field(data, table_of, key, value):
    at = table_of(decode(data, layout_of(None))).position(key)
    return data[:at] + bytes([value]) + data[at + 1 :]


def test_leftovers_are_counted_and_what_works_beside_them_is_not(tmp_path):
    alone = orphans(entry_path(tmp_path, "alone")).parent
    healthy = add_entry(tmp_path, "healthy")
    beside = orphans(healthy)
    bare = [add_entry(tmp_path, label, MIXED, {ANEHASH: 129}) for label in ("bare", "bare too")]
    document = run_json("cache", "scan", tmp_path)
    assert [entry["path"] for entry in document["entries"] if entry["usable"]] == [str(healthy)]
    wasted = [alone, beside, *bare]
    assert listed(tmp_path) == listed(tmp_path, "leftover") == sorted(map(str, wasted))
    assert document["waste"][-1] == {"name": "leftover", "entries": 4, "bytes": sum(map(size_of, wasted))}
    assert f"main will compile again; it lacks {BNNS}" in run("cache", "scan", tmp_path).stdout


def test_one_function_that_works_keeps_its_bundle(tmp_path):
    functions = [builders.function([builders.tensor("x", 2)], [builders.tensor("y", 2)], name=name) for name in "ab"]
    add_entry(tmp_path, "a", builders.e5(*functions), {"a/a_ane/model.anehash": 129})
    (entry,) = scan_caches(tmp_path).entries
    assert (entry.usable, entry.bundles[0].will_recompile, entry.waste) == (False, ("b",), ())


def test_the_companion_of_an_unknown_operation_is_a_guess(tmp_path):
    def operation(decoded):
        return next(record.root for record in decoded.records.values() if record.role == "operation")

    data = with_field(e5(), operation, "opcode", 99)
    assert scan_caches(add_entry(tmp_path, "whole", data)).entries[0].usable
    (entry,) = scan_caches(add_entry(tmp_path, "purged", data, {})).entries
    assert (entry.usable, entry.bundles[0].missing, entry.bundles[0].doubtful) == (False, (ANEHASH,), (ANEHASH,))
    assert not listed(tmp_path) and f"may lack {ANEHASH} (a guess)" in run("cache", "scan", tmp_path).stdout


def test_in_doubt_it_is_no_leftover(tmp_path, monkeypatch):
    monkeypatch.setattr("e5tools.commands.cache.entry._CAN_COMPILE", True)
    add_entry(tmp_path, "other case", e5("/a"), {ANEHASH.upper(): 129})
    add_entry(tmp_path, "the program for its hash", e5("/b"), {"main/main_ane/model.hwx": 129})
    add_entry(tmp_path, "leads out", e5("/c").replace(ANEHASH.encode(), b"../m/main_ane/model.anehash"), {})
    add_entry(tmp_path, "later", with_field(e5("/d"), lambda decoded: decoded.root["header"], "version_major", 99), {})
    add_bundle(entry_path(tmp_path, "linked"), e5("/e"), {}).with_name("main").symlink_to(tmp_path)
    add_entry(tmp_path, "unreadable", b"of a later format", {BNNS: 999})
    put(orphans(entry_path(tmp_path, "other suffix")) / "H13G.bundle/H13G.e6", 99)
    orphans(add_temporary(entry_path(tmp_path, "compiling"), os.getpid(), age=0).parent)
    scan = scan_caches(tmp_path)
    assert scan.found == 8 and not any(entry.usable or entry.waste for entry in scan.entries)


def test_the_report_lists_what_print0_gives(tmp_path):
    require(importlib.util.find_spec("playwright"), "playwright")
    require(reports.chromium_path(), "chromium")
    home = tmp_path / "home"
    healthy = add_entry(home, "healthy", files={ANEHASH: 5 << 20})
    killed = add_temporary(healthy, DEAD_PID, 300)
    orphans(add_entry(home, "beside"))
    add_temporary(add_entry(home, "old", build="24G90"), DEAD_PID, 400)
    write_report(home, tmp_path / "report.html", redact=False)
    with reports.chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 760})
        page.goto((tmp_path / "report.html").as_uri())
        assert sorted(page.locator("[data-part=waste] code").all_inner_texts()) == listed(home)
        assert "300" in page.locator("[data-part=waste] tr", has_text=str(killed)).locator("td").first.inner_text()
        for kind in ("abandoned", "older-build", "leftover"):
            page.locator(".bar", has_text=kind).click()
            assert sorted(page.locator("[data-part=entries] code").all_inner_texts()) == listed(home, kind) != []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
