"""The public interface as lines of text: what `fixtures/stored/interface.txt` pins.

`python -m tests.interface` adds today's lines to that file. It never takes one out.
"""

import dataclasses
import inspect
import json
import plistlib
import re
import sys
import tempfile
from pathlib import Path

import click
from click.testing import CliRunner

import e5tools
from e5tools.cli.main import cli
from e5tools.render.document import json_keys
from tests import builders, packages, placements, reports
from tests.arm64_libraries import library, saved
from tests.support import ROOT, SAMPLES, commands, write

PINNED = ROOT / "tests/fixtures/stored/interface.txt"
_CONSTRUCTED = ("E5Error", "FormatError", "LimitError", "Selection")
# The keys of these objects come from the input.
_OPEN_OBJECTS = (
    "build_info", "bundle_files", "defaults", "enumerated[]", "estimates", "fields", "next_case", "operation_kinds",
    "params", "ranges", "tree",
)  # fmt: skip


def lines():
    with tempfile.TemporaryDirectory() as folder:
        return {*functions_and_classes(), *parsers(), *command_lines(), *documents(Path(folder))}


def functions_and_classes():
    for name in e5tools.__all__:
        yield name
        item = getattr(e5tools, name)
        if inspect.isfunction(item) or name in _CONSTRUCTED:
            yield from _parameters(name, item)
        if inspect.isfunction(item):
            yield from _returned(f"{name}()", item.__annotations__["return"], item, ())
        else:
            yield from _attributes(name, item, ())
    yield from (f"E5Error.{name}" for name in vars(e5tools.E5Error("")))


def _parameters(name, function):
    """A parameter's place is pinned where callers may rely on it, and its default where it has one."""
    found = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    for place, parameter in enumerate(found):
        yield f"{name} {parameter.name}" + ("" if parameter.kind is parameter.KEYWORD_ONLY else f" {place}")
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{name} *{parameter.name}"
        elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} {parameter.name}="
        if parameter.default is not parameter.empty:
            default = parameter.default
            shown = f"{type(default).__name__}()" if _is_ours(type(default)) else repr(default)
            yield f"{name} {parameter.name}={shown}"


def _is_ours(item):
    return inspect.isclass(item) and item.__module__.startswith("e5tools.") and not issubclass(item, dict)


def _returned(path, annotation, owner, chain):
    """The attributes of each class of ours that an annotation names, under the path that leads to it."""
    text = getattr(annotation, "__forward_arg__", None) or str(annotation)
    for word in re.findall(r"\w+", text):
        found = vars(sys.modules[inspect.unwrap(owner).__module__]).get(word)
        if _is_ours(found) and found not in chain and not _is_exported(found):
            yield from _attributes(path, found, chain)


def _is_exported(cls):
    return cls.__name__ in e5tools.__all__ and getattr(e5tools, cls.__name__) is cls


def _attributes(path, cls, chain):
    chain = (*chain, cls)
    for owner in filter(_is_ours, cls.__mro__):
        for name, annotation in vars(owner).get("__annotations__", {}).items():
            if not name.startswith("_"):
                yield f"{path}.{name}"
                yield from _returned(f"{path}.{name}", annotation, owner, chain)
        for name, member in vars(owner).items():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            if inspect.isfunction(function) and not name.startswith("_"):
                yield f"{path}.{name}"
                yield from _parameters(f"{path}.{name}", function) if function is member else ()
                yield from _returned(f"{path}.{name}", function.__annotations__["return"], function, chain)
    yield from (f"{path}[{place}] is {name}" for place, name in enumerate(getattr(cls, "_fields", ())))
    if dataclasses.is_dataclass(cls):
        yield from (f"{path}.{name} in JSON" for name in json_keys(cls))


def parsers():
    from e5tools.e5 import construct_spec, kaitai_generated

    data = e5tools.load(SAMPLES / "mixed").data
    yield from _parameters("construct_spec.e5_spec", construct_spec.e5_spec)
    yield from _parsed("Construct", construct_spec.E5.parse(data))
    yield from _parsed("Kaitai", kaitai_generated.E5.from_bytes(data))


def _parsed(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _parsed(f"{path}[]", item)
    elif isinstance(value, dict) or type(value).__module__.endswith("kaitai_generated"):
        own = value if isinstance(value, dict) else [*vars(value), *_properties(value)] if hasattr(value, "_io") else ()
        for name in (name for name in own if not name.startswith("_")):
            yield f"{path}.{name}"
            yield from _parsed(f"{path}.{name}", getattr(value, name) if own is not value else value[name])


def _properties(value):
    return [name for name, member in vars(type(value)).items() if isinstance(member, property)]


def command_lines():
    for words, command in commands().items():
        name = " ".join(("e5dump", *words))
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        for parameter in command.params:
            is_argument = parameter in arguments
            spellings = [*parameter.opts, *parameter.secondary_opts]
            for spelling in [f"argument {arguments.index(parameter)}"] if is_argument else spellings:
                yield f"{name} {spelling}"
                yield from (f"{name} {spelling} {trait}" for trait in _traits(parameter))


def _traits(parameter):
    yield from (f"takes {choice}" for choice in getattr(parameter.type, "choices", ()))
    if getattr(parameter, "is_flag", False):
        yield "is a flag"
    elif isinstance(parameter.default, str | int | float):
        yield f"defaults to {parameter.default}"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"
    if not parameter.required:
        yield "is optional"


def _runs(folder):
    """Commands whose JSON, taken together, has every key that no dataclass accounts for."""
    mixed, corpus = SAMPLES / "mixed", SAMPLES / "matmul"
    hwx, dylib = write(folder / "hwx/model.hwx", builders.hwx()), saved(folder, library("v25_Os"))
    write(folder / "hwx/net.plist", plistlib.dumps(builders.net()))
    text, home = write(folder / "rich.mil", builders.RICH_MIL), folder / "home"
    reports.small_cache(home)
    small, large = corpus / "M4_K32_N8", corpus / "M4_K77_N8"
    yield "inspect e5", ["inspect", mixed]
    yield "inspect hwx", ["inspect", hwx]
    yield "inspect mil", ["inspect", text, mixed / "model.mil"]
    yield "inspect weights", ["inspect", mixed / "weights/weight.bin", folder / "absent"]
    yield "inspect --raw", ["inspect", "--raw", mixed]
    yield "hex", ["hex", mixed]
    yield "check", ["check", "--require-ane", mixed]
    yield "correlate", ["correlate", mixed]
    yield "diff", ["diff", small, large]
    yield "explain", ["explain", corpus]
    yield "sweep", ["sweep", "--op=relu", "--dim=C=2", "--dim=S=2", "--backend=synthetic", "-o", folder / "swept"]
    yield "cache scan", ["cache", "scan", home]
    yield "cache pull", ["cache", "pull", home, "-o", folder / "pulled"]
    yield "schema docs", ["schema", "docs", "-o", folder / "page.md"]
    yield "schema export", ["schema", "export"]
    yield "schema export", ["schema", "export", "-o", folder / "own.fbs"]
    yield "schema infer", ["schema", "infer", mixed, "-o", folder / "inferred.fbs"]
    yield "schema drift", ["schema", "drift", mixed]
    yield "schema recover", ["schema", "recover", dylib]
    yield "disasm", ["disasm", dylib, "--symbol", "Verify"]
    yield "report", ["report", mixed, "-o", folder / "report.html"]
    answer, model = write(folder / "analytics.mil", placements.MIXED), mixed / "model.mil"
    yield "inspect mil", ["inspect", answer, packages.package(folder / "a.mlpackage")]
    yield "placement", ["placement", answer]
    yield "weights", ["weights", model]
    yield "weights", ["weights", model, "-o", folder / "weights.npz"]
    yield "diff", ["diff", "--interface", small / "model.mil", large / "model.mil"]
    yield "disasm hwx", ["disasm", hwx]
    yield "hex", ["hex", hwx]
    yield "correlate", ["correlate", hwx]
    yield "patch", ["patch", large, "a.size=1024", "-o", folder / "patched.e5"]
    yield "samples", ["samples"]
    if sys.platform != "darwin":  # where it would compile
        yield "doctor", ["doctor"]


def documents(folder):
    for name, arguments in _runs(folder):
        result = CliRunner().invoke(cli, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert result.stdout, f"{name}: {result.stderr}"
        yield from _keys(f"JSON of {name}: ", json.loads(result.stdout))


def _keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{path}[]", item)
    elif isinstance(value, dict) and not path.endswith(tuple(f".{name}" for name in _OPEN_OBJECTS)):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(f"{path}.{key}", item)


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines() | set(PINNED.read_text().splitlines()))))
