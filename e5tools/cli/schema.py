"""`e5dump schema`: the group of commands that work on schemas."""

from __future__ import annotations

from e5tools.cli.lazy import LazyGroup
from e5tools.cli.output import examples

command = LazyGroup(
    "schema",
    modules={name: f"schema_{name}" for name in ("docs", "export", "infer", "drift", "recover")},
    short_help="Export, document, infer and recover schemas.",
    help="Export, document, infer, compare and recover FlatBuffers schemas.",
    epilog=examples("e5dump schema export -o my.fbs", "e5dump schema drift corpus/"),
)
