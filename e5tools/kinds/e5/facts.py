"""The facts of an E5, which `diff` and `explain` compare, and the place where `patch` finds each one.

Every symbol index becomes a name, so that inserting a symbol does not change the facts that follow it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from e5tools.core.errors import LimitError
from e5tools.core.regions import tile
from e5tools.core.text import shape_text
from e5tools.e5.names import DTYPES, chip_text
from e5tools.e5.program import Function, Operand, Operation, Program
from e5tools.e5.records import Decoded, attributes_symbol
from e5tools.e5.tree import Tree, role_child
from e5tools.flatbuffer.nodes import MAX_PADDING, Node, descend, node_regions
from e5tools.flatbuffer.schema import SCALARS
from e5tools.kinds.facts import (
    COUNT,
    FILE_OFFSET,
    LAYOUT,
    NUMBERING,
    OFFSET,
    PROVENANCE,
    STRUCTURE,
    UNKNOWN,
    Entity,
    Fact,
    Facts,
    Members,
    file_entity,
    value_path,
)
from e5tools.kinds.file import File
from e5tools.kinds.scalars import FLOAT, NAMED, SIGNED, UNSIGNED, Scalar

_TOP = {"file", "header", "program", "build_info", "sections", "symbols"}
_SPARE_FIELDS = 50_000
_FORMS = {**dict.fromkeys("bhiq", SIGNED), **dict.fromkeys("fd", FLOAT)}
_OPERAND_LISTS = ("inputs", "outputs", "inouts")
# These fields become entities of their own, or the keys of entities, so they are not listed as plain facts.
_SKIPPED = {
    ("Program", "header"), ("Program", "sections"), ("Symtab", "symbols"), ("Program", "section_data"),
    ("SectionData", "bytes"), ("Section", "name"), ("Symbol", "name"), ("BuildInfo", "entries"),
    ("KeyValuePair", "key"), ("KeyValuePair", "value"), ("TensorDesc", "dtype"),
    ("DataType", "component_type"), ("DataType", "component_pack"),
}  # fmt: skip
# These fields are left out of paths, which gives `t1.strides` and not `t1.desc.strides`.
_TRANSPARENT = {("OperandDesc", "desc"), ("Kernel", "frame")}
_CATEGORIES = {"TensorDesc": LAYOUT, "SurfaceDesc": LAYOUT, "DataType": LAYOUT, "BuildInfo": PROVENANCE}
# These fields only say where something lies in the file.
_BOOKKEEPING = {
    ("Section", "data_index"),
    ("KernelArgFrame", "attributes"),
    ("Symbol", "descriptor_offset"),
    ("Symbol", "offset"),
}


def _fact(node: Node, category: str, bookkeeping: str | None = None) -> Fact:
    if node.kind == "vector":
        return Fact(() if node.value is None else node.value, category, node.offset + 4, node.size - 4, bookkeeping)
    return Fact(node.value, category, node.offset, node.size, bookkeeping)


class FactBuilder:
    """Builds the `facts` of one file when it is made."""

    def __init__(self, decoded: Decoded, program: Program, tree: Tree) -> None:
        self._left = _SPARE_FIELDS + len(decoded.data)
        self._decoded, self._program, self._layout = decoded, program, decoded.layout
        self._tree = tree
        root = self._tree.root.children[0]
        self._symbols = self._elements(self._child(root, "symtab"), "symbols")
        self._names = [symbol.get("name", "") for symbol in decoded.symbols]
        self._by_name = {name: index for index, name in enumerate(self._names)}
        self._unplaced = set(range(len(self._names))) - {item.id for item in program.operands}
        self._paths: dict[int, str] = {}
        self._kinds = {operation.id: operation.kind for operation in program.operations}
        self._function_of = {
            member: function
            for function in reversed(program.functions)
            for member in function.operations + function.inputs + function.outputs + function.inouts
        }
        self._reserved = _TOP | {function.name for function in program.functions}
        self.facts = Facts(regions=lambda: tile(node_regions(self._tree.root), decoded.data, MAX_PADDING))

        self._add_outer(root)
        for function in program.functions:
            name = f"{function.name}()" if function.name in _TOP else function.name
            self._paths[function.id] = self.facts.add(name, Entity(f"function {function.name}", None))
        users: dict[int, list[str]] = {}
        for operation in program.operations:
            self._add_operation(operation)
            for operand_id in operation.inputs + operation.outputs + operation.inouts:
                users.setdefault(operand_id, []).append(self._paths[operation.id])
        for function in program.functions:
            self._fill_function(function)
        for operand in program.operands:
            self._add_operand(operand, users.get(operand.id, []))
        self._add_build_info()
        self._add_sections(root)
        self._add_other_symbols()

    def _child(self, node: Node | None, role: str) -> Node | None:
        return role_child(node, role, self._decoded)

    def _elements(self, node: Node | None, role: str) -> list[Node]:
        vector = self._child(node, role)
        return vector.children if vector else []

    def _record(self, symbol: int) -> Node | None:
        record = self._tree.records.get(symbol)
        return record.children[0] if record else None

    def _name(self, symbol: int) -> str:
        return self._names[symbol] if 0 <= symbol < len(self._names) else f"#{symbol}"

    def _flatten(self, node: Node | None, prefix: str = "", category: str = STRUCTURE) -> Iterator[tuple[str, Fact]]:
        """The fields at and below a table, with a default for each absent scalar that the schema names."""
        if node is None:
            return
        self._left -= 1 + len(node.children) + len(prefix) // 64
        if self._left < 0:
            message = "the file shares its records so often that it has more fields than bytes"
            raise LimitError(message, offset=node.offset)
        of = node.type_name or ""
        role = self._layout.table_roles.get(of, "")
        category = UNKNOWN if node.guess else _CATEGORIES.get(role, category)
        if node.kind == "table" and of in self._layout.schema.tables:
            for field in self._layout.schema.tables[of].fields:
                key = role, self._layout.roles.get((of, field.name), "")
                if field.default is not None and not field.placeholder and key not in _SKIPPED:
                    bookkeeping = OFFSET if key in _BOOKKEEPING else None
                    yield f"{prefix}.{field.name}", Fact(field.default, category, None, 0, bookkeeping)
        for child in node.children:
            key = role, self._layout.roles.get((of, child.name), "")
            path = prefix + (child.name if child.name.startswith("[") else f".{child.name}" if child.name else "")
            if key in _SKIPPED:
                continue
            if child.guess and of and child.slot is not None:
                self.facts.guesses[(of, child.slot), child.pointer is not None] += 1
            if child.children or child.kind == "table":
                yield from self._flatten(child, prefix if key in _TRANSPARENT else path, category)
                if not child.children and child.guess:
                    yield path, Fact("{}", UNKNOWN, child.offset, child.size)
            elif key[1] in _OPERAND_LISTS and isinstance(child.value, tuple) and not child.guess:
                yield path, _fact(child, STRUCTURE)._replace(value=tuple(self._name(int(i)) for i in child.value))
            elif key[1] == "operations" and isinstance(child.value, tuple):
                members = Members(self._paths.get(int(index), f"#{index}") for index in child.value)
                yield path, _fact(child, STRUCTURE)._replace(value=members)
            else:
                yield path, _fact(child, UNKNOWN if child.guess else category, OFFSET if key in _BOOKKEEPING else None)

    def _path_of(self, role: str, key: str, prefix: str = "") -> str:
        return f"{prefix}.{self._layout.field(role, key).name}"

    def _symbol(self, index: int, prefix: str) -> dict[str, Fact]:
        self._unplaced.discard(index)
        facts = dict(self._flatten(self._symbols[index], prefix))
        path = self._path_of("Symbol", "section", prefix)
        section, sections = facts[path].value, self._program.sections
        facts[path] = facts[path]._replace(value=sections[section].name if 0 <= section < len(sections) else section)
        if self._decoded.symbols[index].get("type", 0) != self._layout.operand:
            path = self._path_of("Symbol", "descriptor_offset", prefix)
            facts[path] = facts[path]._replace(category=UNKNOWN, bookkeeping=NUMBERING)
        return facts

    def _add_outer(self, root: Node) -> None:
        program = self._program
        counts = {"symbol_count": len(self._names), "section_count": len(program.sections)}
        counts |= {"function_count": len(program.functions), "operand_count": len(program.operands)}
        self.facts.add("file", file_entity(len(program.data), operation_count=len(program.operations), **counts))
        header = dict(self._flatten(self._child(root, "header")))
        platform = self._path_of("Header", "platform")
        header[platform] = header[platform]._replace(category=PROVENANCE, label=chip_text(program.platform.id))
        self.facts.add("header", Entity("header", None, facts=header))
        self.facts.add("program", Entity("program", root.offset, facts=dict(self._flatten(root))))

    def _add_operation(self, operation: Operation) -> None:
        function = self._function_of.get(operation.id)
        owner = self._paths[function.id] if function else "program"
        inputs, outputs = (", ".join(map(self._name, ids)) for ids in (operation.inputs, operation.outputs))
        record = self._record(operation.id)
        entity = Entity(f"{operation.name}: {inputs} -> {outputs}", record.offset if record else None, owners=(owner,))
        # An operation's name changes with its position, so it is identified by its kind and its first output.
        entity.match_keys = (owner, operation.kind, inputs), (owner, operation.kind), (owner, inputs, outputs)
        label = self._name(operation.outputs[0]) if operation.outputs else ""
        self._paths[operation.id] = self.facts.add(f"{owner}.operations[{operation.kind}:{label}]", entity)
        name = self._child(self._symbols[operation.id], "name")
        entity.facts[".name"] = _fact(name, STRUCTURE, NUMBERING) if name else Fact("", STRUCTURE)
        entity.facts |= dict(self._flatten(record)) | self._symbol(operation.id, ".symbol")
        attributes = attributes_symbol(self._decoded.records[operation.id])
        found = self._decoded.records.get(attributes)
        if found and found.role == "attributes":
            entity.facts |= dict(self._flatten(self._record(attributes), ".attributes"))
        for suffix in ("op_attrs", "arg_frame"):
            index = self._by_name.get(f"{operation.name}__{suffix}")
            if index is not None:
                entity.facts |= self._symbol(index, f".{suffix}.symbol")
        self._unplaced.discard(attributes if found and found.role == "attributes" else -1)
        if function:
            for operand in operation.inputs + operation.outputs + operation.inouts:
                self._function_of.setdefault(operand, function)

    def _fill_function(self, function: Function) -> None:
        entity, record = self.facts.entities[self._paths[function.id]], self._record(function.id)
        entity.offset = record.offset if record else None
        entity.facts |= dict(self._flatten(record)) | self._symbol(function.id, ".symbol")
        for path, fact in entity.facts.items():
            # A block's lists mostly repeat the function's, and change whenever its first or last operation does.
            if "]." in path and path.endswith(_OPERAND_LISTS):
                entity.facts[path] = fact._replace(bookkeeping=NUMBERING)
        kinds = Counter(self._kinds[member] for member in function.operations if member in self._kinds)
        entity.facts[".operation_kinds"] = Fact(", ".join(sorted(kinds)), STRUCTURE, bookkeeping=COUNT)
        entity.facts |= {f".{kind}_count": Fact(uses, STRUCTURE, bookkeeping=COUNT) for kind, uses in kinds.items()}

    def _add_operand(self, operand: Operand, users: list[str]) -> None:
        function, record = self._function_of.get(operand.id), self._record(operand.id)
        summary = f"{operand.dtype} {shape_text(operand.shape)}" if operand.shape is not None else operand.kind
        entity = Entity(summary, record.offset if record else None)
        if function:
            entity.owners = (self._paths[function.id], *users)
            entity.port = function.name, operand.name
        dtype = self._child(self._child(record, "desc"), "dtype")
        if dtype:
            entity.facts[".dtype"] = Fact(operand.dtype or str(operand.dtype_code), LAYOUT, dtype.offset, dtype.size)
        entity.facts |= dict(self._flatten(record)) | dict(self._flatten(dtype, ".dtype"))
        strides = self._path_of("TensorDesc", "strides")
        if strides in entity.facts:
            entity.facts[strides] = entity.facts[strides]._replace(value=operand.strides)
        entity.facts |= self._symbol(operand.id, ".symbol")
        offset = self._path_of("Symbol", "offset", ".symbol")
        entity.facts[offset] = entity.facts[offset]._replace(category=LAYOUT, bookkeeping=NUMBERING)
        self.facts.add(value_path(function.name if function else None, operand.name, self._reserved), entity)

    def _add_build_info(self) -> None:
        for index, found in self._decoded.records.items():
            if found.role != "build_info":
                continue
            record = self._record(index)
            entity = Entity("build info", record.offset if record else None, PROVENANCE, dict(self._flatten(record)))
            entity.facts |= self._symbol(index, ".symbol")
            owner, order = self.facts.add("build_info", entity), []
            for entry in self._elements(record, "entries"):
                key, value = self._child(entry, "key"), self._child(entry, "value")
                facts = {"": _fact(value, PROVENANCE) if value else Fact(None, PROVENANCE)} | dict(self._flatten(entry))
                held = Entity(str(value.value) if value else "", entry.offset, PROVENANCE, facts, (owner,))
                order.append(self.facts.add(f"{owner}[{key.value if key else ''!s}]", held))
            entity.facts[".order"] = Fact(Members(order), PROVENANCE, entity.offset)

    def _add_sections(self, root: Node) -> None:
        stored = self._elements(root, "section_data")
        # A section's size follows from its records. A longer source path enlarges only the build info's section.
        bookkeeping = {self._layout.descriptors: OFFSET}
        for symbol, found in self._decoded.records.items():
            if found.role != "operand":
                home = self._program.sections[self._decoded.symbols[symbol].get("section", 0)].name
                bookkeeping[home] = FILE_OFFSET if found.role == "build_info" else bookkeeping.get(home, OFFSET)
        owners: dict[str | None, str] = {}
        for operand in self._program.operands:
            if function := self._function_of.get(operand.id):
                owners.setdefault(operand.section, self._paths[function.id])
        for index, node in enumerate(self._elements(root, "sections")):
            section = self._program.sections[index]
            facts = dict(self._flatten(node))
            size = self._path_of("Section", "size")
            start, end = self._decoded.extents.get(index, (0, 0))
            if not section.stored:
                facts[size] = facts[size]._replace(category=LAYOUT, bookkeeping=NUMBERING)
            elif section.size == end - start:
                facts[size] = facts[size]._replace(bookkeeping=bookkeeping.get(section.name))
            if index in self._decoded.extents:
                entry = stored[self._decoded.sections[index].get("data_index", 0)]
                facts |= dict(self._flatten(entry, ".data"))
                loose = [part for part in self._elements(entry, "bytes") if part.kind == "buffer" and part.guess]
                for number, part in enumerate(loose):
                    facts |= dict(self._flatten(part, f".records[{number}]", UNKNOWN))
            entity = Entity(f"{section.size} bytes", node.offset, facts=facts, owners=(owners.get(section.name, ""),))
            entity.bookkeeping = NUMBERING if section.name in owners else None
            self.facts.add(f"sections[{section.name}]", entity)

    def _add_other_symbols(self) -> None:
        functions = {function.name: self._paths[function.id] for function in self._program.functions}
        for index in sorted(self._unplaced):
            name = self._names[index]
            facts = self._symbol(index, "") | dict(self._flatten(self._record(index)))
            owner = functions.get(name.rpartition("__block_")[0], "")
            entity = Entity("symbol", self._symbols[index].offset, facts=facts, owners=(owner,))
            self.facts.add(f"symbols[{name}]", entity)


def e5_scalar(file: File[Program], decoded: Decoded, tree: Tree, field: str, fact: Fact | None) -> Scalar | None:
    """Where and how a fact's number is stored. If there is no fact, `field` may be a path as `hex` prints it."""
    if fact is None:
        found = (region for region in file.regions if region.field == field and region.kind in ("scalar", "vector"))
        region = next((region for region in found if isinstance(region.value, int | float)), None)
        fact = region and Fact(region.value, "", region.offset, region.size)
    if fact is None or fact.offset is None:
        return None
    at, layout = fact.offset, decoded.layout
    for node in (node for _, node in descend(tree.root) if node.offset <= at < node.offset + node.size):
        if node.kind == "table" and node.offset == at and layout.table_roles.get(node.type_name or "") == "DataType":
            return _element_type(decoded, node)
        is_element = node.element == "scalar" and at >= node.offset + 4 and fact.size == node.element_size
        if is_element or (node.kind == "scalar" and (node.offset, node.size) == (at, fact.size)):
            of = (node.type_name or "").strip("[]")
            enum = layout.schema.enums.get(of)
            code = SCALARS.get(enum.base if enum else of, "")
            if code == "?":
                return Scalar(at, 1, NAMED, {"false": 0, "true": 1, "False": 0, "True": 1, "0": 0, "1": 1})
            members = {member.name: member.value for member in enum.members} if enum else {}
            names = members or _named(file.program, decoded, fact, is_element)
            return Scalar(at, fact.size, _FORMS.get(code, UNSIGNED), names)
    # An unnamed slot may be a number that looks like an offset, and `diff` then prints it as one.
    return Scalar(at, fact.size) if type(fact.value) is int and fact.size else None


def _named(program: Program, decoded: Decoded, fact: Fact, is_element: bool) -> Mapping[str, int]:
    """The names that may stand for an index: those of symbols in a list, and otherwise those of sections."""
    if not isinstance(fact.value, str):
        return {}
    if is_element:
        return {symbol.get("name", ""): index for index, symbol in enumerate(decoded.symbols)}
    return {section.name: index for index, section in enumerate(program.sections)}


def _element_type(decoded: Decoded, table: Node) -> Scalar | None:
    """An element type is stored as two numbers. One that is 0 may be absent from the file, and must then stay 0."""
    parts = [role_child(table, role, decoded) for role in ("component_type", "component_pack")]
    if not (stored := [part for part in parts if part]):
        return None
    start, end = min(part.offset for part in stored), max(part.offset + part.size for part in stored)
    names = {
        name: sum(number << 8 * (part.offset - start) for part, number in zip(parts, code, strict=True) if part)
        for code, name in DTYPES.items()
        if all(part or not number for part, number in zip(parts, code, strict=True))
    }
    mask = sum((1 << 8 * part.size) - 1 << 8 * (part.offset - start) for part in stored)
    return Scalar(start, end - start, NAMED, names, mask=mask)
