"""The Tasks and Registers sections of an HWX's page, made from the results of `disasm` and `correlate`."""

from __future__ import annotations

from collections.abc import Iterator

from e5tools.commands.correlate.result import DIFFERS, UNDECIDED, Correlation, OperationMatch
from e5tools.commands.disasm import ListedTask, TaskListing, Word
from e5tools.commands.disasm.command import doubts, header_text, operand_text, word_cells
from e5tools.commands.report.cells import Places, from_terminal, linked, styled, table
from e5tools.commands.report.excerpt import Excerpt
from e5tools.core.standing import is_certain
from e5tools.kinds.graph import Graphs, Item

_WORD_SIZE = 4


def tasks_data(listing: TaskListing, correlation: Correlation | None, graphs: Graphs, excerpt: Excerpt) -> Item:
    """The data of both sections. This also marks in the graph each task that disagrees with its source."""
    places = Places(graphs, "tasks")
    execution = correlation.execution if correlation else None
    sources: dict[int, list[OperationMatch]] = {}
    for match in correlation.operations if correlation else ():
        for index in match.tasks:
            sources.setdefault(index, []).append(match)
    wrong = {index for index, matches in sources.items() if any(match.status == DIFFERS for match in matches)}
    if execution and execution.status == DIFFERS:
        # A task that only follows a wrong one is undecided, and is not marked.
        undecided = {index for index, matches in sources.items() if any(item.status == UNDECIDED for item in matches)}
        wrong.update({*execution.tasks} - undecided if wrong else execution.tasks)

    rows = []
    for task in listing.tasks:
        place = places.find(f"tasks[{task.index}]")
        source = [_source(match) for match in sources.get(task.index, ())]
        warnings = [styled(doubt, "yellow") for doubt in doubts(task)]
        operands = [(item.role.replace("_", " "), operand_text(item)) for item in (*task.reads, *task.writes)]
        facts = [("in the source", source or None), ("doubts", warnings or None), *operands]
        places.annotate(place, facts, DIFFERS if task.index in wrong else None)
        mark = [styled(DIFFERS, f"chip {DIFFERS}")] if task.index in wrong else []
        rows.append([[linked(f"task {task.index}", place), *mark], [styled(task.formula, "code"), *warnings], source])
    # The tasks that disagree come first, so that a long program does not hide them on a later page.
    order = sorted(range(len(rows)), key=lambda row: listing.tasks[row].index not in wrong)
    tasks = table("What each task computes", ("Task", "Formula", "In the source"), (rows[row] for row in order))
    return {
        "caveat": listing.caveat,
        "status": execution and execution.status,
        "reason": execution and execution.reason,
        "tables": [item for item in (tasks, *_source_tables(correlation)) if item["rows"]],
        **_registers(listing, excerpt),
    }


def _source(match: OperationMatch) -> list[Item | None]:
    name = f"{match.kind} {match.name} " if match.name is not None else ""
    title = {"parts": [name, styled(match.status, f"chip {match.status}")]}
    return [title, *(styled(note, "yellow") for note in match.notes)]


def _source_tables(correlation: Correlation | None) -> Iterator[Item]:
    if correlation:
        alone = ([_source(match)] for match in correlation.operations if not match.tasks)
        yield table("Operations of the source that have no task", ("Operation",), alone)
        weights = (
            [
                styled(item.name, "code"),
                styled(item.source_name, "code"),
                styled(item.status, f"chip {item.status}"),
                item.note,
            ]
            for item in correlation.weights
        )
        yield table("Weights against those of the source", ("Tensor", "In the source", "Agreement", "Note"), weights)


def is_untested(word: Word) -> bool:
    """Whether a register has a name, but none of its fields is tested."""
    return word.block is not None and not any(is_certain(field.standing) for field in word.fields)


def _is_hidden(word: Word, excerpt: Excerpt) -> bool:
    return word.offset is not None and excerpt.withholds(word.offset, word.offset + _WORD_SIZE)


def _registers(listing: TaskListing, excerpt: Excerpt) -> Item:
    """Most words recur from task to task, so each is stored once in `words`, and a task has indexes into that."""
    numbers: dict[object, int] = {}
    words: list[Item] = []

    def number(word: Word, task: ListedTask, is_hidden: bool) -> int:
        at = None if word.offset is None else word.offset - task.offset
        key = at, word.address, word.name, None if is_hidden else word.value
        if key not in numbers:
            numbers[key] = len(words)
            fields = "(redacted)" if is_hidden else from_terminal(word_cells(word))
            value = "" if is_hidden else f"{word.value:08x}"
            own: Item = {"at": at, "name": word.name, "block": word.block, "default": word.default_standing}
            own["untested"] = is_untested(word)
            words.append(own | {"address": word.address, "value": value, "fields": fields})
        return numbers[key]

    tasks = []
    for task in listing.tasks:
        is_open = not excerpt.withholds(task.offset, task.offset + task.size)
        own = [number(word, task, not is_open and _is_hidden(word, excerpt)) for word in task.words]
        tasks.append({"offset": task.offset, "header": header_text(task) if is_open else "(redacted)", "words": own})
    return {"words": words, "tasks": tasks}
