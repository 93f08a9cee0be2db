"""The names that a released manual documents keep working. A name leaves this file only with a row in CHANGELOG.md."""

import inspect

import pytest

import e5tools
from tests import builders, placements
from tests.support import SAMPLES, commands, write

CALLS = """
load(source, schema=) load_schema(path) inspect(path, schema=) raw_tree(source) byte_map(source) check(paths)
correlate(path, source=) placement(path, chip=, predict=) weights(path) export_weights(path, output)
diff(old, new, ignore=, interface=) explain(corpus) write_csv(explanation, output) disassemble_tasks(source)
patch(source, changes, output) disassemble(library, symbol) recover_schema(library) compile_model(model, output)
run_model(model) trace_model(model) run_doctor() run_sweep(op, dims, output) scan_caches(paths)
pull_caches(paths, into=) schema_docs() register_docs() export_schema() infer_schema(paths, output=)
schema_drift(paths) write_report(paths, output)
"""

FILTERS = "--backend --containers --no-containers --jobs --owner --since --source --state --waste"
FLAGS = {
    "cache pull": f"{FILTERS} --all-companions -o",
    "cache scan": f"{FILTERS} --list --print0",
    "check": "--require-ane --schema --values",
    "compile": "--ane-options --backend --devices --pause --target --timeout -o",
    "correlate": "--schema --source",
    "diff": "--all --ignore --interface --schema",
    "disasm": "--arch --schema --symbol",
    "doctor": "--containers --pack --pause --timeout",
    "explain": "--all --csv --schema",
    "hex": "--at --no-schema --schema",
    "inspect": "--parser --raw --schema",
    "patch": "--schema -o",
    "placement": "--chip --predict",
    "report": "--schema --view -o",
    "run": "--backend --devices --input --runs --seed --timeout -o",
    "samples": "",
    "schema docs": "--check --schema -o",
    "schema drift": "--schema",
    "schema export": "--force --schema -o",
    "schema infer": "--base --no-base -o",
    "schema recover": "--arch --check --match --root --schema --verifier -o",
    "sweep": "--ane-options --backend --budget --devices --dim --dry-run --one-at-a-time --op --pause --refine --run "
    "--runs --sample --seed --target --template --timeout -o",
    "trace": "--devices --timeout",
    "weights": "--name --schema -o",
}

# Each key leads from a result through its attributes, and takes the first item of any list on the way.
ATTRIBUTES = {
    "e5": "kind path warnings data synthetic version platform build_info source sections extra new_slots",
    "e5.operands": "id name kind section offset dtype dtype_code shape strides size",
    "e5.operations": "id name opcode kind backend companion entry inputs outputs inouts",
    "e5.functions": "id name inputs outputs inouts operations blocks",
    "hwx": "compiler target subtype source banner task_count ports segments symbols stabs kernels relocations "
    "unknown_commands",
    "hwx.tasks": "fields registers verified",
    "mil": "form version attributes build_info",
    "mil.functions": "name opset inputs outputs operations operation_count flexibility",
    "weight_file": "version size records",
    "byte_map": "at explained explained_without_padding",
    "byte_map.regions": "offset size kind field guess value target damage",
    "check": "ok",
    "check.findings": "path severity message standing",
    "correlate": "ok operations weights",
    "correlate.ports": "function name direction status standing matched_by axes padding problems notes",
    "diff": "consequences interface operations",
    "diff.changes": "field old new category old_offset new_offset cause note",
    "diff.weights": "not_compared",
    "diff.weights.changed": "largest relative",
    "disasm.tasks": "operation reads writes fields registers",
    "explain": "cases groups thresholds skipped notes",
    "explain.laws": "field category values formula support alternatives next_case note where_present group",
    "placement.functions": "path source shares runs",
    "placement.functions.operations": "name kind status reason ane selected backend supported estimates line",
    "weights": "errors",
    "weights.tensors": "name dtype shape encoding bits stored_bytes used_by standing note array",
    "weights.encodings": "encoding count stored_bytes dense_bytes",
}


@pytest.mark.parametrize("call", CALLS.replace(")", ");").split(";")[:-1], ids=str.strip)
def test_a_documented_call_is_accepted(call):
    name, _, listed = call.strip(")\n ").partition("(")
    arguments = listed.split(", ") if listed else []
    keywords = {argument[:-1]: None for argument in arguments if argument.endswith("=")}
    inspect.signature(getattr(e5tools, name)).bind(*arguments[: len(arguments) - len(keywords)], **keywords)


@pytest.mark.parametrize("name", FLAGS)
def test_a_documented_flag_is_accepted(name):
    parameters = commands()[*name.split()].params
    known = {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert known >= {*FLAGS[name].split(), "--json", "--redact"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    mixed, corpus = SAMPLES / "mixed", SAMPLES / "matmul"
    return {
        "e5": e5tools.load(mixed),
        "hwx": e5tools.load(builders.hwx()),
        "mil": e5tools.load(mixed / "model.mil"),
        "weight_file": e5tools.load(mixed / "weights/weight.bin"),
        "byte_map": e5tools.byte_map(mixed),
        "check": e5tools.check(mixed, require_ane=True),
        "correlate": e5tools.correlate(mixed),
        "diff": e5tools.diff(corpus / "M4_K32_N8", corpus / "M4_K77_N8"),
        "disasm": e5tools.disassemble_tasks(builders.hwx()),
        "explain": e5tools.explain(corpus),
        "placement": e5tools.placement(write(tmp_path_factory.mktemp("a") / "analytics.mil", placements.MIXED)),
        "weights": e5tools.weights(mixed),
    }


@pytest.mark.parametrize("path", ATTRIBUTES)
def test_a_documented_attribute_is_there(results, path):
    first, *steps = path.split(".")
    item = results[first]
    for step in steps:
        item = getattr(item, step)
        item = item[0] if type(item) in (tuple, list) else item
    assert [name for name in ATTRIBUTES[path].split() if not hasattr(item, name)] == []
