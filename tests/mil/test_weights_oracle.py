"""Every compressed form, written by coremltools and compared bit for bit with its own decompression."""

import importlib
import importlib.util
import itertools
import warnings

import numpy as np
import pytest

from e5tools.commands.weights import weights
from tests.support import require

RANDOM = np.random.default_rng(13)


@pytest.fixture(scope="module")
def ct():
    require(importlib.util.find_spec("coremltools"), "coremltools")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield importlib.import_module("coremltools")


def floats(*shape, dtype=np.float16):
    return RANDOM.normal(size=shape).astype(dtype)


def integers(ct, name, *shape):
    types = ct.converters.mil.mil.types
    bits, signed = int(name.removeprefix("u")[3:]), not name.startswith("u")
    values = RANDOM.integers(0, 1 << bits, shape) - signed * (1 << bits - 1)
    return values.astype(types.nptype_from_builtin(types.string_to_builtin(name)))


def ios16_forms(ct, mb):
    for kind, dtype, axis in itertools.product(("int8", "uint8"), (np.float16, np.float32), (None, 0, -2)):
        blocks = () if axis is None else [(3, 5, 77)[axis]]
        scale, zero = floats(*blocks, dtype=dtype)[()], integers(ct, kind, *blocks)[()]
        data = integers(ct, kind, 3, 5, 77)
        yield (
            "affine",
            mb.constexpr_affine_dequantize(quantized_data=data, scale=scale, zero_point=zero, axis=axis or 0),
        )
    shape = np.array([3, 7, 5], np.uint32)
    for bits in (1, 2, 4, 6, 8):
        indices = integers(ct, "uint8", -(-105 * bits // 8))
        yield f"palette {bits}-bit", mb.constexpr_lut_to_dense(indices=indices, lut=floats(1 << bits), shape=shape)
    mask = RANDOM.random(105) < 0.4
    packed = np.packbits(mask, bitorder="little")
    yield "sparse", mb.constexpr_sparse_to_dense(nonzero_data=floats(mask.sum()), mask=packed, shape=shape)
    yield "dense", mb.constexpr_cast(source_val=floats(4, 5), output_dtype="fp32")


def ios18_forms(ct, mb):
    for kind, grid in itertools.product(("int4", "uint4", "int8", "uint8"), ((1, 1, 1), (3, 1, 1), (3, 5, 1))):
        offset = {"int4": None, "uint8": floats(*grid)}.get(kind, integers(ct, kind, *grid))
        data = integers(ct, kind, 3, 35, 33)
        name = {(1, 1, 1): "per-tensor", (3, 1, 1): "per-channel", (3, 5, 1): "blockwise"}[grid]
        yield name, mb.constexpr_blockwise_shift_scale(data=data, scale=floats(*grid), offset=offset)
    for bits, (length, axis) in itertools.product((1, 2, 3, 4, 6, 8), ((1, None), (2, 0), (3, -2))):
        indices, lut = integers(ct, f"uint{bits}", 6, 9, 5), floats(2, 3, 1, 1 << bits, length)
        yield f"palette {bits}-bit", mb.constexpr_lut_to_dense(indices=indices, lut=lut, vector_axis=axis)
    mask = integers(ct, "uint1", 6, 10)
    kept = int(mask.sum())
    yield "sparse", mb.constexpr_sparse_to_dense(nonzero_data=floats(kept), mask=mask)
    both = mb.constexpr_sparse_blockwise_shift_scale(
        data_mask=mask, nonzero_data=integers(ct, "int4", kept), scale=floats(6, 2), offset=integers(ct, "int4", 6, 2)
    )
    # As coremltools' own joint compression leaves it: the step's mask goes unused.
    yield "sparse + blockwise", mb.constexpr_sparse_to_dense(mask=mask, nonzero_data=both[1])
    for length, axis in ((1, None), (2, 0), (2, 1)):
        indices, lut = integers(ct, "uint3", kept), floats(3, 1, 8, length)
        both = mb.constexpr_lut_to_sparse(indices_mask=mask, indices_nonzero_data=indices, lut=lut, vector_axis=axis)
        yield "sparse + palette 3-bit", mb.constexpr_sparse_to_dense(mask=both[0], nonzero_data=both[1])
    lut = mb.constexpr_blockwise_shift_scale(data=integers(ct, "int8", 2, 1, 16, 1), scale=floats(1, 1, 1, 1))
    yield "palette 4-bit + per-tensor", mb.constexpr_lut_to_dense(indices=integers(ct, "uint4", 6, 10), lut=lut)
    data = mb.constexpr_lut_to_dense(indices=integers(ct, "uint2", 6, 10), lut=floats(1, 1, 4, 1))
    yield "per-channel + palette 2-bit", mb.constexpr_blockwise_shift_scale(data=data, scale=floats(6, 1))


def value_of(variable):
    """coremltools evaluates only some chains, so each step is given its operands here."""
    operation = variable.op
    if not operation.op_type.startswith("constexpr_"):
        return variable.val
    if all(operand.val is not None for operand in operation.inputs.values()):
        result = operation.materialized_val_inference()
    else:
        unset = dict.fromkeys(operation.input_spec.input_types)
        result = operation.decompress(**unset | {key: value_of(item) for key, item in operation.inputs.items()})
    return result[operation.outputs.index(variable)] if isinstance(result, tuple) else result


@pytest.mark.parametrize(("target", "forms"), [("iOS16", ios16_forms), ("iOS18", ios18_forms)])
def test_each_form_equals_coremltools(ct, tmp_path, target, forms):
    mb, wanted, opset = ct.converters.mil.Builder, {}, getattr(ct.target, target)

    @mb.program(input_specs=[mb.TensorSpec((1,))], opset_version=opset)
    def program(x):
        made = list(forms(ct, mb))
        wanted.update({variable.name: (encoding, value_of(variable)) for encoding, variable in made})
        return [mb.add(x=x, y=mb.cast(x=variable, dtype="fp32")) for _, variable in made]

    options = {"pass_pipeline": ct.PassPipeline.EMPTY, "compute_precision": ct.precision.FLOAT32}
    ct.convert(program, minimum_deployment_target=opset, skip_model_load=True, **options).save(
        str(tmp_path / "m.mlpackage")
    )
    found = {tensor.name: tensor for tensor in weights(tmp_path / "m.mlpackage").tensors}
    assert found.keys() == wanted.keys()
    for name, (encoding, values) in wanted.items():
        array = found[name].array()
        assert (found[name].encoding, array.shape, array.dtype) == (encoding, values.shape, values.dtype), name
        assert array.tobytes() == values.tobytes(), name
