"""By default no user name or container id is in a report, however it is spelt."""

import json
import struct

import pytest

import e5tools
from e5tools.commands.hex import byte_map
from tests import builders, cache_trees, reports
from tests.reports import Parsed
from tests.support import patched, run, write

USER, OTHER = "maxine.quill", "tobias.wrenn"
CONTAINER = "0F3C9A52-77D1-4B6E-9E0A-5C21D8B4F7A3"
SOURCE = f"/Users/{USER}/Library/Containers/{CONTAINER}/Data/model.mil"


def spellings(secret):
    """Any four letters of it in a row: as text, as hex, and as the number that they are in a file."""
    for start in range(len(secret) - 3):
        piece = secret[start : start + 4].encode()
        number = struct.unpack("<I", piece)[0]
        yield from (
            piece.hex(),
            piece.hex(" "),
            str(number),
            f"{number:x}",
            piece.decode("ascii").encode("utf-16-le").decode(),
        )
    yield from (secret[:6], secret[-5:])


def leaks(page):
    held = [dict(data["bytes"], base64="") if data.get("bytes") else None for data in page.data]
    text = page.text + str(page.tags) + json.dumps([{**d, "bytes": h} for d, h in zip(page.data, held, strict=True)])
    text += "".join(page.content(index).decode("latin-1") for index, found in enumerate(held) if found)
    return {spelling for secret in (USER, OTHER, CONTAINER) for spelling in spellings(secret) if spelling in text}


@pytest.fixture
def redacted(tmp_path):
    """The redacted report, once the plain one has been seen to give a secret away."""

    def make(*arguments, code=0):
        output = tmp_path / "report.html"
        run("report", *arguments, "-o", output, "--no-redact", code=code)
        assert leaks(Parsed(output))
        result = run("report", *arguments, "-o", output, code=code)
        page = Parsed(output)
        assert leaks(page) == set() and USER not in result.output
        return page

    return make


def test_a_bundle_keeps_every_other_byte(redacted, tmp_path):
    data = builders.matmul(source=SOURCE)
    text = builders.program(builders.mil({"x": builders.fp16(4, 77)}, {"y": builders.fp16(4, 32)}))
    page = redacted(builders.case(tmp_path / "case", data, f"// by /Users/{OTHER}/convert.py\n{text}"))
    assert page.content() == data.replace(USER.encode(), b"x" * len(USER)).replace(CONTAINER.encode(), b"x" * 36)
    assert "/Users/USER/Library" in page.text


def test_a_name_is_hidden_outside_the_path_that_gave_it_away(redacted, tmp_path, monkeypatch):
    ports = [builders.tensor(f"{USER}_input", 1, 2)], [builders.tensor("y", 1, 2)]
    home = builders.case(tmp_path / "Users" / USER, builders.e5(builders.function(*ports)))
    monkeypatch.chdir(home.parent)
    assert redacted(USER).data[0]["tensors"][0]["name"] == "***_input"


@pytest.mark.parametrize("shift", range(4))
def test_a_name_cut_into_unknown_words(redacted, tmp_path, shift):
    old, new = (builders.hwx(source=f"/Users/{name}/a", extra=b"\1" * shift + name.encode()) for name in (USER, OTHER))
    page = redacted(write(tmp_path / "a.hwx", old), write(tmp_path / "b.hwx", new))
    assert page.data[0]["changes"] and "(redacted)" in page.data[1]["bytes"]["notes"]


def test_a_path_in_bytes_that_no_field_has(redacted, tmp_path):
    for side, name in (("a", USER), ("b", OTHER)):
        folder = builders.case(tmp_path / side, builders.matmul() + f"/Users/{name}/a".encode())
        write(folder / "H13G.bundle/notes.bin", f"\xff/Users/{name}/a".encode())
        write(folder / "H13G.bundle/model.hwx", builders.hwx(extra=f"/Users/{name}/a\0{name}".encode()))
    assert len(redacted(tmp_path / "a", tmp_path / "b").data[0]["changes"]) > 3


def test_a_change_beside_no_secret_keeps_its_values(redacted, tmp_path):
    old, new = (builders.hwx(width, source=SOURCE, extra=bytes([width, 0, 0, 0])) for width in (7, 9))
    changes = redacted(write(tmp_path / "a.hwx", old), write(tmp_path / "b.hwx", new)).data[0]["changes"]
    assert [change["values"] for change in changes if change["field"].startswith("commands")] == [["7", "9"]]


@pytest.mark.parametrize(
    "stored",
    [SOURCE.encode("utf-16-le"), b"\1" + SOURCE.encode("utf-16-be"), SOURCE.replace("/", "\\/").encode()],
    ids=["utf-16-le", "utf-16-be", "json"],
)
def test_other_encodings_of_a_path(redacted, tmp_path, stored):
    redacted(write(tmp_path / "a.e5", builders.matmul() + stored))


def test_a_path_that_starts_in_bytes_that_are_left_out(redacted, tmp_path):
    data = builders.hwx() + b"\1" * 5_000_000
    data += b"\1" * (-(len(data) + 7) % 16) + f"/Users/{USER}/a".encode()
    assert redacted(write(tmp_path / "large.hwx", data)).content().endswith(b"x" * len(USER) + b"/a")


def test_a_damaged_file(redacted, tmp_path):
    sound = builders.matmul(source=SOURCE)
    at = next(region.offset for region in byte_map(sound).regions if region.value == SOURCE) - 4
    redacted(write(tmp_path / "Users" / OTHER / "a.e5", patched(sound, at, b"\xff\xff\xff\x0f")), code=2)


def test_a_name_written_over_an_offset(redacted, tmp_path):
    sound = builders.matmul(source=SOURCE)
    at = next(region.offset for region in byte_map(sound).regions if region.field == "x.desc.strides")
    page = redacted(write(tmp_path / "a.e5", patched(sound, at, USER.encode())), code=2)
    # The reader adds an offset to its own place, so its message is checked for that sum.
    assert f"{struct.unpack_from('<I', USER.encode())[0] + at:x}" not in page.html
    assert "damaged within bytes that are redacted" in page.text


def test_a_placement_and_a_simulation(redacted, tmp_path):
    model = reports.overflowing(tmp_path / "model.mil", "maxine_t", f"/Users/{USER}/a /Users/maxine/b")
    other = reports.overflowing(tmp_path / "Users" / OTHER / "model.mil", "maxine_t")
    data = redacted(model, "--against", other).data[0]
    assert "***_t" in reports.text_of(data["simulation"]["tables"][0]["rows"])
    assert data["placement"][0]["operations"]["rows"]


def test_a_name_written_over_registers(redacted, tmp_path):
    sound = builders.hwx(source=SOURCE)
    words = sorted(word.offset for word in e5tools.disassemble_tasks(sound).tasks[0].words if word.offset)
    at = next(offset for offset in words if {offset + 4, offset + 8} <= {*words})
    data = redacted(write(tmp_path / "a.hwx", patched(sound, at, USER.encode()))).data[0]
    assert [word["fields"] for word in data["tasks"]["words"]].count("(redacted)") == 3


def test_a_corpus(redacted, tmp_path):
    names = (USER, OTHER, "a" * len(USER))
    cases = [({"N": n}, builders.hwx(n + 1, extra=f"/Users/{name}/a\0{name}".encode())) for n, name in enumerate(names)]
    (tmp_path / "Users").mkdir()
    page = redacted(builders.corpus(tmp_path / "Users" / USER, cases))
    assert "redacted, as unknown fields" in page.text


def test_a_cache(redacted, tmp_path):
    home = tmp_path / "Users" / USER
    for label in ("one", "two"):
        entry = cache_trees.entry_path(home / "Library/Containers" / CONTAINER / "Data", label, owner="")
        cache_trees.add_bundle(entry, cache_trees.e5(f"/Users/{OTHER}/{label}/model.mil"))
    assert len(redacted(home).data[0]["recompiles"]) == 1


def test_a_user_named_like_a_backend_does_not_change_the_page(tmp_path):
    file = write(tmp_path / "a.e5", builders.matmul(source="/Users/ane/model.mil"))
    run("report", file, "--redact", "-o", tmp_path / "report.html")
    assert Parsed(tmp_path / "report.html").data[0]["functions"][0]["operations"][0]["backend"] == "ane"
