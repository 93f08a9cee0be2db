"""How wide the inline fields are.

A builder that fills from the end pads a field by less than the field's own alignment. So a scalar is as
wide as the largest power of two in its room, and the tightest room in a column bounds all the others.
"""

from __future__ import annotations

from e5tools.flatbuffer.guess.columns import Column
from e5tools.flatbuffer.guess.survey import Survey


def inline_sizes(survey: Survey) -> dict[int, tuple[str, int]]:
    """The kind, `scalar` or `struct`, and the size of each field that is no offset."""
    sizes: dict[int, tuple[str, int]] = {}
    for column in survey.columns:
        sizes.update(_column_sizes(survey, column))
    return sizes


def _column_sizes(survey: Survey, column: Column) -> dict[int, tuple[str, int]]:
    data, origin = survey.probe.data, survey.probe.frame.origin
    rooms = {
        cell.position: _room(survey, cell.position, cell.room)
        for cell in column.cells
        if cell.position not in survey.pointers
    }
    if not rooms:
        return {}
    used = {position: len(data[position : position + room].rstrip(b"\0")) for position, room in rooms.items()}
    tightest, longest = min(rooms.values()), max(used.values())
    width = min(scalar_width(position - origin, room) for position, room in rooms.items())
    if longest <= width and tightest < 16:
        return dict.fromkeys(rooms, ("scalar", width))
    if longest <= tightest:
        return dict.fromkeys(rooms, ("struct", tightest))
    # The tables are not of one type after all, so each field speaks for itself.
    widths = {position: scalar_width(position - origin, room) for position, room in rooms.items()}
    return {
        position: ("scalar", widths[position]) if used[position] <= widths[position] else ("struct", room)
        for position, room in rooms.items()
    }


def scalar_width(place: int, room: int) -> int:
    """The widest scalar that fits in `room` and is aligned at `place`."""
    return next((width for width in (8, 4, 2) if width <= room and place % width == 0), 1)


def _room(survey: Survey, position: int, room: int) -> int:
    """A borrowed vtable may overstate a table's size: the room ends where another object begins."""
    if room > 4 and position + 4 in survey.tails:
        for used in range(4, min(room, 16), 2):
            if position + used in survey.objects:
                return used
    return room
