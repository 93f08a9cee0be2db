"""Runs the functions that verify tables, and then those without a name that they lead to."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from e5tools.commands.recover.decoy import Node
from e5tools.commands.recover.interpret import Interpreter
from e5tools.commands.recover.machine import Machine
from e5tools.commands.recover.macho import Image
from e5tools.commands.recover.names import Does, demangle, role
from e5tools.commands.recover.probe import Prober
from e5tools.commands.recover.program import Entry, Program
from e5tools.commands.recover.result import RecoveredField, RecoveredSchema, RecoveredTable
from e5tools.commands.recover.trace import Study, Trace


def all_entries(image: Image) -> Iterator[tuple[str, Entry]]:
    """Each function whose symbol says that it verifies a table, with that table."""
    for address, symbols in image.functions.items():
        for symbol in symbols:
            if (found := role(symbol)) and found.does < Does.NESTED_BUFFER:
                yield found.type, Entry(found.does, address, symbol)


def entries(image: Image) -> dict[str, Entry]:
    """The best function for each table: its own `Verify`, or else a helper that this was inlined into."""
    best: dict[str, Entry] = {}
    for name, entry in all_entries(image):
        best[name] = min(entry, best.get(name, entry))
    return best


def recover_tables(program: Program, known: Mapping[str, Entry], wanted: Collection[str]) -> RecoveredSchema:
    return _Reader(program, known).read(wanted)


class _Reader:
    def __init__(self, program: Program, known: Mapping[str, Entry]) -> None:
        self._program, self._known, self._prober = program, known, Prober(program)
        self._named: dict[str, RecoveredTable] = {}
        self._nameless: dict[str, RecoveredTable] = {}
        self._waiting: deque[tuple[str, Entry]] = deque()
        self._queued: set[str] = set()
        self._ways: dict[int, str] = {}
        """For a function without a name, the first way to it. Breadth first, that is a short one."""
        self._folded: dict[str, tuple[str, ...]] = {}

    def read(self, wanted: Collection[str]) -> RecoveredSchema:
        for name in sorted(wanted):
            self._queue(name, self._known[name])
        while self._waiting:
            self._read_function(*self._waiting.popleft())
        for path, names in self._folded.items():
            if table := self._named.get(names[0]):
                self._nameless[path] = replace(table, name=path, one_of=names)
        for name in self._queued.intersection(self._known).difference(wanted):
            self._named.pop(name, None)
        named, nameless = (
            tuple(group[name] for name in sorted(group)) for group in _share_members(self._named, self._nameless)
        )
        return RecoveredSchema(self._program.image.architecture, named, nameless, None)

    def _queue(self, name: str, entry: Entry) -> None:
        if name not in self._queued:
            self._queued.add(name)
            self._waiting.append((name, entry))

    def _name_child(self, function: set[str] | Entry, path: str) -> str:
        if isinstance(function, Entry):
            path = self._ways.setdefault(function.address, path)
            self._queue(path, function)
            return path
        names = tuple(sorted(function))
        if len(names) == 1:
            return names[0]
        # Folded functions have the same code, so any of them gives the layout. None gives the name.
        self._folded[path] = names
        self._queue(names[0], self._known[names[0]])
        return path

    def _read_function(self, name: str, entry: Entry) -> None:
        function = demangle(entry.symbol) or self._program.callee(entry.address).name or f"sub_{entry.address:x}"
        interpreter = Interpreter(entry.address, function, self._name_child)
        table, found = self._study(interpreter, name, entry)
        if found or entry.does < Does.ROOT:
            (self._named if name in self._known else self._nameless)[name] = table
        for key, inlined in interpreter.inlined.items():
            if key not in self._known:
                (self._nameless if key in interpreter.nameless else self._named).setdefault(key, inlined)

    def _study(self, interpreter: Interpreter, name: str, entry: Entry) -> tuple[RecoveredTable, bool]:
        """The table, and whether the function was seen to check one.

        When a slot's checks cannot be got through, the run is repeated without that slot to reach the rest.
        """
        study = Study(self._program, self._prober.recognise)
        node = study.decoy.table_for(entry.does)
        study.subject = (study.decoy.root, node)
        fields: dict[int, RecoveredField] = {}
        warnings: list[str] = []
        absent: set[tuple[Node, int]] = set()
        while True:
            trace = Trace(study)
            trace.absent |= absent
            trace.run(Machine(trace, entry.address, *study.decoy.arguments_for(entry.does)))
            table = interpreter.table(trace, node, name)
            fields = {field.slot: field for field in table.fields} | fields
            last = next((key for key in reversed(trace.slots) if key[0] is node), None)
            if last in absent and not trace.passed:
                warnings.append("the slots after that one were not reached")
                break
            warnings += table.warnings
            if trace.passed or last is None or study.steps_left < 0:
                break
            absent.add(last)
        ordered = tuple(fields[slot] for slot in sorted(fields))
        table = replace(table, fields=ordered, complete=not warnings, warnings=tuple(dict.fromkeys(warnings)))
        return table, trace.saw_table(node)


def _share_members(*groups: dict[str, RecoveredTable]) -> list[dict[str, RecoveredTable]]:
    """A union's function is not entered from within itself, so there its members come from another use."""

    def union(field: RecoveredField) -> str | None:
        return (field.element or field).type if field.is_union else None

    fields = [field for group in groups for table in group.values() for field in table.fields]
    members = {union(field): field.members for field in fields if union(field) and field.members}

    def filled(table: RecoveredTable) -> RecoveredTable:
        shared = (replace(field, members=field.members or members.get(union(field), ())) for field in table.fields)
        return replace(table, fields=tuple(shared))

    return [{name: filled(table) for name, table in group.items()} for group in groups]
