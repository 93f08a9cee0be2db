"""The defaults and the limits of the options that `sweep`, `compile`, `run`, `trace` and `doctor` share."""

from __future__ import annotations

from dataclasses import dataclass

from e5tools.core.errors import E5Error

OPERATION_NAMES = (
    "matmul", "linear", "conv1x1", "add", "sub", "mul", "relu", "sigmoid", "tanh", "softmax", "conv", "gemm",
)  # fmt: skip
BACKENDS = ("e5rt", "inmemory", "hwx", "synthetic")
COMPILE_BACKENDS = ("e5rt", "coreml", "hwx")
RUN_BACKENDS = ("e5rt", "inmemory")
RUNS = 20
PREDICTIONS = 3
BUDGET = 32
PAUSE = 15.0
"""A failed compile restarts a service that the whole system shares, which is reported to take this long."""
TIMEOUT = 600.0
DOCTOR_TIMEOUT = 15.0
MAX_SECONDS = 1_000_000
MAX_REPEATS = 100_000


@dataclass(frozen=True)
class Step:
    """One event of a sweep or a compile, as it is passed to `progress`."""

    kind: str
    """`warning`, `start` for each batch of cases, `pause` before a wait, or `ok` or `failed` for a finished case."""
    done: int
    total: int
    message: str


def check_seconds(pause: float, timeout: float) -> None:
    if not 0 <= pause <= MAX_SECONDS:
        raise E5Error(f"expected a pause from 0 to {MAX_SECONDS:,} seconds, found {pause}")
    if not 0 < timeout <= MAX_SECONDS:
        raise E5Error(f"expected a timeout over 0 and up to {MAX_SECONDS:,} seconds, found {timeout}")


def check_count(what: str, number: int, least: int = 1) -> None:
    if type(number) is not int or not least <= number <= MAX_REPEATS:
        raise E5Error(f"expected {what} from {least} to {MAX_REPEATS:,}, found {str(number)[:40]}")
