"""Models for the tests of weights: MIL text, with a weight file that is laid out here and not by the product."""

import struct

import numpy as np

from tests.support import write

CODES = {"fp16": 1, "fp32": 2, "uint8": 3, "int8": 4, "bf16": 5, "int4": 8, "uint1": 9, "uint2": 10, "uint4": 11}
CODES |= {"uint3": 12, "uint6": 13, "int32": 14, "fp8e4m3fn": 16, "fp8e5m2": 17}
PATH = "@model_path/weights/weight.bin"


def of(dtype, *shape):
    return f"tensor<{dtype}, {list(shape)}>"


def halves(*values):
    return np.array(values, "<f2").tobytes()


class Model:
    def __init__(self, align=64):
        self.align, self.body, self.count, self.lines = align, b"", 0, []

    def blob(self, dtype, shape, data):
        self.body += bytes(-len(self.body) % self.align)
        at = 64 + len(self.body)
        self.body += struct.pack("<IIQQ40x", 0xDEADBEEF, CODES[dtype], len(data), at + 64) + data
        self.count += 1
        return f'{of(dtype, *shape)}(BLOBFILE(path = string("{PATH}"), offset = uint64({at})))'

    def add(self, *lines):
        self.lines += lines
        return self

    def const(self, name, *values):
        blob = self.blob("fp16", [len(values)], halves(*values))
        return self.add(f"{of('fp16', len(values))} {name} = const()[val = {blob}];")

    def weights(self, count=None, version=2):
        return struct.pack("<II56x", self.count if count is None else count, version) + self.body

    def function(self, name="main"):
        return f"func {name}<ios18>(fp16 x) {{\n" + "\n".join(self.lines) + "\n} -> ();"

    def save(self, folder, functions=None, **header):
        write(folder / "model.mil", f"program(1.3) {{\n{functions or self.function()}\n}}")
        write(folder / "weights/weight.bin", self.weights(**header))
        return folder


def constants(folder, **tensors):
    model = Model()
    for name, values in tensors.items():
        model.const(name, *values)
    return model.save(folder)
