"""What a purge left of a compile: companions without their E5, or an E5 none of whose functions can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from e5tools.commands.cache.result import Bundle


def find_leftovers(entry: str, files: Sequence[tuple[str, int]], bundles: Sequence[Bundle]) -> dict[str, str]:
    """The name of each `<hash>.bundle` that can serve nothing, with the reason. In doubt, it is not one."""
    contents = defaultdict(list)
    for name, _ in files:
        top, _, below = name.partition("/")
        if below and top.endswith(".bundle"):
            contents[top].append(name)
    found = {}
    for top, names in contents.items():
        inside = [bundle for bundle in bundles if bundle.path.startswith(f"{entry}/{top}/")]
        folders = tuple(bundle.path[len(entry) + 1 :].rpartition("/")[0] + "/" for bundle in inside)
        if any(_may_be_program(name) for name in names if not name.startswith(folders)):
            continue
        if not inside:
            found[top] = "companions without their E5"
        elif all(bundle.functions and bundle.will_recompile == bundle.functions for bundle in inside):
            functions = dict.fromkeys(name for bundle in inside for name in bundle.functions)
            found[top] = f"an E5 without the companions of {', '.join(functions)}"
    return found


def _may_be_program(name: str) -> bool:
    """An E5 is named after its folder, and a later system may give it another suffix."""
    path = PurePosixPath(name)
    return path.suffix.lower() == ".e5" or (path.parent.suffix == ".bundle" and path.stem == path.parent.stem)
