"""Pairs the operations of two MIL functions by their place in the graph.

A converter numbers its values, so two exports of one model may share few names, or use one name for different values.
Pairs therefore spread outwards from the ports, the closest likeness first. Pairing by name is tried too, and is kept
unless the graph explains the two functions with fewer differences.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from e5tools.kinds.mil.facts import Focus
from e5tools.mil.dtypes import FLOATS
from e5tools.mil.listing import literal_text
from e5tools.mil.program import Argument, Blob, Function, Operation, Type, Value, without_suffixes

# How alike two operations are, from the most to the least. The pairs that are most alike are made first.
_RANKS = range(9)
_EQUAL, _ONE_OF_EQUALS, _SAME_SHAPE, _PAST_AN_INSERTION, _SAME_STEM = _RANKS[:5]
_SAME_KIND, _SAME_KIND_PAST_AN_INSERTION, _SAME_NAME, _SAME_PLACE = _RANKS[5:]
_LOOK_BACK = 8
"""The longest run of inserted operations that the pairing can look past."""
# The names that a converter makes up: a word with a number, and for a constant also the parameter that takes it.
_NUMBERED = re.compile(r"[A-Za-z_]*[0-9]+(?:_[a-z]+_0)?")
_Keys = Sequence[Hashable] | Mapping[int, Hashable]
"""A key for each operation, by its index. Operations with equal keys are alike."""


class Pairing(NamedTuple):
    old: Focus
    new: Focus
    renamed: list[tuple[str, str]]
    """The old and the new name of each value, or of each operation, that is paired under another name."""
    differences: int


def pair_functions(old: Function, new: Function) -> Pairing | None:
    """Pair the operations of two functions. The result is None if one defines a name twice, since it is no graph."""
    ours, theirs = _Side(old), _Side(new)
    if not (ours.is_graph and theirs.is_graph):
        return None
    shared = [
        (name, index, theirs.producers[name]) for name, index in ours.producers.items() if name in theirs.producers
    ]
    by_graph = _Matcher(ours, theirs).run(trust_names=False)
    # Pairing by name has at least one difference for each name that now has another kind of operation, or shape.
    clashes = sum(ours.shapes[first] != theirs.shapes[second] for _, first, second in shared)
    if clashes > by_graph.differences or all(by_graph.new.names.get(name) == name for name, _, _ in shared):
        return by_graph
    return min(_Matcher(ours, theirs).run(trust_names=True), by_graph, key=lambda pairing: pairing.differences)


def _operands(operation: Operation) -> tuple[dict[str, str], list[tuple[str, Value]]]:
    """The names and the literals that an operation takes or its blocks return, each under a key for its position."""
    names, literals = {}, []
    pending: list[tuple[str, Argument]] = [*operation.arguments.items()]
    for index, block in enumerate(operation.blocks):
        pending.append((f"block {index}", block.outputs))
    for key, item in pending:
        if isinstance(item, str):
            names[key] = item
        elif isinstance(item, Value):
            literals.append((key, item))
        else:
            pending += [(f"{key} {index}" if index else key, part) for index, part in enumerate(item)]
    if "val" in operation.attributes:
        literals.append(("val", operation.attributes["val"]))
    return names, literals


class _Side:
    """One function as a graph. An operation is known by its index in the text."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.operations = [*function.all_operations()]
        self.is_constant = [operation.kind.startswith("const") for operation in self.operations]
        outputs = [(item.name, index) for index, op in enumerate(self.operations) for item in op.outputs]
        self.producers = dict(outputs)
        inputs = [item.name for operation in self.operations for block in operation.blocks for item in block.inputs]
        inputs += [item.name for item in function.inputs]
        self.is_graph = len(self.producers.keys() | inputs) == len(outputs) + len(inputs)
        self.names = [operation.outputs[0].name if operation.outputs else "" for operation in self.operations]
        operands = [*map(_operands, self.operations)]
        self.sources = [names for names, _ in operands]
        self.users: dict[str, list[int]] = {}
        for index, sources in enumerate(self.sources):
            for name in () if self.is_constant[index] else sources.values():
                self.users.setdefault(name, []).append(index)
        self._texts: dict[int, tuple[str, Hashable]] = {}
        described = [self._describe(operation) for operation in self.operations]
        self.types = [types for types, _ in described]
        """The types of each operation's outputs, as text."""
        self.shapes = [shapes for _, shapes in described]
        """The kind of each operation, and the shapes of its outputs."""
        self.signatures: list[int] = []
        """A hash of each operation's kind, its types and its small constants. Names and weights take no part."""
        constants: dict[str, int] = {}
        for operation, name, types, (names, literals) in zip(
            self.operations, self.names, self.types, operands, strict=True
        ):
            parts: list[Hashable] = [operation.kind, types]
            for key, value in literals:
                parts.append((key, None if isinstance(value.literal, Blob) else value.literal))
            for key, source in names.items():
                if source in constants:
                    parts.append((key, constants[source]))
            self.signatures.append(hash(frozenset(parts)))
            if operation.kind == "const":
                constants[name] = self.signatures[-1]

    def _describe(self, operation: Operation) -> tuple[str, Hashable]:
        if len(operation.outputs) == 1:
            text, shape = self.text_and_shape(operation.outputs[0].type)
            return text, (operation.kind, shape)
        outputs = [self.text_and_shape(output.type) for output in operation.outputs]
        return ", ".join(text for text, _ in outputs), (operation.kind, *(shape for _, shape in outputs))

    def text_and_shape(self, of: Type) -> tuple[str, Hashable]:
        return self._texts.get(id(of)) or self._texts.setdefault(id(of), (str(of), of.shape))

    def unused(self) -> list[int]:
        used = {name for sources in self.sources for name in sources.values()}
        used |= {item.name for item in self.function.outputs}
        return [index for index in range(len(self.operations)) if self.names[index] not in used]

    def stem(self, index: int) -> str:
        """The name without the suffixes that casting and compression add."""
        return without_suffixes(self.names[index])

    def ancestors(self, index: int) -> Iterator[int]:
        """The operations that lead to this one, the nearest first, without constants."""
        queue = [index]
        for current in queue:
            for name in self.sources[current].values():
                if (
                    (maker := self.producers.get(name)) is not None
                    and not self.is_constant[maker]
                    and maker not in queue
                ):
                    queue.append(maker)
                    yield maker

    def holds_weights(self, index: int) -> bool:
        operation = self.operations[index]
        value = operation.attributes.get("val") or operation.arguments.get("val")
        return operation.kind != "const" or (isinstance(value, Value) and isinstance(value.literal, Blob))


class _Matcher:
    def __init__(self, old: _Side, new: _Side) -> None:
        self._old, self._new = old, new
        self._partners: dict[int, int] = {}
        self._taken: set[int] = set()
        self._candidates: list[deque[tuple[int, int]]] = [deque() for _ in _RANKS]
        self._paired_values: deque[tuple[str, str]] = deque()
        """Paired values whose users have not been looked at yet."""
        self._reshaped: set[tuple[Hashable, Hashable]] = set()
        """The changes of shape among the pairs so far. Where one recurs, there is no need to look for an insertion."""
        self._names: dict[str, str] = {}
        """The old name of each new value that is paired."""
        inputs, outputs = (
            {item.name for item in getattr(old.function, ports)} & {item.name for item in getattr(new.function, ports)}
            for ports in ("inputs", "outputs")
        )
        self._ports = inputs | outputs

    def run(self, trust_names: bool) -> Pairing:
        old, new = self._old, self._new
        shared = [(index, new.producers[name]) for name, index in old.producers.items() if name in new.producers]
        for pair in shared:
            if trust_names or old.names[pair[0]] in self._ports:
                self._pair(*pair)
        for port in old.function.inputs:
            if port.name in self._ports:
                self._pair_values(port.name, port.name)
        for first, second in zip(old.function.outputs, new.function.outputs, strict=False):
            self._propose_producers(first.name, second.name)
        self._pair_named_weights()
        self._spread(up_to=_PAST_AN_INSERTION)
        stems = [
            {index: (side.operations[index].kind, stem) for index in self._free(side)
             if not _NUMBERED.fullmatch(stem := side.stem(index))}
            for side in (old, new)
        ]  # fmt: skip
        self._propose_alike(_SAME_STEM, stems[0], stems[1], stems[0], stems[1])
        self._candidates[_SAME_NAME] += [pair for pair in self._open(shared) if not old.is_constant[pair[0]]]
        self._spread()
        # What is left leads to no port, or is a constant whose users changed.
        self._candidates[_SAME_NAME] += self._open(shared)
        self._spread()
        if len(self._partners) < min(len(old.operations), len(new.operations)):
            ours, theirs = (set(old.unused()) - self._partners.keys(), set(new.unused()) - self._taken)
            self._propose_alike(_SAME_PLACE, sorted(ours), sorted(theirs), old.signatures, new.signatures)
            self._spread()
        return self._result()

    def _pair_named_weights(self) -> None:
        """A weight with a name from the model's source code says which of many equal layers its users belong to."""
        sides = [
            {stem: index for index in self._free(side, constants=True) if side.holds_weights(index)
             if not _NUMBERED.fullmatch(stem := side.stem(index))}
            for side in (self._old, self._new)
        ]  # fmt: skip
        for stem, index in sides[0].items():
            if stem in sides[1]:
                self._pair(index, sides[1][stem])
                self._propose_users(self._old.names[index], self._new.names[sides[1][stem]], is_weight=True)

    def _open(self, pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [pair for pair in pairs if pair[0] not in self._partners and pair[1] not in self._taken]

    def _free(self, side: _Side, constants: bool = False) -> Iterator[int]:
        used = self._partners if side is self._old else self._taken
        return (index for index, flag in enumerate(side.is_constant) if flag == constants and index not in used)

    def _spread(self, up_to: int = _SAME_PLACE) -> None:
        certain, ranked = self._candidates[_EQUAL], self._candidates[: up_to + 1]
        while True:
            if not certain and self._paired_values:
                self._propose_users(*self._paired_values.popleft())
                continue
            for waiting in ranked:
                if waiting:
                    self._pair(*waiting.popleft())
                    break
            else:
                return

    def _pair(self, ours: int, theirs: int) -> None:
        if ours in self._partners or theirs in self._taken:
            return
        self._partners[ours] = theirs
        self._taken.add(theirs)
        first, second = self._old.operations[ours], self._new.operations[theirs]
        if (shapes := (self._old.shapes[ours], self._new.shapes[theirs]))[0] != shapes[1] and first.kind == second.kind:
            self._reshaped.add(shapes)
        variables = [*zip(first.outputs, second.outputs, strict=False)]
        for block, other in zip(first.blocks, second.blocks, strict=False) if first.blocks else ():
            variables += zip(block.inputs, other.inputs, strict=False)
        for before, after in variables:
            self._pair_values(before.name, after.name, spreads=not self._old.is_constant[ours])
        for key, name in self._old.sources[ours].items():
            if key in self._new.sources[theirs]:
                self._propose_producers(name, self._new.sources[theirs][key])

    def _pair_values(self, ours: str, theirs: str, spreads: bool = True) -> None:
        if ours == theirs or not (ours in self._ports or theirs in self._ports):  # Callers bind a port by its name.
            self._names[theirs] = ours
        if spreads:
            self._paired_values.append((ours, theirs))

    def _rank(self, ours: int, theirs: int) -> int:
        old, new = self._old, self._new
        if old.operations[ours].kind != new.operations[theirs].kind:
            return _SAME_PLACE
        if old.signatures[ours] == new.signatures[theirs]:
            return _EQUAL
        return _SAME_SHAPE if old.shapes[ours] == new.shapes[theirs] else _SAME_KIND

    def _propose_producers(self, before: str, after: str) -> None:
        old, new = self._old, self._new
        ours, theirs = old.producers.get(before), new.producers.get(after)
        if ours is None or theirs is None or ours in self._partners or theirs in self._taken:
            return
        if old.is_constant[ours] or new.is_constant[theirs]:
            if old.is_constant[ours] and new.is_constant[theirs]:
                self._candidates[_EQUAL].append((ours, theirs))
            return
        self._candidates[rank := self._rank(ours, theirs)].append((ours, theirs))
        if rank > _PAST_AN_INSERTION and (old.shapes[ours], new.shapes[theirs]) not in self._reshaped:
            skipping = [(ours, other) for other in islice(new.ancestors(theirs), _LOOK_BACK)]
            skipping += [(other, theirs) for other in islice(old.ancestors(ours), _LOOK_BACK)]
            for pair in skipping:
                if (likeness := self._rank(*pair)) <= _SAME_SHAPE:
                    self._candidates[_PAST_AN_INSERTION].append(pair)
                elif likeness == _SAME_KIND < rank:
                    self._candidates[_SAME_KIND_PAST_AN_INSERTION].append(pair)

    def _propose_users(self, before: str, after: str, is_weight: bool = False) -> None:
        ours = [index for index in self._old.users.get(before, ()) if index not in self._partners]
        theirs = [index for index in self._new.users.get(after, ()) if index not in self._taken]
        if len(ours) == len(theirs) == 1:
            if (rank := self._rank(ours[0], theirs[0])) < _SAME_PLACE and is_weight:
                self._pair(ours[0], theirs[0])
            self._candidates[rank].append((ours[0], theirs[0]))
        elif ours and theirs:
            self._propose_alike(_ONE_OF_EQUALS, ours, theirs, self._old.signatures, self._new.signatures)
            self._propose_alike(_SAME_SHAPE, ours, theirs, self._old.shapes, self._new.shapes)

    def _propose_alike(self, rank: int, ours: Iterable[int], theirs: Iterable[int], old: _Keys, new: _Keys) -> None:
        """Propose pairs of operations with equal keys, in the order of the text."""
        groups: dict[Hashable, deque[int]] = {}
        for index in theirs:
            groups.setdefault(new[index], deque()).append(index)
        for index in ours:
            if group := groups.get(old[index]):
                self._candidates[rank].append((index, group.popleft()))

    def _result(self) -> Pairing:
        old, new, names = self._old, self._new, self._names
        targets = set(names.values())
        names |= {name: f"{name}#2" for name in new.producers if name not in names and name in targets}
        focus = Focus({}, set(), set()), Focus(names, set(), set())
        outputs = {item.name for side in (old, new) for item in side.function.outputs}
        renamed = []
        differences = len(old.operations) + len(new.operations) - 2 * len(self._partners)
        for ours, theirs in sorted(self._partners.items()):
            first, second = old.operations[ours], new.operations[theirs]
            spellings = old.names[ours], new.names[theirs]
            if names.get(spellings[1], spellings[1]) != spellings[0]:  # One of the two is a port, so it keeps its name.
                differences += 2
                continue
            values = [(a.name, b.name) for a, b in zip(first.outputs, second.outputs, strict=False) if a.name != b.name]
            if values := [pair for pair in values if outputs.isdisjoint(pair) and names.get(pair[1]) == pair[0]]:
                renamed += values
            elif (labels := (_label(first), _label(second)))[0] != labels[1]:
                renamed.append(labels)
            moved: list[Blob] = []
            same_operands = self._same_operands(first, second, moved)
            is_equal = (
                same_operands and old.types[ours] == new.types[theirs] and self._same_later_outputs(first, second)
            )
            differences += not is_equal
            is_recoded = old.is_constant[ours] and first.kind != second.kind
            if is_recoded or (same_operands and first.outputs and not first.blocks and not moved):
                for side, name in zip(focus, spellings, strict=True):
                    (side.unchanged if is_equal else side.without_operands).add(name)
        return Pairing(*focus, renamed, differences)

    def _same_later_outputs(self, old: Operation, new: Operation) -> bool:
        return len(old.outputs) < 2 or all(
            ours.name == self._names.get(theirs.name, theirs.name)
            for ours, theirs in zip(old.outputs, new.outputs, strict=True)
        )

    def _same_operands(self, old: Operation, new: Operation, moved: list[Blob]) -> bool:
        """Whether two operations do the same to the same values. Weights that lie elsewhere are added to `moved`."""
        if (old.kind, old.opset, len(old.outputs)) != (new.kind, new.opset, len(new.outputs)):
            return False
        if old.arguments.keys() != new.arguments.keys() or (old.attributes.keys() ^ new.attributes.keys()) - {"name"}:
            return False
        for key, item in old.arguments.items():
            if not self._is_same(item, new.arguments[key], moved):
                return False
        for key, item in old.attributes.items():
            if key != "name" and not self._is_same(item, new.attributes[key], moved):
                return False
        return len(old.blocks) == len(new.blocks)

    def _is_same(self, old: Argument, new: Argument, moved: list[Blob]) -> bool:
        if isinstance(old, str) or isinstance(new, str):
            return isinstance(new, str) and old == self._names.get(new, new)
        if not isinstance(old, Value):
            if isinstance(new, Value) or len(old) != len(new):
                return False
            return all(self._is_same(*pair, moved) for pair in zip(old, new, strict=True))
        if not isinstance(new, Value):
            return False
        if self._old.text_and_shape(old.type) != self._new.text_and_shape(new.type):
            return False
        if isinstance(old.literal, Blob):
            if old.literal != new.literal:
                moved.append(old.literal)
            return isinstance(new.literal, Blob)
        # As text, -0.0 differs from 0.0 and NaN equals NaN.
        is_float = old.type.dtype in FLOATS
        return literal_text(old.literal) == literal_text(new.literal) if is_float else old.literal == new.literal


def _label(operation: Operation) -> str:
    label = operation.attributes.get("name")
    return "" if label is None else str(label.literal)
