"""HWX, the Neural Engine's program: a Mach-O look-alike whose code is a chain of register writes.

The modules, from the bytes up:

    specs.py          the byte layouts, and how they differ between chips
    container.py      reads the header, the load commands and the symbols, and keeps the place of each
    registers.py      the registers of one chip, and their values in one task
    register_file.py  reads those registers from `schemas/hwx.toml`
    descriptors.py    a task as it is stored: its register writes, and the buffers that its slots lead to
    operands.py       where a task's sources and its result lie
    tables.py         what an activation table computes
    operations.py     what a task computes, as a list of steps
    formulas.py       those steps as text
    weights.py        unpacks a convolution's weights
    program.py        `HwxProgram` and `Task`, which `load` returns
    dataflow.py       which task wrote what another reads
    memory.py         the buffers on which tasks work
    execute.py        runs the tasks
    tasks.py          finds the tasks in `__text`
    reader.py         builds the `HwxProgram`
    regions.py        says what each byte of the file is for
    plists.py         reads `net.plist` and `model.hwx.status.plist`, which may lie beside an HWX
"""
