"""The three answers that a command can give, and the one rule that chooses among them."""

from __future__ import annotations

PASSED, FAILED, NOT_JUDGED = "passed", "failed", "not judged"
EXIT_CODES = {PASSED: 0, FAILED: 1, NOT_JUDGED: 2}


def judge(*, failed: object = False, undecided: object = False, unreadable: object = False) -> str:
    """The verdict on what a command found. Each argument counts if it is true, so a list of findings will do.

    `failed`: a fault is certain. `undecided`: some part was read, or is absent, and no answer can be given for it.
    `unreadable`: some input is damaged or cannot be opened. A certain fault outranks a doubt, but not bad input.
    """
    if unreadable:
        return NOT_JUDGED
    if failed:
        return FAILED
    return NOT_JUDGED if undecided else PASSED
