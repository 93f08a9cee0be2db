"""Text that stays text in a Markdown page."""

from __future__ import annotations

import re

from e5tools.core.text import printable

_CODE = re.compile(r"(`[^`|\n]*`)")


def cell(text: object) -> str:
    """One line in which only code spans are markup."""
    parts = _CODE.split(printable(" ".join(str(text).split())))
    return "".join(part if index % 2 else _escape(part) for index, part in enumerate(parts))


def _escape(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*|]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#>~]|(?<=\])[(:]", r"\\\g<0>", text)
