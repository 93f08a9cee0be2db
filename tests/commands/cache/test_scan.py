"""`cache scan`: finding entries, their states, and the oddities of real trees."""

import errno
import json
import os
import shutil
import sys
import time

import pytest

from e5tools.commands.cache import entry as entry_module
from e5tools.commands.cache import scan as scan_module
from e5tools.commands.cache.places import search_places
from e5tools.commands.cache.scan import scan_caches
from e5tools.commands.cache.selection import Selection, parse_time
from e5tools.core.errors import E5Error
from e5tools.core.files import CACHE_FOLDER
from e5tools.e5.names import CHIPS
from tests.cache_trees import (
    BUILD,
    DEAD_PID,
    add_bundle,
    add_entry,
    add_temporary,
    digest,
    e5,
    entry_path,
    put,
    set_time,
    size_of,
    snapshot,
)  # fmt: skip
from tests.support import run, run_json, shared, shared_names

UUID = "0A1B2C3D-0000-4000-8000-0123456789AB"
PLACES = {
    "Library/Caches/tool": "tool",
    "Library/Caches": None,
    "Library/Containers/boxed/Data/Library/Caches/boxed": "boxed",
    "Library/Containers/bare/Data/Library/Caches": "bare",
    f"Library/Developer/CoreSimulator/Devices/{UUID}/data/Containers/Data/Application/{UUID}/Library/Caches/sim": "sim",
    f"Containers/Data/Application/{UUID}/Library/Caches/phone": "phone",
}


def only(*roots):
    (entry,) = scan_caches(*roots).entries
    return entry


def refuse(monkeypatch, folder, code):
    """Mode bits do not stop root, and only macOS gives EPERM."""
    real = os.scandir

    def scandir(path):
        if str(path) == str(folder):
            raise OSError(code, os.strerror(code), str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)


def test_known_places_and_their_owners(tmp_path, monkeypatch):
    for place in (*PLACES, "Downloads/copy"):
        add_bundle(tmp_path / place / CACHE_FOLDER / BUILD / digest(place), e5())
    monkeypatch.setenv("HOME", str(tmp_path))
    assert search_places()[0] == sorted(tmp_path / place / CACHE_FOLDER for place in PLACES)
    found = {entry["path"]: entry["owner"] for entry in run_json("cache", "scan")["entries"]}
    assert found == {str(tmp_path / at / CACHE_FOLDER / BUILD / digest(at)): owner for at, owner in PLACES.items()}


def test_no_cache_is_said(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "No cache at the places" in run("cache", "scan").stdout


def test_a_root_at_any_level_and_overlapping_roots(tmp_path, monkeypatch):
    entry = add_entry(tmp_path / "home", "a")
    (tmp_path / "link").symlink_to(entry.parent)
    file = next(entry.rglob("*.e5"))
    roots = [file, *file.parents[: len(file.relative_to(tmp_path).parts)], tmp_path / "link", entry / ".."]
    for given in (*([root] for root in roots), roots):
        found = only(*given)
        assert (found.path, found.owner, found.os_build) == (str(entry), "com.example.app", BUILD), given
    monkeypatch.chdir(entry)
    assert only(".").owner == "com.example.app"


def test_entries_copied_out_of_their_cache(tmp_path):
    add_bundle(tmp_path / "renamed" / BUILD / digest(1), e5())
    add_bundle(tmp_path / "loose" / digest(2), e5())
    put(tmp_path / "layers" / digest(3) / "layer.tar", 10)
    put(tmp_path / "__MACOSX" / CACHE_FOLDER / BUILD / digest(1) / "._x", 10)
    put(tmp_path / "firmware/22A3354/Frameworks/Some.bundle/Info.plist", 10)
    shipped = put(tmp_path / "X.mlmodelc.bundle/H18.bundle/H18.e5", e5())
    scan = scan_caches(tmp_path)
    assert [(entry.owner, entry.os_build) for entry in scan.entries] == [(None, None), (None, BUILD)]
    assert scan.outside == (str(shipped),)


def test_states_and_sizes(tmp_path):
    def at(label):
        return entry_path(tmp_path, label)

    complete = add_entry(tmp_path, "complete")
    put(next(complete.rglob("*.e5")).with_name("._H13G.e5"), 4096)
    put(complete / f"._{digest('bundle')}.bundle", 4096)
    put(complete.with_name(f"._{complete.name}"), 4096)
    add_temporary(add_entry(tmp_path, "complete again"), DEAD_PID)
    put(at("pointer") / "model.milhash", digest("nowhere").encode())
    put(at("pointer") / ".DS_Store", 10)
    put(add_temporary(at("temporary"), DEAD_PID) / "H13G.bundle/H13G.e5", e5()[:100])
    (at("purged") / "x.bundle/H13G.bundle/main").mkdir(parents=True)
    put(at("purged but for litter") / "x.bundle/._H13G.e5", 10)
    add_entry(tmp_path, "damaged short", e5()[:-40])
    add_entry(tmp_path, "damaged empty", b"")
    add_bundle(at("damaged no E5"), b"").unlink()
    add_bundle(add_entry(tmp_path, "damaged second"), b"junk", label="second")
    put(at("damaged stray") / "notes.txt", 3)
    reasons = {
        "damaged short": "offset 0x", "damaged empty": "empty file", "damaged no E5": "no E5",
        "damaged second": "H13G.e5", "damaged stray": "notes.txt",
    }  # fmt: skip
    labels = ["complete", "complete again", "pointer", "temporary", "purged", "purged but for litter", *reasons]
    before = snapshot(tmp_path)
    found = {entry["path"]: entry for entry in run_json("cache", "scan", tmp_path)["entries"]}
    assert len(found) == len(labels)
    for label in labels:
        entry = found[str(at(label))]
        assert (entry["state"], entry["bytes"]) == (label.split()[0], size_of(at(label))), label
        assert reasons[label] in entry["reason"] if label in reasons else entry["reason"] is None
    assert found[str(at("pointer"))]["target"] == digest("nowhere")
    assert "empty file" in run("cache", "scan", tmp_path, "--list").stdout
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", shared_names("e5-cases/*.e5"))
def test_independent_files(tmp_path, name):
    expected = json.loads(shared(name).with_suffix(".json").read_text())
    entry = only(add_entry(tmp_path, "a", shared(name).read_bytes()))
    kinds = {operation["kind"] for operation in expected["operations"]} - {"Cast"}
    assert (entry.state, entry.synthetic) == ("complete", False)
    assert entry.source == expected["build_info"].get("input-file-path")
    assert entry.chip == CHIPS.get(expected["platform"]["id"], "0x9999")
    assert entry.on_ane == ("no" if "AneInference" not in kinds else "partly" if len(kinds) > 1 else "yes")


def test_several_bundles_backends_and_analytics(tmp_path):
    entry = add_entry(tmp_path, "a", e5(kinds=("Cast", "AneInference")))
    assert (only(entry).backends, only(entry).on_ane) == (("ane",), "yes")
    second = add_bundle(entry, e5(kinds=("CpuInference",), function="predict", chip=0x7777), {}, "H99", "second")
    analytics = put(second.with_name("analytics.mil"), 5)
    found = only(entry)
    assert (found.backends, found.on_ane, found.analytics) == (("ane", "cpu"), "partly", (str(analytics),))
    assert {bundle.chip: bundle.missing for bundle in found.bundles} == {
        "M1": (),
        "0x7777": ("predict/predict_classic_cpu/model.espresso.net",),
    }
    text = run("cache", "scan", entry).stdout
    assert str(analytics) in text and "synthetic" in text


def test_links_and_fifos_are_not_followed(tmp_path):
    secret = put(tmp_path / "elsewhere/big.e5", e5())
    home = tmp_path / "home"
    good = add_entry(home, "good")
    size = size_of(good)
    for link, target in {good / "up": "..", good / "self": "self", good / "big": secret, home / "loop": home}.items():
        link.symlink_to(target)
    os.mkfifo(good / "pipe")
    entry_path(home, "linked entry").symlink_to(good)
    for label, make in {"fifo": os.mkfifo, "link": lambda path: path.symlink_to(secret)}.items():
        file = add_bundle(entry_path(home, label), b"")
        file.unlink()
        make(file)
    scan = scan_caches(home)
    assert {entry.path: entry.bytes for entry in scan.entries if entry.state == "complete"} == {str(good): size}
    assert ["regular file" in entry.reason for entry in scan.entries if entry.reason] == [True, True]
    assert scan.links == (str(entry_path(home, "linked entry")),)


def test_companions_are_never_opened(tmp_path, monkeypatch):
    entry = add_entry(tmp_path, "a", files={"weights/weights.bin": 5 << 30, "main/main_ane/model.anehash": 129})
    scan_caches(entry)
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *rest, **named: opened.append(path) or real(path, *rest, **named))
    assert only(entry).bytes > 5 << 30
    assert opened[-1] == "H13G.e5" and not [name for name in opened if name.endswith((".bin", ".anehash"))]


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS refuses names that are not UTF-8")
def test_names_stay_text(tmp_path):
    entry = add_entry(tmp_path, "a", e5("/m/\x1b[2J\nfake"), owner=os.fsdecode(b"caf\xe9\x1b[31m\n"))
    text = run("cache", "scan", tmp_path, "--list").stdout
    assert "\x1b" not in text and r"caf\xe9\x1b[31m\x0a" in text
    assert run_json("cache", "scan", tmp_path)["entries"][0]["owner"] == "caf\\xe9\x1b[31m\n"
    assert run("cache", "scan", tmp_path, "--print0").stdout_bytes == os.fsencode(entry) + b"\0"


def test_redact(tmp_path):
    add_entry(tmp_path / "Users/ada", "a", e5(f"/Users/ada/{UUID}/model.mil"))
    for flag in ("--list", "--json"):
        text = run("cache", "scan", tmp_path, flag, "--redact").stdout
        assert "/ada" not in text and UUID not in text
    run("cache", "scan", tmp_path, "--print0", "--redact", code=2)


def test_entries_that_vanish(tmp_path, monkeypatch):
    first, second, third = sorted(add_entry(tmp_path, label) for label in "abc")
    real = entry_module.read_bundle

    def read_bundle(path, *rest):
        if path.startswith(str(first)):
            shutil.rmtree(second)
        elif path.startswith(str(third)):
            shutil.rmtree(third)
        return real(path, *rest)

    monkeypatch.setattr(entry_module, "read_bundle", read_bundle)
    assert only(tmp_path).path == str(first)


@pytest.mark.parametrize(("code", "cure"), [(errno.EPERM, "Full Disk Access"), (errno.EACCES, "mode bits")])
def test_an_unreadable_folder_is_never_empty(tmp_path, monkeypatch, code, cure):
    closed, other = add_entry(tmp_path, "a", owner="closed").parents[2], add_entry(tmp_path, "b")
    refuse(monkeypatch, closed, code)
    alone = run("cache", "scan", closed, code=2)
    assert cure in alone.stderr and not alone.stdout
    assert len(run_json("cache", "scan", closed, other, code=2)["entries"]) == 1
    monkeypatch.setenv("HOME", str(tmp_path))
    for roots in ([tmp_path], []):
        below = run("cache", "scan", *roots, code=1)
        assert cure in below.stderr and "incomplete" in below.stdout
    refuse(monkeypatch, next(other.iterdir()), code)
    assert only(other).state == "damaged" and cure in only(other).reason
    refuse(monkeypatch, tmp_path / "Library", code)
    assert cure in run("cache", "scan", code=2).stderr


def test_bad_roots(tmp_path):
    for root in (tmp_path / "absent", put(tmp_path / "file"), "", "a\0b"):
        with pytest.raises(E5Error):
            scan_caches(root)


def test_filters_and_totals(tmp_path):
    add_entry(tmp_path, "a", e5("/m/Encoder.mlmodelc/model.mil"), owner="com.x.app")
    old = add_entry(tmp_path, "b", e5("/m/Big/model.mil", kinds=("CpuInference",)), {"w": 9999}, owner="com.x.app2")
    put(entry_path(tmp_path, "c", owner="other") / "model.milhash", 64)
    set_time(old, time.time() - 7200)
    put(old / ".DS_Store")

    def owners(*flags):
        return sorted(entry["owner"] for entry in run_json("cache", "scan", tmp_path, *flags)["entries"])

    assert owners("--owner", "com.x.app") == owners("--source", "encoder") == ["com.x.app"]
    assert owners("--owner", "com.x.*") == owners("--state", "complete") == ["com.x.app", "com.x.app2"]
    assert owners("--backend", "cpu") == owners("--source", "B*/model.mil") == ["com.x.app2"]
    assert owners("--since", "1h") == owners("--owner", "other", "--owner", "com.x.app") == ["com.x.app", "other"]
    assert owners("--owner", "other", "--backend", "ane") == []
    assert 7200 <= only(old).age < 7300
    assert [total.name for total in scan_caches(tmp_path).owners] == ["com.x.app2", "com.x.app", "other"]
    assert scan_caches(tmp_path, select=Selection(sources="Big")).bytes == size_of(old)
    assert "10m" in run("cache", "scan", tmp_path, "--since", "5", code=2).stderr
    assert parse_time("1970-01-02T00:00Z", 0) == 86400
    with pytest.raises(E5Error):
        Selection(states=["done"])


def test_processes_give_the_same_result(tmp_path, monkeypatch):
    for label in range(9):
        add_entry(tmp_path, label, e5(f"/m/{label}", width=label % 4) if label else b"junk")
    monkeypatch.setattr(time, "time", lambda: 4e9)
    alone, steps = scan_caches(tmp_path), []
    monkeypatch.setattr(scan_module, "ENTRIES_PER_JOB", 2)
    monkeypatch.setattr(entry_module, "read_bundle", None)  # Only another process can read a bundle now.
    assert scan_caches(tmp_path, jobs=2, progress=lambda *step: steps.append(step)) == alone
    assert steps[-1] == (9, 9)


@pytest.mark.parametrize(
    "place", ["Users/ada", "home/ada", f"Library/Containers/{UUID}/Data/Library/Caches", UUID, "copy/Caches"]
)
def test_a_user_a_container_id_or_the_caches_folder_is_no_owner(tmp_path, place):
    add_bundle(tmp_path / place / CACHE_FOLDER / BUILD / digest(1), e5())
    assert only(tmp_path).owner is None
