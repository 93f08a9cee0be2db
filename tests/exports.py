"""Made-up exports of one model, whose values are numbered as a converter numbers them."""

import itertools

import numpy as np

from tests.support import write
from tests.weight_files import Model

ROW = "tensor<fp16, [1, 4]>"


def export(folder, layers, first=0, insert_in=(), activation="relu", named_weights=False):
    """Equal layers of 10 operations. `first` is the number in the first name, and `insert_in` adds a `tanh`."""
    model, numbers = Model(), itertools.count(first)

    def emit(call, of=ROW, name=None, value=""):
        number = next(numbers)
        name = name or f"var_{number}"
        model.add(f'{of} {name} = {call}[name = string("op_{number}"){value}];')
        return name

    def linear(x, layer, role):
        blob = model.blob("fp16", [4, 4], np.random.default_rng([layer, ord(role)]).random(16).astype("<f2").tobytes())
        name = f"layers_{layer}_{role}_weight" if named_weights else None
        return emit(f"linear(weight = {emit('const()', 'tensor<fp16, [4, 4]>', name, f', val = {blob}')}, x = {x})")

    x = "x"
    for layer in range(layers):
        gate, up = linear(x, layer, "g"), linear(x, layer, "u")
        gate = emit(f"{activation}(x = {gate})")
        gate = emit(f"tanh(x = {gate})") if layer in insert_in else gate
        scaled = emit(f"mul(x = {up}, y = {emit('const()', 'fp16', value=', val = fp16(0.5)')})")
        mixed = emit(f"softmax(axis = int32(-1), x = {emit(f'sub(x = {gate}, y = {scaled})')})")
        x = emit(f"add(x = {x}, y = {mixed})")
    emit(f"identity(x = {x})", name="y")
    write(folder / "weights/weight.bin", model.weights())
    body = "\n".join(model.lines)
    return write(folder / "model.mil", f"program(1.3) {{\nfunc main<ios18>({ROW} x) {{\n{body}\n}} -> (y);\n}}").parent
