"""Demangles C++ symbols, says what they show about FlatBuffers, and selects them by pattern."""

from __future__ import annotations

import re
from collections.abc import Collection
from enum import IntEnum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from pycxxfilt import itanium_demangle

# The demangler recurses on nesting, and each back-reference can double its output.
_LONGEST, _MAX_REFERENCES = 2048, 36
_REFERENCE = re.compile(r"[ST][0-9A-Z]{0,2}_")


class Verifies(IntEnum):
    """What a function verifies. Those before `NESTED_BUFFER` show a table's slots, and earlier ones are preferred."""

    TABLE = auto()
    TABLE_POINTER = auto()
    TABLE_VECTOR = auto()
    BUFFER = auto()
    # These three are recognised by a naming convention or a signature, which other functions may share.
    ROOT = auto()
    TABLE_THEN_VERIFIER = auto()
    VERIFIER_THEN_TABLE = auto()

    NESTED_BUFFER = auto()
    FLEXBUFFER = auto()
    UNION = auto()
    FIELD = auto()
    STRUCT = auto()
    VECTOR = auto()


class Role(NamedTuple):
    kind: Verifies
    type: str
    """The C++ type that the function is about."""


# Vendors rename the library's namespace, so it is not spelled out.
_VERIFIER = r"(?:\w+::)*Verifier(?:Template<\w+>)?"
_SCOPE = r"(?:(?:\w+|\(anonymous namespace\))::)*"
_FLAG = r"(?:<(?:true|false)>)?"
_FIRST = r"<(?P<type>(?:[^<>,]|<[^<>]*>)+)(?:,[^()]*)?>"
_PATTERNS = tuple(
    (kind, re.compile(f"(?:bool )?{pattern}"))
    for kind, pattern in (
        (Verifies.FLEXBUFFER, r"(?:\w+::)*flexbuffers\d*::(?P<type>Verif\w+).*"),
        (Verifies.TABLE, rf"(?P<type>{_SCOPE}\w+)::Verify{_FLAG}\({_VERIFIER}&\) const"),
        (Verifies.TABLE_POINTER, rf"{_VERIFIER}::VerifyTable{_FIRST}\(.*"),
        (Verifies.TABLE_VECTOR, rf"{_VERIFIER}::VerifyVectorOfTables{_FIRST}\(.*"),
        (Verifies.BUFFER, rf"{_VERIFIER}::VerifyBuffer(?:FromStart)?{_FIRST}\(.*"),
        (Verifies.ROOT, rf"(?P<scope>{_SCOPE})Verify(?!SizePrefixed)(?P<type>\w+)Buffer{_FLAG}\({_VERIFIER}&\)"),
        (Verifies.NESTED_BUFFER, rf"{_VERIFIER}::VerifyNestedFlatBuffer{_FIRST}\(.*"),
        (Verifies.UNION, rf"(?P<scope>{_SCOPE})Verify(?P<type>\w+){_FLAG}\({_VERIFIER}&, void const\*, .*"),
        (Verifies.UNION, rf"(?P<scope>{_SCOPE})Verify(?P<type>\w+)Vector{_FLAG}\({_VERIFIER}&, .*Offset<void>.*"),
        (Verifies.FIELD, rf"(?:\w+::)*Table::VerifyField(?:Required)?{_FIRST}\(.*"),
        (Verifies.STRUCT, rf"{_VERIFIER}::VerifyField{_FIRST}\(.*"),
        (Verifies.VECTOR, rf"{_VERIFIER}::VerifyVector{_FIRST}\(.*"),
        (Verifies.TABLE_THEN_VERIFIER, rf"[^(]+\((?P<type>{_SCOPE}\w+) const[*&], {_VERIFIER}&\)"),
        (Verifies.VERIFIER_THEN_TABLE, rf"[^(]+\({_VERIFIER}&, (?P<type>{_SCOPE}\w+) const[*&]\)"),
    )
)
# This matches an ABI tag, or the suffix that link-time optimisation adds. The suffix `.cold` is not removed.
_DECORATION = re.compile(r"\[abi:\w+\]| \((?:\.llvm)?\.\d+\)$")
_NO_RETURN = re.compile(
    r"^_+(?:stack_chk_fail|assert_rtn|abort|cxa_(?:re)?throw|clang_call_terminate|Unwind_Resume)$"
    r"|^_+ubsan_handle_|libcpp_verbose_abort|^__ZSt9terminatev$"
)
_SCALARS = {
    "signed char": "byte", "char": "byte", "unsigned char": "ubyte", "short": "short",
    "unsigned short": "ushort", "int": "int", "unsigned int": "uint", "long": "long", "long long": "long",
    "unsigned long": "ulong", "unsigned long long": "ulong", "float": "float", "double": "double",
    "bool": "bool",
}  # fmt: skip


def demangle(symbol: str) -> str:
    """A symbol as the source spells it. One that cannot be demangled only loses the linker's underscore."""
    name = symbol.removeprefix("_")
    if not (name.startswith("_Z") and name.isascii()) or len(name) > _LONGEST:
        return name
    if name.count("_") > _MAX_REFERENCES and len(_REFERENCE.findall(name)) > _MAX_REFERENCES:
        return name
    try:
        return itanium_demangle(name) or name
    except ValueError:
        return name


def role(symbol: str) -> Role | None:
    """The part that a function plays in verifying a FlatBuffer, as far as its name tells."""
    if "Verif" not in symbol:
        return None
    name = _DECORATION.sub("", demangle(symbol))
    if "(.cold" in name or len(name) > 2 * _LONGEST:
        return None
    for kind, pattern in _PATTERNS:
        if match := pattern.fullmatch(name):
            about = match.groupdict().get("scope", "") + match["type"]
            return Role(kind, about) if about != "void" else None
    return None


def never_returns(symbol: str) -> bool:
    return _NO_RETURN.search(symbol) is not None


def schema_type(cpp_type: str) -> str:
    """A scalar's name in a schema, or a struct's or an enum's own name."""
    name = cpp_type.removesuffix(" const*")
    return _SCALARS.get(name, name)


def pointee(cpp_type: str | None) -> str | None:
    """The type `T` in `Offset<T>`, or None for any other type."""
    match = re.fullmatch(r"(?:\w+::)*Offset(?:64)?<(.+)>", cpp_type or "")
    return match[1] if match else None


def matching(pattern: str, names: Collection[str]) -> set[str]:
    """The names that contain `pattern` or match it as a glob. If none do, it is tried as a regular expression."""
    found = {name for name in names if pattern in name}
    if any(mark in pattern for mark in "*?["):
        found |= {name for name in names if fnmatchcase(name, pattern)}
    if found:
        return found
    try:
        return set(filter(re.compile(pattern).search, names))
    except (re.error, OverflowError):
        return found
