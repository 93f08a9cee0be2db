"""`e5dump schema`: the group of commands that work on schemas."""

from __future__ import annotations

from e5tools.commands.console import LazyGroup, examples

command = LazyGroup(
    "schema",
    modules={name: f"schema.{name}_command" for name in ("docs", "export", "infer", "drift")}
    | {"recover": "recover.command"},
    short_help="Export, document, infer and recover schemas.",
    help="Export, document, infer, compare and recover FlatBuffers schemas.",
    epilog=examples("e5dump schema export -o my.fbs", "e5dump schema drift corpus/"),
)
