"""HWX, the Neural Engine's program: a Mach-O look-alike whose code is a chain of register writes.

generations.py    one record a chip
specs.py          the layouts, as Construct specs
container.py      header, load commands and symbols, each as a located `Part`
tasks.py          the tasks and their packets, each with the `Scope` of scope.py
reader.py         those -> the frozen `HwxProgram` of model.py
register_file.py  `schemas/hwx.toml` -> the maps of registers.py
operations.py     a task's registers -> what it computes; shares.py finds its weights and its table
dataflow.py       what each task reads and writes
kernels.py        how weights are packed; weights.py unpacks them
regions.py        the container's byte regions; task_regions.py adds the tasks'
netplist.py       `net.plist`, the source of an HWX; status.py reads the compiler's account of it
"""
