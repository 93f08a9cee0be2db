"""Writes a corpus as CSV, with a row for each case."""

from __future__ import annotations

import csv
import io
import json
import re

from e5tools.commands.explain import Explanation
from e5tools.core import text
from e5tools.core.files import Buffer, StrPath
from e5tools.core.outputs import OutputKind, write_output

# `_NOT_TEXT` matches what a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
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
_FIELD, _NUMBER = re.compile(r".*\S\.[a-z_]\S*"), re.compile(r"-?[0-9]*")


def write_csv(explanation: Explanation, output: StrPath, *, redact: bool = False) -> None:
    """Write a row for each case, with its parameters and the fields that vary. A cell is empty if the case lacks it.

    Text that a spreadsheet would run or convert gets an apostrophe in front. `redact` takes user names out of paths.
    """

    def cell(value: object) -> str:
        if value is None or isinstance(value, int | float):
            return "" if value is None else str(value)
        word = value if isinstance(value, str) else json.dumps(value)
        word = text.printable(text.redact(word) if redact else word)
        return f"'{word}" if _NOT_TEXT.fullmatch(word) and not _WHOLE_NUMBER.fullmatch(word) else word

    names = list(dict.fromkeys(name for case in explanation.cases for name in case.params))
    taken = {"case", *names}
    head = [f"{name} (parameter)" if name == "case" else name for name in names]
    head += [f"{field} (field)" if field in taken else field for field in explanation.table]
    rows = [[cell(title) for title in ("case", *head)]]
    for index, case in enumerate(explanation.cases):
        fields = (values[index] for values in explanation.table.values())
        rows.append([cell(value) for value in (case.name, *map(case.params.get, names), *fields)])
    kind = OutputKind("a table from `explain --csv`", lambda data: _is_earlier_table(data, rows[0]))
    write_output(output, _csv_text(rows), kind, [explanation.path])


def _csv_text(rows: list[list[str]]) -> str:
    stream = io.StringIO()
    csv.writer(stream).writerows(rows)
    return stream.getvalue()


def _is_earlier_table(data: Buffer, new_head: list[str]) -> bool:
    """Whether we wrote this file. CSV has no place for a mark, so its form must show that.

    It must be spelt exactly as we would write it. Either the new table has all its columns, or its last column is a
    numeric field of a program. So a table to which the user has appended a column is not replaced.
    """
    if data[:5] not in (b"case,", b"case\r"):
        return False
    content = data[:].decode("utf-8", "replace")
    try:
        rows = list(csv.reader(io.StringIO(content, newline="")))
    except csv.Error:
        return False
    if _csv_text(rows) != content or len(set(map(len, rows))) > 1:
        return False
    is_field = _FIELD.fullmatch(rows[0][-1]) and all(_NUMBER.fullmatch(row[-1]) for row in rows[1:])
    return set(rows[0]) <= set(new_head) or bool(is_field)
