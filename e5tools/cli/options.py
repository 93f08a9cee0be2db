"""Arguments that several commands take."""

from __future__ import annotations

import click

# Whether a path exists is for the library to say, so that the message is ours and `--redact` covers it.
PATH = click.Path(readable=False)

schema_option = click.option(
    "--schema", type=PATH, metavar="FILE", help="Read an E5 by this .fbs, or an HWX by the registers in this .toml."
)
