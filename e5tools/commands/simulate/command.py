"""The `simulate` command."""

from __future__ import annotations

from typing import Any

import click

from e5tools.commands.console import PATH, Output, examples, named_shapes, pairs, schema_option, with_output


@click.command(
    "simulate",
    short_help="Run a model in numpy, and find where it overflows or loses precision.",
    epilog=examples(
        "e5dump simulate Model.mlpackage",
        "e5dump simulate Model.mlmodelc --input x=x.npy --against fp32 -o outputs.npz",
        "e5dump simulate Small.mlpackage --inputs inputs.npz --against Original.mlpackage",
    ),
)
@click.argument("path", type=PATH)
@click.option("--function", metavar="NAME", help="The function to run, if not the default one.")
@click.option("--input", "named", multiple=True, metavar="NAME=F.npy", help="An input or a state. Repeatable.")
@click.option("--inputs", type=PATH, metavar="F.npz", help="Several inputs and states, by name.")
@click.option(
    "--shape", "shapes", multiple=True, metavar="NAME=1,3,320,320", callback=named_shapes,
    help="The shape of a seeded input. Repeatable.",
)  # fmt: skip
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For inputs that are not given.")
@click.option(
    "--precision",
    type=click.Choice(("declared", "fp32", "ane"), case_sensitive=False),
    help="Round each result to its declared type (the default), never round to fp16, or compute as the Neural Engine "
    "does (the default for an HWX).",
)
@click.option(
    "--against", metavar="OTHER", type=PATH, help="Compare with a model, an .npz of expected values, or fp32."
)
@click.option("--min-snr", type=float, metavar="DB", help="With --against, fail if an output has less signal to noise.")
@click.option("--effects", type=click.IntRange(0), metavar="N", help="Measure the effect of N layers on the outputs.")
@click.option("--keep", multiple=True, metavar="GLOB", help="Also save the values whose names match. Repeatable.")
@click.option("-o", "--output", "target", type=PATH, metavar="F.npz", help="Save the outputs, states and kept values.")
@schema_option
@with_output
def command(
    output: Output, path: str, named: tuple[str, ...], inputs: str | None, target: str | None, **options: Any
) -> str:
    """Run a package, a compiled model, MIL text or an HWX in numpy, on any system.

    An input that is not given gets seeded values that suit it. The exit code is 1 if an operation overflows or makes
    a NaN, or if an output is not finite. It is 2 if an operation cannot be evaluated.

    No result has been compared with Core ML on a device.
    """
    from e5tools.commands.simulate import simulate
    from e5tools.commands.simulate.text import simulation_lines
    from e5tools.core.array_files import check_array_file, read_arrays

    given = {**(read_arrays(inputs) if inputs is not None else {}), **pairs("--input", "NAME=F.npy", named)}
    if target is not None:
        check_array_file(target, [inputs])
    with output.progress("simulating") as progress:
        result = simulate(path, given, output=target, progress=progress, **options)
    output.result(lambda: result, lambda: simulation_lines(result))
    if target is not None:
        output.note(f"wrote {target}")
    elif options["keep"]:
        output.warn("--keep saves nothing without -o")
    return result.verdict
