"""The shape of the package that docs/architecture.md describes."""

import ast
import graphlib

from tests.support import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "e5tools").rglob("*.py")
}


def imports(path):
    """Every import of our own, also those inside functions and those for type checkers."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in MODULES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_imports_form_a_circle():
    # The package's own module only names the public functions, and loads each when it is used.
    graph = {name: set(imports(path)) for name, path in MODULES.items() if name != "e5tools"}
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(MODULES)
