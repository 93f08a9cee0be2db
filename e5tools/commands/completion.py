"""`e5dump completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from e5tools.commands.console import examples


@click.command(
    "completion",
    short_help="Print the script for shell completion.",
    epilog=examples('eval "$(e5dump completion zsh)"', "e5dump completion fish | source"),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags and paths in a shell."""
    if script := get_completion_class(shell):
        click.echo(script(context.find_root().command, {}, "e5dump", "_E5DUMP_COMPLETE").source())
