"""`e5dump disasm`."""

from __future__ import annotations

import click

from e5tools.cli.options import PATH
from e5tools.cli.output import Output, examples, with_output


@click.command(
    "disasm",
    epilog=examples(
        "e5dump disasm Espresso --symbol E5RT_FB::Symbol::Verify",
        "e5dump disasm Espresso --symbol '*E5RT_FB::*Desc::Verify*'",
    ),
)
@click.argument("library", type=PATH)
@click.option("--symbol", required=True, metavar="PATTERN", help="The functions to list.")
@click.option("--arch", type=click.Choice(["arm64e", "arm64"]), help="The slice of a universal file.")
@with_output
def command(output: Output, library: str, symbol: str, arch: str | None) -> None:
    """List functions of an ARM64 library.

    Calls show their demangled targets, and a FlatBuffers verifier shows the slots that it checks.
    A PATTERN is a part of a name, a glob or a regular expression, demangled or not.
    """
    from e5tools.render.recovery import disassembly_lines
    from e5tools.schema.recover import disassemble

    disassembly = disassemble(library, symbol, architecture=arch)
    output.result(lambda: disassembly, lambda: disassembly_lines(disassembly))
