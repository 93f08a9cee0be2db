"""What a trace does at a branch: enters the callee, or notes what that verifies and passes over it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from e5tools.commands.recover.decoy import LENGTH, VERIFIER, Decoy
from e5tools.commands.recover.machine import LINK, DeadEnd, Machine
from e5tools.commands.recover.names import Does
from e5tools.commands.recover.program import Callee

if TYPE_CHECKING:
    from e5tools.commands.recover.trace import Trace

# The argument that points at the node. These functions are not entered: each is a table's own subject.
_CHILD_ARGUMENT = {Does.TABLE: 0, Does.TABLE_POINTER: 1, Does.TABLE_VECTOR: 1, Does.NESTED_BUFFER: 1}


def follow_branch(trace: Trace, machine: Machine, target: int | None, *, call: bool) -> None:
    if call:
        machine.x[LINK] = machine.next
    elif target == machine.frames[-1].return_address:
        machine.next, machine.frames = target, machine.frames[:-1]
        return
    program = trace.study.program
    callee = Callee(None, "", (), True) if target is None else program.callee(target)
    if not callee.returns:
        raise DeadEnd
    leaves = call or bool(callee.name or callee.roles) or callee.address in program.image.listed_starts
    may_leave = leaves or (not program.image.listed_starts and machine.is_tail_call())
    if _note_named(trace, machine, callee) or (may_leave and _note_nameless(trace, machine, callee)):
        result: int | None = 1
    elif callee.address is None:
        trace.doubt(machine, f"a call at {machine.pc:#x} leads to {callee.name or 'code'} that is not here")
        result = None
    elif not leaves:
        machine.next = callee.address
        return
    elif _is_recursion(machine, callee, call=call):
        if not any(role.does == Does.UNION for role in callee.roles):
            trace.doubt(machine, f"a call at {machine.pc:#x} is recursive")
        result = 1
    else:
        machine.enter(callee.address, call=call)
        return
    machine.skip(result, call=call)
    if call and program.image.starts_function(machine.next):
        raise DeadEnd  # nothing follows the call, so the compiler knew that it does not return


def _note_named(trace: Trace, machine: Machine, callee: Callee) -> bool:
    """Keep what the callee's name says about its argument. True if there is no more to learn inside."""
    study, settled = trace.study, False
    for role in callee.roles:
        node = study.decoy.at(machine.x[0 if role.does == Does.FIELD else 1])
        if role.does in _CHILD_ARGUMENT:
            node = study.decoy.at(machine.x[_CHILD_ARGUMENT[role.does]])
            settled |= node is not None and node not in study.subject
        # A buffer within the buffer has a verifier of its own.
        settled |= role.does == Does.FLEXBUFFER or (role.does == Does.BUFFER and machine.x[0] != VERIFIER)
        if node is None:
            continue
        if role.does != Does.FIELD:
            trace.roles.setdefault(node.position, set()).add(role)
        elif (entry := machine.x[2]) is not None:
            trace.roles.setdefault(node.field((entry & 0xFFFF) // 2 - 2), set()).add(role)
    return settled


def _note_nameless(trace: Trace, machine: Machine, callee: Callee) -> bool:
    """The same for a function that no symbol explains, and that is handed the verifier and a child."""
    if callee.roles or callee.address is None:
        return False
    study = trace.study
    if _verifies_nested(machine, study.decoy):
        return True
    for does in (Does.TABLE, Does.TABLE_POINTER, Does.TABLE_VECTOR):
        argument = _CHILD_ARGUMENT[does]
        node = study.decoy.at(machine.x[argument])
        if node is None or node in study.subject or machine.x[1 - argument] != VERIFIER:
            continue
        # A function that only passes the table on is entered, so that each table is known by one address.
        if (entry := study.recognise(callee.address, does)) and entry.address == callee.address:
            trace.calls[node.position] = entry
            return True
    return False


def _verifies_nested(machine: Machine, decoy: Decoy) -> bool:
    """A buffer within the buffer has a verifier of its own, on the stack, with a vector's bytes and length."""
    verifier = machine.x[0] or 0
    if not machine.on_stack(verifier):
        return False
    start, size = machine.load(verifier, 8) or 0, machine.load(verifier + 8, 8)
    return size == LENGTH and decoy.at(start - 4) is not None


def _is_recursion(machine: Machine, callee: Callee, *, call: bool) -> bool:
    # An outlined fragment can be on the stack twice, for two callers that have nothing else in common.
    callers = machine.frames if call else machine.frames[:-1]
    active = any(callee.address in frame.functions for frame in callers)
    return active and not callee.name.startswith("OUTLINED_FUNCTION")
