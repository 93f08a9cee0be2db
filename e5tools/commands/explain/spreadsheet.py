"""A corpus as CSV: one row a case, with its parameters and each field that varies."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from pathlib import Path

from e5tools.commands.explain import Explanation
from e5tools.core import text
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath, is_file, is_folder, same_file
from e5tools.core.outputs import write_whole
from e5tools.models.store import Store

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sept?|oct(ober)?|(septem|novem|decem)ber"
    r"|nov|dec)"
)
_NOT_TEXT = re.compile(
    r"\s*([-=+@'#\uff0d\uff1d\uff0b\uff20].*|[$(]?[\d.][-+\d.,/:%e ]*(\)|[ap]m)?|true|false"
    rf"|{_MONTH}[-/ ]?\d[-/, \d]*|\d+[-/ ]?{_MONTH}[-/, \d]*)",
    re.IGNORECASE | re.DOTALL,
)
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")


def write_csv(explanation: Explanation, output: StrPath, *, redact: bool = False) -> None:
    """Text that a spreadsheet would take for something else gets an apostrophe in front. A cell is empty where
    the case lacks the field."""
    if _is_input(explanation, output):
        raise E5Error("the table would replace a program or a file of the corpus", path=os.fspath(output))

    def cell(value: object) -> object:
        if value is None or isinstance(value, int | float):
            return value
        word = value if isinstance(value, str) else json.dumps(value)
        word = text.printable(text.redact(word) if redact else word)
        return f"'{word}" if _NOT_TEXT.fullmatch(word) and not _WHOLE_NUMBER.fullmatch(word) else word

    names = list(dict.fromkeys(name for case in explanation.cases for name in case.params))
    taken = {"case", *names}
    head = [f"{name} (parameter)" if name == "case" else name for name in names]
    head += [f"{field} (field)" if field in taken else field for field in explanation.table]
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(cell, ("case", *head)))
    for index, case in enumerate(explanation.cases):
        fields = (values[index] for values in explanation.table.values())
        writer.writerow(map(cell, (case.name, *map(case.params.get, names), *fields)))
    write_whole(output, stream.getvalue())


def _is_input(explanation: Explanation, output: StrPath) -> bool:
    if not is_file(output):
        return False
    corpus = Path(os.path.realpath(explanation.path))
    is_inside = Path(os.path.realpath(output)).is_relative_to(corpus if is_folder(corpus) else corpus.parent)
    with Store(None) as store:
        is_program = store.file(output).is_program
    return same_file(output, corpus) or is_program or (is_inside and Path(output).suffix.lower() != ".csv")
