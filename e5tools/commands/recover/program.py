"""A library's code, ready to run. An instruction is disassembled only when it is reached."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from e5tools.commands.recover.instructions import Step, compile_step, decode
from e5tools.commands.recover.machine import Untraceable
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.symbols import Role, Verifies, demangle, never_returns, role
from e5tools.core.frozen import EMPTY

# This matches `b` and `bl`. The top bit is set in `bl`.
_BRANCH, _BRANCH_MASK, _LINKS = 0x14000000, 0x7C000000, 0x80000000


class Callee(NamedTuple):
    address: int | None
    """The callee's address, or None if its code is not in this library."""
    name: str
    roles: tuple[Role, ...]
    """What its symbols say that it verifies. There are several roles if the linker folded identical functions."""
    returns: bool


class Verifier(NamedTuple):
    """A function that verifies a table."""

    kind: Verifies
    address: int
    symbol: str = ""


class Program:
    def __init__(self, image: Image, given: Mapping[str, Verifier] = EMPTY) -> None:
        """The functions in `given` are treated as if a symbol said that they verify the tables of those names."""
        self.image = image
        self._steps: dict[int, Step] = {}
        self._callees: dict[int, Callee] = {}
        self._given: dict[int, list[Role]] = {}
        for name, entry in given.items():
            self._given.setdefault(entry.address, []).append(Role(entry.kind, name))

    @cached_property
    def call_graph(self) -> CallGraph:
        return CallGraph(self.image)

    def step(self, address: int) -> Step:
        if (found := self._steps.get(address)) is None:
            word = self.image.code(address, 4)
            if len(word) < 4 or address % 4:
                raise Untraceable(f"no code at {address:#x}")
            found = self._steps[address] = compile_step(next(decode(word, address)), word)
        return found

    def callee(self, target: int) -> Callee:
        """Describe what a branch to `target` reaches. The name is empty unless a symbol starts there."""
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


class CallGraph:
    """Finds the callers of a function by matching instruction words in bulk, without disassembling anything."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._sections = [(address, np.frombuffer(code, "<u4", len(code) // 4)) for address, code in image.sections()]
        self._sites, words = self._matching(_BRANCH, _BRANCH_MASK)
        # The low 26 bits of a branch are its signed distance, in words.
        self._targets = self._sites + ((words << 6).view("<i4") >> 4).astype(np.uint64)
        starts = image.listed_starts or self._targets[words >= _LINKS].tolist()
        self._starts: list[int] = sorted({*image.functions, *starts, *(address for address, _ in self._sections)})

    def functions_with(self, word: int, mask: int) -> set[int]:
        """The functions that contain an instruction whose bits under `mask` equal `word`."""
        return set(map(self.function_of, self._matching(word, mask)[0].tolist()))

    def calls_to(self, function: int) -> list[int]:
        """The addresses of the calls and jumps to a function from outside it, whether direct or through a stub."""
        targets = function, *self._image.stubs_to(function)
        sites = (site for target in targets for site in self._sites[self._targets == target].tolist())
        return [site for site in sites if self.function_of(site) != function]

    def function_of(self, address: int) -> int:
        return self._starts[bisect_right(self._starts, address) - 1]

    def _matching(self, word: int, mask: int) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
        """The addresses of the instructions that match, and those instructions."""
        found = [(start, words, np.flatnonzero(words & mask == word)) for start, words in self._sections]
        addresses = [np.uint64(start) + 4 * indexes.astype(np.uint64) for start, _, indexes in found]
        return np.concatenate(addresses), np.concatenate([words[indexes] for _, words, indexes in found])
