"""`e5dump disasm`."""

from __future__ import annotations

import click

from e5tools.cli.options import PATH, schema_option
from e5tools.cli.output import Output, examples, with_output


@click.command(
    "disasm",
    epilog=examples(
        "e5dump disasm model.hwx",
        "e5dump disasm Espresso --symbol E5RT_FB::Symbol::Verify",
        "e5dump disasm Espresso --symbol '*E5RT_FB::*Desc::Verify*'",
    ),
)
@click.argument("file", type=PATH)
@click.option("--task", "tasks", type=int, multiple=True, metavar="N", help="Of an HWX, list only this task.")
@click.option("--symbol", metavar="PATTERN", help="The functions of a library to list.")
@click.option("--arch", type=click.Choice(["arm64e", "arm64"]), help="The slice of a universal library.")
@schema_option
@with_output
def command(
    output: Output, file: str, tasks: tuple[int, ...], symbol: str | None, arch: str | None, schema: str | None
) -> None:
    """List an HWX's tasks, or a library's functions.

    Each task says what it computes, above its registers and their bit fields.

    An ARM64 library needs --symbol. Calls show their demangled targets, and a FlatBuffers verifier shows the
    slots that it checks. A PATTERN is a part of a name, a glob or a regular expression, demangled or not.
    """
    if symbol is None:
        _tasks(output, file, tasks, arch, schema)
        return
    if tasks or schema:
        raise click.UsageError("--task and --schema are for an HWX, and --symbol is for a library.")
    from e5tools.render.recovery import disassembly_lines
    from e5tools.schema.recover import disassemble

    disassembly = disassemble(file, symbol, architecture=arch)
    output.result(lambda: disassembly, lambda: disassembly_lines(disassembly))


def _tasks(output: Output, file: str, tasks: tuple[int, ...], arch: str | None, schema: str | None) -> None:
    from e5tools.analysis.tasks import NotAnHwx, disassemble_tasks
    from e5tools.render.tasks import task_lines

    if arch:
        raise click.UsageError("Missing option '--symbol', which --arch goes with.")
    try:
        listing = disassemble_tasks(file, tasks=tasks, schema=schema)
    except NotAnHwx as error:
        error.message += "; for a library, name its functions with --symbol"
        raise
    output.result(lambda: listing, lambda: task_lines(listing))
