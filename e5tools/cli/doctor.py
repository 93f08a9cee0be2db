"""`e5dump doctor`."""

from __future__ import annotations

import itertools

import click

from e5tools.cli.options import PATH
from e5tools.cli.output import DONE, FINDING, Output, examples, with_output
from e5tools.sweep.options import DOCTOR_TIMEOUT, PAUSE


@click.command("doctor", epilog=examples("e5dump doctor", "e5dump doctor --pack report.zip"))
@click.option("--pack", type=PATH, metavar="FILE.zip", help="Save the bundles and the results.")
@click.option("--containers", is_flag=True, help="Also look in other apps' containers. macOS may ask you.")
@click.option("--pause", default=PAUSE, metavar="S", show_default=True, help="Seconds to wait after a failure.")
@click.option("--timeout", default=DOCTOR_TIMEOUT, metavar="S", show_default=True, help="Seconds for each compile.")
@with_output
def command(output: Output, pack: str | None, containers: bool, pause: float, timeout: float) -> int:
    """Check this machine, and check e5tools against its compiler.

    On a Mac it profiles the Neural Engine, looks for the private symbols, classes and caches, tries each way
    to compile, run and trace, and compares our reading of the results with their MIL and with Apple's runtime.
    Elsewhere it says what it skipped. None of this has run on a Mac yet.

    A pack holds no user name, and nothing is sent anywhere. The exit code is 1 if a check failed.
    """
    from e5tools.render.diagnosis import diagnosis_lines
    from e5tools.sweep.doctor import run_doctor

    done = itertools.count(1)
    with output.progress("checking") as advance:
        result = run_doctor(
            pack=pack,
            containers=containers,
            pause=pause,
            timeout=timeout,
            progress=lambda check: advance(next(done), None),
        )
    output.result(lambda: result, lambda: diagnosis_lines(result))
    if pack is not None:
        output.note(f"wrote {pack}")
    return FINDING if result.failed else DONE
