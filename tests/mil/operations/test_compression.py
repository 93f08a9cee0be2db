"""Weights as the evaluator reads them. test_weights_oracle.py holds each encoding against coremltools."""

import numpy as np
import pytest

from e5tools.core.files import read_or_map
from e5tools.mil.evaluate import Evaluation
from tests.mil.programs import floats, graph_of, literal

BYTES = np.random.default_rng(3).integers(0, 60, 1 << 12, np.uint8).tobytes()


def stored(dtype, *shape):
    return f'tensor<{dtype}, {list(shape)}>(BLOBFILE(path = string("w"), offset = uint64(64)))'


def halves(*shape):
    return literal(floats(*shape).astype(np.float16))


TABLES = {
    "dense": f"const()[val = {stored('fp16', 40, 3)}]",
    "affine": f"""constexpr_affine_dequantize()[quantized_data = {stored("int8", 40, 3)}, scale = {halves(40)},
        zero_point = int8(3), axis = int32(0)]""",
    "blockwise": f"constexpr_blockwise_shift_scale(data = {stored('int4', 40, 3)}, scale = {halves(5, 3)})",
    "palette": f"constexpr_lut_to_dense(indices = {stored('uint3', 40, 3)}, lut = {halves(4, 1, 8, 1)})",
    "packed palette": f"""constexpr_lut_to_dense()[indices = {stored("uint8", 90)}, lut = {halves(64)},
        shape = tensor<uint32, [2]>([40, 3])]""",
    "vectors": f"""constexpr_lut_to_dense(indices = {stored("uint2", 20, 3)}, lut = {halves(1, 1, 4, 2)},
        vector_axis = int32(0))""",
}


@pytest.mark.parametrize("encoding", TABLES)
def test_a_gather_reads_only_its_rows_and_gives_those_of_the_whole_table(encoding):
    body = f"""tensor<fp16, [40, 3]> table = {TABLES[encoding]};
        tensor<fp16, [2, 2, 3]> y = gather(x = table, indices = rows);"""
    graph, rows = graph_of("tensor<int32, [2, 2]> rows", body, "y, table"), [[39, 7], [18, 7]]
    evaluation = Evaluation(graph, {"rows": rows}, lambda _: (BYTES, 0))
    (step,) = evaluation
    assert step.arguments["x"].shape == (3, 3) and evaluation.outputs["y"].any()
    np.testing.assert_array_equal(evaluation.outputs["y"], evaluation.outputs["table"][rows], strict=True)


def test_an_fp32_offset_is_subtracted_without_rounding():
    """Rounded to fp16, the difference 100.03 would be 100, and the product 500.75."""
    body = """tensor<fp16, [1]> y = constexpr_blockwise_shift_scale(
        data = tensor<int8, [1]>([100]),
        offset = tensor<fp32, [1]>([-0.03]), scale = tensor<fp16, [1]>([5.0078125]));"""
    assert Evaluation(graph_of("", body), {}).finish()["y"] == 501


def test_a_mapped_weight_gives_an_output_that_the_caller_owns(tmp_path):
    weight = floats(600, 600)
    weight.tofile(tmp_path / "weights")
    data = read_or_map(str(tmp_path / "weights"))
    graph = graph_of("", f"tensor<fp32, [600, 600]> y = identity(x = {stored('fp32', 600, 600)});")
    found = Evaluation(graph, {}, lambda _: (data, 0)).finish()["y"]
    data.close()
    assert np.array_equal(found, weight) and found.flags.writeable
