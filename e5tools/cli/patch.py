"""`e5dump patch`."""

from __future__ import annotations

from collections.abc import Iterator

import click

from e5tools.analysis.patch import Patch, patch
from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import Output, examples, with_output
from e5tools.render.marks import synthetic_lines, warning_lines
from e5tools.render.terminal import Line, Span


def _lines(result: Patch) -> Iterator[Line]:
    yield from synthetic_lines(result.synthetic)
    for edit in result.changes:
        yield [Span(edit.field, "cyan"), f" {edit.old} -> {edit.new}", Span(f"  (at {edit.offset:#x})", "dim")]
    yield f"wrote {result.output}"
    yield from warning_lines(result.warnings)


@click.command(
    "patch",
    epilog=examples(
        "e5dump patch model.hwx 'tasks[0].nonlinear_mode=relu' -o relu.hwx",
        "e5dump patch H16G.e5 'x.strides[0]=256' x.size=1024 -o wide.e5",
    ),
)
@click.argument("file", type=PATH)
@click.argument("changes", metavar="FIELD=VALUE...", nargs=-1, required=True)
@click.option("-o", "--output", "target", type=PATH, metavar="OUT", required=True, help="The copy to write.")
@schema_option
@with_output
def command(output: Output, file: str, changes: tuple[str, ...], target: str, schema: str | None) -> None:
    """Copy an E5 or HWX with some numbers changed.

    FIELD is a path as `diff` prints it. VALUE is a number, or a name from the field's enumeration. All other
    bytes stay, and FILE is never changed. A value that does not fit and a field that is not stored are refused.
    """
    result = patch(file, changes, target, schema=schema)
    output.result(lambda: result, lambda: _lines(result))
