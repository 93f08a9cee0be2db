"""`e5dump schema recover`."""

from __future__ import annotations

import click

from e5tools.cli.options import PATH
from e5tools.cli.output import DONE, FAILED, FINDING, Output, examples, with_output


@click.command(
    "recover",
    epilog=examples(
        "e5dump schema recover Espresso",
        "e5dump schema recover Espresso --match E5RT_FB:: -o espresso.fbs",
        "e5dump schema recover libmine.dylib --schema mine.fbs --check",
    ),
)
@click.argument("library", type=PATH)
@click.option("--match", metavar="PATTERN", help="Only the tables whose names contain or match this.")
@click.option("-o", "--output", "target", type=PATH, help="Write the tables as an .fbs.")
@click.option("--schema", type=PATH, help="Compare with this .fbs, not the E5 schema.")
@click.option("--check", is_flag=True, help="Exit with 1 if the code contradicts the schema.")
@click.option("--arch", type=click.Choice(["arm64e", "arm64"]), help="The slice of a universal file.")
@with_output
def command(
    output: Output,
    library: str,
    match: str | None,
    target: str | None,
    schema: str | None,
    check: bool,
    arch: str | None,
) -> int:
    """Read FlatBuffers tables out of an ARM64 library's code.

    Follows each table's generated `Verify` method, lists the slots that it checks, and compares them
    with the E5 schema. LIBRARY is a Mach-O file that has its symbols. A PATTERN is a part of a name,
    a glob or a regular expression.
    """
    from e5tools.render.recovery import recovery_lines
    from e5tools.schema.recover import recover_schema

    recovery = recover_schema(library, match=match, architecture=arch, schema=schema, output=target)
    output.result(lambda: recovery, lambda: recovery_lines(recovery))
    if incomplete := [name for name, table in recovery.by_name().items() if not table.complete]:
        output.warn(f"not every check could be followed in {', '.join(incomplete)}")
    if target is not None:
        output.note(f"wrote {target}")
    if check and recovery.comparison is None:
        output.error(f"{library}: nothing could be checked, since none of its tables is in the schema")
        return FAILED
    return FINDING if check and recovery.comparison and recovery.comparison.counts["contradicted"] else DONE
