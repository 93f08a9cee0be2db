"""HWX, the Neural Engine's program: a Mach-O look-alike whose code is a chain of register writes.

specs.py      the layouts, as Construct specs
container.py  header, load commands and symbols, each as a located `Part`
tasks.py      the task chain, with the names of registers.py
reader.py     those -> the frozen `HwxProgram` of model.py
regions.py    those -> byte regions
netplist.py   `net.plist`, the source of an HWX
"""
