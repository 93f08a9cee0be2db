"""Recovery from compiled libraries, judged by `fixtures/arm64/zoo.fbs`."""

import random
import re
import struct

import pytest

from e5tools.commands.recover.listing import list_functions
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.result import Proposal
from e5tools.commands.recover.verifiers import find_schema
from e5tools.core.errors import E5Error, FormatError
from tests.arm64_libraries import (
    ARM64E,
    FIXTURES,
    X86_64,
    address_of,
    for_cpu,
    library,
    patched,
    recovered,
    universal,
    without_symbols,
)

BUILDS = ("v2_Os", "v2_O2", "v25_Os", "v25_O2", "v2_Os_signed_outlined", "v25_Os_exported")
# For each slot: its kind, its width, and a vector's element.
ZOO = {
    "Zoo::Empty": {},
    "Zoo::Leaf": {0: ("string", 4), 1: ("scalar", 8)},
    "Zoo::Tiny": {0: ("scalar", 2)},
    "Zoo::Tree": {0: ("vector", 4, "table", 4), 1: ("scalar", 1), 2: ("union", 4)},
    "Zoo::Root": {
        0: ("scalar", 1), 1: ("string", 4), 3: ("table", 4), 4: ("vector", 4, "scalar", 8),
        5: ("vector", 4, "string", 4), 6: ("vector", 4, "table", 4), 7: ("scalar", 1), 8: ("union", 4),
        9: ("vector", 4, "scalar", 1), 10: ("vector", 4, "union", 4), 11: ("scalar", 12), 12: ("scalar", 2),
        13: ("vector", 4, "scalar", 12), 14: ("vector", 4, "scalar", 1), 15: ("vector", 4, "scalar", 1),
        16: ("table", 4), 17: ("scalar", 8), 18: ("scalar", 2), 19: ("scalar", 4),
        20: ("vector", 4, "scalar", 4), 21: ("table", 4),
    },
}  # fmt: skip


def layout(table):
    return {
        field.slot: (
            field.kind,
            field.size,
            *((field.element.kind, field.element.size) if field.element else ()),
        )
        for field in table.fields
    }


def slots(schema, name):
    return {field.slot: field for field in schema.by_name()[name].fields}


@pytest.mark.parametrize("build", BUILDS)
def test_every_slot_and_no_other(build):
    schema = recovered(build)
    assert {table.name: layout(table) for table in schema.tables} == ZOO
    assert all(table.complete for table in schema.by_name().values())
    assert schema.root == "Zoo::Root"


@pytest.mark.parametrize("build", BUILDS)
def test_children_and_required_fields(build):
    root = slots(recovered(build), "Zoo::Root")
    children = [root[3].type, root[6].element.type, root[15].nested, root[16].type, root[21].type]
    assert children == ["Zoo::Leaf", "Zoo::Leaf", "Zoo::Leaf", "Zoo::Root", "Zoo::Tree"]
    assert {slot for slot, field in root.items() if field.required is not False} == {1, 6, 12}
    assert root[1].required and slots(recovered(build), "Zoo::Tree")[2].required


@pytest.mark.parametrize("build", [*BUILDS, "v25_O2_inlined"])
def test_union_members(build):
    schema = recovered(build)
    tables, root = schema.by_name(), slots(schema, "Zoo::Root")
    expected = {3: 12, 4: "string"}
    expected |= {1: ZOO["Zoo::Leaf"], 2: ZOO["Zoo::Tiny"], 7: {}, 8: ZOO["Zoo::Tree"], 9: ZOO["Zoo::Leaf"]}
    for field in (root[8], root[10], slots(schema, "Zoo::Tree")[2]):
        assert {
            member.tag: layout(tables[member.type]) if member.kind == "table" else member.size or member.kind
            for member in field.members
        } == expected


def test_tables_that_lost_their_method():
    schema = recovered("v25_O2_inlined")
    with pytest.raises(E5Error, match="no function matches"):
        list_functions(Image(library("v25_O2_inlined")), "Zoo::Leaf::Verify")
    # Helpers still name Leaf and Empty. Nothing names Tiny.
    assert {table.name: layout(table) for table in schema.tables} == {
        name: fields for name, fields in ZOO.items() if name != "Zoo::Tiny"
    }
    assert slots(schema, "Zoo::Root")[3].type == "Zoo::Root.slot_3"
    assert layout(schema.by_name()["Zoo::Root.slot_3"]) == ZOO["Zoo::Leaf"]


def test_evidence_is_the_call_that_checks_the_slot():
    (function,) = list_functions(Image(library("v2_Os")), "Zoo::Root::Verify")
    instructions = {instruction.address: instruction for instruction in function.instructions}
    root = slots(recovered("v2_Os"), "Zoo::Root")
    assert "VerifyField<double>" in instructions[root[17].address].target
    assert instructions[root[17].address].comment == "slot 17: double"
    assert "VerifyOffsetRequired" in instructions[root[1].address].target
    addresses = [field.address for field in root.values()]
    assert addresses == sorted(set(addresses)) and set(addresses) <= set(instructions)


def test_the_fixtures_hold_what_they_are_named_for():
    def listed(build):
        return [step for function in list_functions(Image(library(build)), "") for step in function.instructions]

    signed = listed("v2_Os_signed_outlined")
    assert {"pacibsp", "retab"} <= {step.mnemonic for step in signed}
    assert any("OUTLINED_FUNCTION" in (step.target or "") for step in signed)
    assert "__stack_chk_fail" in {step.target for step in listed("v25_Os_exported")}


def test_the_fixtures_name_no_path_but_the_system_s():
    for path in FIXTURES.glob("*.dylib.gz"):
        data = library(path.name.removesuffix(".dylib.gz"))
        assert not any(part in data for part in (b"/tmp", b"/home", b"/root", b"/work", b"/Users", b"/var"))


def test_widths_come_from_the_code_and_not_from_names():
    data = library("v2_Os")
    (helper,) = list_functions(Image(data), "VerifyField<double>")
    (subtract,) = (step for step in helper.instructions if step.mnemonic == "subs")
    (word,) = struct.unpack("<I", subtract.bytes)
    altered = patched(data, subtract.address, struct.pack("<I", word & ~(0xFFF << 10) | 24 << 10))
    assert slots(find_schema(Image(altered), "Root"), "Zoo::Root")[17].size == 24


def test_helpers_need_no_names():
    data = library("v2_Os").replace(b"__ZNK11flatbuffers", b"_xxxxxxxxxxxxxxxxx")
    schema = find_schema(Image(data))
    assert {table.name: layout(table) for table in schema.tables} == ZOO
    assert slots(schema, "Zoo::Root")[17].type is None


def test_a_check_that_cannot_be_followed_costs_only_its_own_slot():
    data = library("v2_Os")
    damaged = patched(data, address_of(data, "VerifyField<double>") + 28, bytes(4))
    root = find_schema(Image(damaged), "Root").tables[0]
    assert layout(root) == {slot: field for slot, field in ZOO["Zoo::Root"].items() if slot != 17}
    assert not root.complete and root.warnings[0].startswith("slot 17: no instruction at")


def test_a_call_out_of_the_library_leaves_the_target_unknown():
    data = library("v2_Os")
    far_branch = struct.pack("<I", 0x14100000)
    leaf = find_schema(Image(patched(data, address_of(data, "::VerifyString("), far_branch)), "Leaf").tables[0]
    assert layout(leaf) == {0: ("offset", 4), 1: ("scalar", 8)}
    assert "not here" in leaf.warnings[0]


def test_a_member_that_cannot_be_followed_is_unknown():
    data = library("v2_Os")
    (union,) = list_functions(Image(data), "Zoo::VerifyAny(")
    (call,) = (step for step in union.instructions if "Tiny::Verify" in (step.target or ""))
    (tree,) = find_schema(Image(patched(data, call.address, bytes(4))), "Tree").tables
    assert [member.tag for member in tree.fields[2].members if member.kind is None] == [2]
    assert tree.warnings == ("slot 2: the checks for tag 2 could not be followed",)


def test_an_endless_loop_ends():
    data = library("v2_Os")
    looping = patched(data, address_of(data, "Tiny::Verify") + 4, struct.pack("<I", 0x14000000))
    with pytest.raises(FormatError, match="runs for too long"):
        find_schema(Image(looping), "Tiny")


@pytest.mark.parametrize("wide", [False, True])
def test_universal(wide):
    plain, other = library("v2_Os"), library("lookalike")
    data = universal(for_cpu(plain, X86_64), other, for_cpu(plain, ARM64E), wide=wide)
    schema = find_schema(Image(data), "Leaf")
    assert (schema.architecture, layout(schema.tables[0])) == ("arm64e", ZOO["Zoo::Leaf"])
    assert find_schema(Image(data, "arm64")) == recovered("lookalike")


@pytest.mark.parametrize("build", ["shop", "shop_rejecting"])
def test_a_union_that_ends_an_inlined_element_has_only_its_members(build):
    item = recovered(build).by_name()["Shop::Item"]
    assert "Item::Verify" not in item.function
    assert [(member.tag, member.kind) for member in item.fields[2].members] == [
        (1, "table"),
        (2, "table"),
        (3, "table"),
    ]
    assert item.complete


def test_a_child_with_a_folded_method_is_not_given_a_name():
    schema = recovered("shop")
    tables, members = schema.by_name(), slots(schema, "Shop::Item")[2].members
    children = [members[0].type, members[1].type, slots(schema, "Shop::Shelf")[1].type]
    assert children == [table.name for table in schema.inlined_tables]
    for name in children:
        assert (tables[name].one_of, layout(tables[name])) == (("Shop::Volume", "Shop::Weight"), {0: ("scalar", 4)})
    assert members[2].type == "Shop::Label"


def test_a_folded_child_keeps_its_slots_under_a_pattern():
    schema = find_schema(Image(library("shop")), "Shelf")
    assert "Shop::Volume" in schema.unmatched and "Shop::Volume" not in schema.by_name()
    assert layout(schema.by_name()["Shop::Shelf.slot_1"]) == {0: ("scalar", 4)}


def test_the_root_is_the_buffer_s_root_that_leads_to_most_tables():
    schema = recovered("shop")
    assert (schema.root, schema.buffer_roots) == ("Shop::Store", ("Cache::Index", "Shop::Store"))
    assert find_schema(Image(library("shop")), "Cache::").root == "Cache::Index"
    assert find_schema(Image(library("shop")), "Index|Store").root is None


def test_a_small_schema_s_root_does_not_stand_in_for_one_without_a_name():
    schema = find_schema(Image(without_symbols(library("shop"), "5Store6Verify")))
    assert (schema.root, schema.buffer_roots) == (None, ("Cache::Index",))
    assert [proposal.address for proposal in schema.proposals] == [address_of(library("shop"), "Store::Verify")]


def test_the_top_of_the_tree_is_no_root_if_its_parent_was_inlined():
    schema = recovered("shop_root_inlined")
    assert "Shop::Shelf" in schema.by_name() and "Shop::Store" not in schema.by_name()
    assert (schema.root, schema.buffer_roots) == (None, ())


def test_a_stripped_library_from_one_address():
    image = Image(library("stripped"))
    with pytest.raises(E5Error, match=r"Likely addresses: (0x\w+) \(7 tables, 27 slots, a buffer's root\)") as refusal:
        find_schema(image)
    address = int(re.search(r"0x\w+", str(refusal.value))[0], 16)
    schema = find_schema(image, verifiers={"Zoo.Root": address})
    tables, root = schema.by_name(), slots(schema, "Zoo::Root")
    assert layout(tables["Zoo::Root"]) == ZOO["Zoo::Root"]
    members = {member.tag: layout(tables[member.type]) for member in root[8].members if member.kind == "table"}
    assert members == {1: ZOO["Zoo::Leaf"], 2: ZOO["Zoo::Tiny"], 7: {}, 8: ZOO["Zoo::Tree"], 9: ZOO["Zoo::Leaf"]}
    tree = root[21].type
    assert (root[3].type, root[16].type, tables[tree].fields[0].element.type) == (
        root[6].element.type,
        "Zoo::Root",
        tree,
    )
    assert all(table.complete for table in tables.values())
    assert (schema.root, schema.proposals) == ("Zoo::Root", ())


def test_a_given_address_names_a_child_and_the_rest_is_proposed():
    data = library("shop")
    store, label, index = (address_of(data, f"{name}::Verify") for name in ("Store", "Label", "Index"))
    schema = find_schema(Image(without_symbols(data)), verifiers={"Store": store, "Label::Verify": label})
    assert slots(schema, "Store.slot_1.slot_0")[2].members[2].type == "Label"
    assert schema.proposals == (Proposal(index, tables=1, slots=1, buffer_root=True, caller=None),)


def test_a_method_that_a_named_helper_leads_to_is_not_proposed():
    schema = find_schema(Image(without_symbols(library("shop_rejecting"), "5Store6Verify")))
    assert len(schema.by_name()["Shop::Store"].fields) == 2 and not schema.proposals


def test_the_function_that_verifies_a_buffer_stands_for_its_root():
    data = library("v25_Os")
    verifiers = {"Top": address_of(data, "VerifyBufferFromStart<Zoo::Root>")}
    table = find_schema(Image(without_symbols(data, "VerifyBufferFromStart")), verifiers=verifiers).by_name()["Top"]
    assert layout(table) == ZOO["Zoo::Root"]


def test_a_failure_after_an_inlined_table_does_not_cut_that_short():
    data = library("v25_O2_inlined")
    weight = slots(recovered("v25_O2_inlined"), "Zoo::Root")[17]
    tables = find_schema(Image(patched(data, weight.address, bytes(4))), "Root").by_name()
    assert not tables["Zoo::Root"].complete
    assert tables["Zoo::Root.slot_3"].complete and layout(tables["Zoo::Root.slot_3"]) == ZOO["Zoo::Leaf"]


def test_every_truncation_is_refused():
    for data in (library("v2_Os"), universal(library("v2_Os"))):
        for length in (*range(0, 80), *range(80, len(data), 997), len(data) - 1):
            with pytest.raises(FormatError):
                Image(data[:length])


def test_damage_gives_a_result_or_our_error():
    rng, data = random.Random(1), library("lookalike")
    places = [offset for offset, byte in enumerate(data) if byte]
    refused = 0
    for _ in range(120):
        damaged = bytearray(data)
        for offset in rng.sample(places, 6):
            damaged[offset] = rng.randrange(256)
        try:
            image = Image(bytes(damaged))
            find_schema(image, "Section")
            list_functions(image, "Symtab")
        except E5Error:
            refused += 1
    assert 0 < refused < 120
