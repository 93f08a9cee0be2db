"""`e5dump cache`: the group of commands that work on the compiler's caches."""

from __future__ import annotations

from e5tools.commands.console import LazyGroup, examples

command = LazyGroup(
    "cache",
    modules={name: f"cache.{name}_command" for name in ("scan", "pull")},
    help="Scan the compiler's caches, and copy bundles out of them. Nothing is ever removed.",
    epilog=examples("e5dump cache scan", "e5dump cache pull --since 10m -o corpus"),
)
