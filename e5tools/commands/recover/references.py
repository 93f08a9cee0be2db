"""Who calls whom, found by matching instruction words in bulk: nothing is disassembled."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from e5tools.commands.recover.macho import Image

_BRANCH, _BRANCH_MASK, _LINKS = 0x14000000, 0x7C000000, 0x80000000  # `b`, and with the top bit `bl`


class References:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._sections = [(address, np.frombuffer(code, "<u4", len(code) // 4)) for address, code in image.sections()]

    def functions_with(self, word: int, mask: int) -> set[int]:
        """The functions that hold an instruction which, under `mask`, is `word`."""
        sites = (
            address + 4 * int(at) for address, words in self._sections for at in np.flatnonzero(words & mask == word)
        )
        return set(map(self.function_of, sites))

    def calls_to(self, function: int) -> list[int]:
        """The calls and jumps to a function from outside it, direct or through a stub."""
        sites = (
            address + 4 * int(at)
            for address, indexes, targets, _ in self._branches
            for target in (function, *self._image.stubs_to(function))
            for at in indexes[targets == _wrapped(target - address)]
        )
        return [site for site in sites if self.function_of(site) != function]

    def function_of(self, address: int) -> int:
        return self._starts[bisect_right(self._starts, address) - 1]

    @cached_property
    def _branches(self) -> list[tuple[int, NDArray[np.intp], NDArray[np.int64], NDArray[np.bool_]]]:
        """For each section: its address, and each branch's index, its target as an offset, and if it is a call."""
        found = []
        for address, words in self._sections:
            indexes = np.flatnonzero(words & _BRANCH_MASK == _BRANCH)
            distances = (words[indexes] << 6).view("<i4") >> 6
            found.append((address, indexes, 4 * (indexes.astype(np.int64) + distances), words[indexes] >= _LINKS))
        return found

    @cached_property
    def _starts(self) -> list[int]:
        starts = {*self._image.functions, *self._image.listed_starts, *(address for address, _ in self._sections)}
        if not self._image.listed_starts:
            for address, _, targets, is_call in self._branches:
                starts.update(address + int(target) for target in np.unique(targets[is_call]))
        return sorted(starts)


def _wrapped(offset: int) -> int:
    """An offset that fits 64 signed bits, as a damaged file's may not."""
    return max(-(1 << 62), min(offset, 1 << 62))
