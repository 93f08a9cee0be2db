"""Single instructions and names. Expected values follow from the architecture's definitions."""

import random
import struct

import pytest

from e5tools.commands.recover.instructions import compile_step, decode
from e5tools.commands.recover.machine import LINK, SP, STACK_TOP, DeadEnd, Machine, Untraceable
from e5tools.commands.recover.symbols import Role, Verifies, demangle, matching, role

ONES = 2**64 - 1


class Recorder:
    def __init__(self):
        self.forks, self.branches = [], []

    def read(self, machine, address, size):
        return None

    def compared(self, machine, left, right, condition):
        pass

    def branch(self, machine, target, *, call):
        self.branches.append((target, call))


def run(words, *arguments, machine=None):
    machine = machine or Machine(Recorder(), 0x1000, *arguments)
    for word in words:
        code = struct.pack("<I", word)
        compile_step(next(decode(code, 0x1000)), code)(machine)
    return machine


@pytest.mark.parametrize(
    ("text", "words", "x1", "x2", "x0"),
    [
        ("add w0, w1, w2", [0x0B020020], 0x1_FFFF_FFFF, 2, 1),
        ("add x0, x1, w2, sxtw #2", [0x8B22C820], 100, 0xFFFF_FFFF, 96),
        ("neg x0, x1", [0xCB0103E0], 1, 0, ONES),
        ("movk x0, #0x1234, lsl #16", [0xAA0103E0, 0xF2A24680], ONES, 0, 0xFFFF_FFFF_1234_FFFF),
        ("ubfx x0, x1, #4, #8", [0xD3442C20], 0xABCD, 0, 0xBC),
        ("umaddl x0, w1, w2, x1", [0x9BA20420], 3, 12, 39),
        ("asr w0, w1, #4", [0x13047C20], 0x8000_0000, 0, 0xF800_0000),
        ("cset w0, lo", [0xEB02003F, 0x1A9F27E0], 1, ONES, 1),
        ("cset w0, lt", [0xEB02003F, 0x1A9FA7E0], 1, ONES, 0),
        ("cset w0, eq", [0xEB02003F, 0xFA420024, 0x1A9F17E0], 1, 2, 1),
        ("ldrsw x0, [sp, #8]", [0xA9BF0BE1, 0xB9800BE0], 0, 0xFFFF_FFFE, ONES - 1),
        ("ldrb w0, [sp, #1]", [0xA9BF0BE1, 0x394007E0], 0x1234, 0, 0x12),
        ("autda x0, x2", [0xAA0103E0, 0xDAC10840, 0xDAC11840], 77, 5, 77),
        ("clz x0, x1", [0xDAC01020], 1, 0, None),
        ("ldr x0, [sp]", [0xA9BF0BE1, 0x3D8003E0, 0xF94003E0], 1, 2, None),
    ],
)
def test_constants_are_followed_and_the_rest_is_unknown(text, words, x1, x2, x0):
    last = next(decode(struct.pack("<I", words[-1]), 0))
    assert f"{last.mnemonic} {last.text}" == text
    assert run(words, 999, x1, x2).x[0] == x0


def test_the_stack_pointer_is_written_back():
    pushed = run([0xA9BF0BE1], 0, 5, 6)
    assert pushed.x[SP] == STACK_TOP - 16
    popped = run([0xA8C113E3], machine=pushed)
    assert (popped.x[3], popped.x[4], popped.x[SP]) == (5, 6, STACK_TOP)


def test_authenticated_branches_are_branches():
    pacibsp, retab, blraa_x1, braaz_x2 = 0xD503237F, 0xD65F0FFF, 0xD73F0822, 0xD61F085F
    machine = run([pacibsp, retab, blraa_x1, braaz_x2], 0, 0x2000, 0x3000)
    assert machine.host.branches == [(machine.x[LINK], False), (0x2000, True), (0x3000, False)]


def test_an_unknown_condition_is_taken_both_ways_and_stays_consistent():
    compare_unknown, set_x0_if_equal, set_x1_if_equal = 0xEB06_00BF, 0x1A9F17E0, 0x1A9F17E1
    first = run([compare_unknown, set_x0_if_equal, set_x1_if_equal])
    (fork,) = first.host.forks
    second = run([set_x0_if_equal, set_x1_if_equal], machine=fork)
    assert sorted([first.x[:2], second.x[:2]]) == [[0, 0], [1, 1]]


def test_any_word_can_be_run():
    rng, stopped = random.Random(0), 0
    for _ in range(5000):
        try:
            machine = run([rng.getrandbits(32)], *(rng.getrandbits(64) for _ in range(30)))
        except (Untraceable, DeadEnd):
            stopped += 1
        else:
            assert all(value is None or 0 <= value <= ONES for value in machine.x)
    assert 0 < stopped < 4000


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("__ZNK5Block6VerifyERN11flatbuffers8VerifierE", Role(Verifies.TABLE, "Block")),
        ("__ZNK1A1B6VerifyERN6vendor12flatbuffers28VerifierE", Role(Verifies.TABLE, "A::B")),
        ("__ZNK1A6VerifyERN11flatbuffers8VerifierE.llvm.123", Role(Verifies.TABLE, "A")),
        ("__ZN1A13VerifyTBufferERN11flatbuffers8VerifierE", Role(Verifies.ROOT, "A::T")),
        ("__ZNK1A6VerifyERN11flatbuffers8VerifierE.cold.1", None),
        ("__ZNK11Certificate6VerifyEi", None),
        ("__ZNK1A6Verify", None),
    ],
)
def test_roles(symbol, expected):
    assert role(symbol) == expected


def test_a_name_that_would_explode_stays_mangled():
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name = "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
    assert demangle("_" + name) == name


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("Leaf", {"A::Leaf", "A::Leafy"}), ("A::*f", {"A::Leaf"}), ("^B|y$", {"A::Leafy", "B"}), ("(", set())],
)
def test_patterns(pattern, expected):
    assert matching(pattern, ["A::Leaf", "A::Leafy", "B"]) == expected
