"""`e5dump schema recover`."""

from __future__ import annotations

import click

from e5tools.commands.console import PATH, Output, examples, with_output
from e5tools.commands.recover import recover_schema
from e5tools.commands.recover.text import recovery_lines
from e5tools.core.errors import E5Error
from e5tools.core.text import count


def _verifiers(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, int]:
    verifiers: dict[str, int] = {}
    for text in given:
        name, _, number = text.partition("=")
        try:
            address = int(number, 0)
        except ValueError:
            raise click.BadParameter(f"expected NAME=ADDRESS, such as Program=0x12578, found {text!r}") from None
        if verifiers.setdefault(name, address) != address:
            raise click.BadParameter(f"expected one address for {name}, found two")
    return verifiers


@click.command(
    "recover",
    epilog=examples(
        "e5dump schema recover Espresso",
        "e5dump schema recover Espresso -o espresso.fbs",
        "e5dump schema recover libstripped.dylib --verifier Program=0x12578",
        "e5dump schema recover libmine.dylib --schema mine.fbs --check",
    ),
)
@click.argument("library", type=PATH)
@click.option("--match", metavar="PATTERN", help="Only the tables whose names contain or match this.")
@click.option(
    "--verifier",
    "verifiers",
    metavar="NAME=ADDRESS",
    multiple=True,
    callback=_verifiers,
    help="The table that the function at this address verifies, in a stripped library. May be repeated.",
)
@click.option("--root", metavar="NAME", help="The root table, in place of the one that the code shows.")
@click.option("-o", "--output", "target", type=PATH, help="Write the tables as an .fbs.")
@click.option("--schema", type=PATH, help="Compare with this .fbs, not the E5 schema.")
@click.option("--check", is_flag=True, help="Exit with 1 if the code contradicts the schema, or 2 if in doubt.")
@click.option("--arch", type=click.Choice(["arm64e", "arm64"]), help="The slice of a universal file.")
@with_output
def command(
    output: Output,
    library: str,
    match: str | None,
    verifiers: dict[str, int],
    root: str | None,
    target: str | None,
    schema: str | None,
    check: bool,
    arch: str | None,
) -> str | None:
    """Read FlatBuffers tables out of an ARM64 library's code.

    Follows each table's generated `Verify` method, lists the slots that it checks, and compares them
    with the E5 schema. LIBRARY is a Mach-O file, or a framework, folder or archive that holds one. If it is
    stripped, likely addresses for --verifier are proposed.
    A PATTERN is a part of a name, a glob or a regular expression.
    """
    recovery = recover_schema(
        library,
        match=match,
        architecture=arch,
        schema=schema,
        output=target,
        verifiers=verifiers,
        root=root,
        redact=output.redact,
    )
    output.result(lambda: recovery, lambda: recovery_lines(recovery))
    if incomplete := [name for name, table in recovery.by_name().items() if not table.complete]:
        output.warn(f"not every check could be followed in {', '.join(incomplete)}")
    if target is not None:
        if recovery.root is None:
            output.warn(f"{target} has no root_type, which flatc needs to read a file; choose one with --root")
        output.note(f"wrote {target}")
    comparison = recovery.comparison
    if not check:
        if comparison and (contradicted := comparison.counts["contradicted"]):
            output.warn(f"the code contradicts the schema in {count(contradicted, 'place')}; --check would exit with 1")
        return None
    if comparison is None:
        raise E5Error("nothing could be checked, since none of its tables is in the schema", path=library)
    for message in comparison.not_judged:
        output.warn(f"not judged: {message}")
    return comparison.verdict
