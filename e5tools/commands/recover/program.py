"""A library's code, prepared for running as it is reached: nothing else is disassembled."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from e5tools.commands.recover.decode import decode
from e5tools.commands.recover.machine import Lost
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.names import Does, Role, demangle, never_returns, role
from e5tools.commands.recover.semantics import Step, compile_step


class Callee(NamedTuple):
    address: int | None
    """None where the code is not in this library."""
    name: str
    roles: tuple[Role, ...]
    """More than one where the linker folded identical functions."""
    returns: bool


class Entry(NamedTuple):
    """A function that verifies a table."""

    does: Does
    address: int
    symbol: str = ""


class Program:
    def __init__(self, image: Image) -> None:
        self.image = image
        self._steps: dict[int, Step] = {}
        self._callees: dict[int, Callee] = {}
        self._given: dict[int, list[Role]] = {}

    def give_roles(self, roles: Iterable[tuple[int, Role]]) -> None:
        """Treat the functions at these addresses as if a symbol said what they verify."""
        for address, given in roles:
            self._given.setdefault(address, []).append(given)
        self._callees.clear()

    def step(self, address: int) -> Step:
        if (found := self._steps.get(address)) is None:
            word = self.image.code(address, 4)
            if len(word) < 4 or address % 4:
                raise Lost(f"no code at {address:#x}")
            found = self._steps[address] = compile_step(next(decode(word, address)), word)
        return found

    def callee(self, target: int) -> Callee:
        """What a branch to `target` reaches. It has no name if that is not the start of a function."""
        if (found := self._callees.get(target)) is None:
            symbols = self.image.names_at(target)
            address = self.image.behind_stub(target)
            roles = {known for symbol in symbols if (known := role(symbol))}
            found = self._callees[target] = Callee(
                address if address is not None and self.image.code(address, 4) else None,
                demangle(symbols[0]) if symbols else "",
                tuple(sorted(roles.union(self._given.get(address or target, ())))),
                not any(map(never_returns, symbols)),
            )
        return found
