"""Quantised operators, above all the 4-bit ones of language models, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

WORDS, WIDTH = 1000, 192
RANDOM = np.random.default_rng(0)


def save(path, nodes, x, constants, dims=None):
    port = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), dims or x.shape)
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "test", [port], [onnx.ValueInfoProto(name="y")], tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)
    return path


def expected(path, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


def blocks(block, has_zeros):
    count = WIDTH // block
    zeros = {"zeros": RANDOM.integers(0, 256, (WORDS, (count + 1) // 2), np.uint8)} if has_zeros else {}
    weights = RANDOM.integers(0, 256, (WORDS, count, block // 2), np.uint8)
    return {"weights": weights, "scales": RANDOM.uniform(-0.1, 0.1, (WORDS, count)).astype(np.float32), **zeros}


def product(source, constants, depth=WIDTH, **attributes):
    operands = [source, *constants]
    return helper.make_node("MatMulNBits", operands, ["y"], domain="com.microsoft", K=depth, N=WORDS, **attributes)


@pytest.mark.parametrize(("block", "has_zeros"), [(32, False), (64, True)])
def test_rounded_activations_are_no_coarser_than_onnx_runtimes(rvgraph, tmp_path, block, has_zeros):
    constants, x = blocks(block, has_zeros), RANDOM.standard_t(3, (6, WIDTH)).astype(np.float32)
    exact, rounded = (
        save(
            tmp_path / f"{level}.onnx", [product("x", constants, block_size=block, accuracy_level=level)], x, constants
        )
        for level in (1, 4)
    )
    wanted = expected(exact, x)
    assert np.linalg.norm(rvgraph.run(rounded, {"x": x}) - wanted) < np.linalg.norm(expected(rounded, x) - wanted) / 2


@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_tied_embedding_is_stored_once(rvgraph, tmp_path, has_zeros):
    constants, x = blocks(32, has_zeros), np.int64([[5, WORDS - 1, 5]])
    operands = ["table", "x", *list(constants)[1:]]
    nodes = [
        helper.make_node("Reshape", ["weights", "shape"], ["table"]),
        helper.make_node("GatherBlockQuantized", operands, ["rows"], domain="com.microsoft", block_size=32),
        product("rows", constants, block_size=32),
    ]
    path = save(tmp_path / "tied.onnx", nodes, x, {**constants, "shape": np.int64([WORDS, -1])})
    rvgraph("compile", path, "-o", "tied.rvg")
    assert (tmp_path / "tied.rvg").stat().st_size < 1.25 * path.stat().st_size
    np.testing.assert_allclose(rvgraph.run("tied.rvg", {"x": x}), expected(path, x), atol=1e-4)


def test_weights_with_4_bit_zero_points_stay_small(rvgraph, tmp_path):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = RANDOM.normal(size=(2, WIDTH)).astype(np.float32)
    constants = {
        "weights": RANDOM.integers(-8, 8, (WIDTH, WORDS)).astype(ml_dtypes.int4),
        "scales": RANDOM.uniform(0, 0.1, (WIDTH // 32, WORDS)).astype(np.float32),
        "zeros": RANDOM.integers(-8, 8, (WIDTH // 32, WORDS)).astype(ml_dtypes.int4),
    }
    nodes = [
        helper.make_node("DequantizeLinear", list(constants), ["floats"], axis=0, block_size=32),
        helper.make_node("MatMul", ["x", "floats"], ["y"]),
    ]
    path = save(tmp_path / "model.onnx", nodes, x, constants)
    rvgraph("compile", path, "-o", "model.rvg")
    assert (tmp_path / "model.rvg").stat().st_size < 1.25 * path.stat().st_size
    np.testing.assert_allclose(rvgraph.run("model.rvg", {"x": x}), expected(path, x), atol=1e-4)


BYTES = "float s = {0.125}, uint8 z = {100}, uint8[6, 2] w = {101, 102, 93, 104, 105, 96, 97, 108, 109, 101, 92, 103}"
FILTERS = "uint8[2, 2, 3] f = {101, 102, 93, 104, 105, 96, 97, 108, 109, 101, 92, 103}"


@pytest.mark.parametrize(
    "body",
    [
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) t = Transpose<perm = [0, 2, 1]>(d) y = MatMul(t, d)",
        "q, u, v = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, v, z) c = Cast<to = 1>(p) y = Mul(c, u)",
        "q = QuantizeLinear(x, s, z) p = QLinearMatMul(q, s, z, w, s, z, s, z) y = DequantizeLinear(p, s, z)",
        "t = Transpose<perm=[2, 0, 1]>(x) q = QuantizeLinear(t, s, z) p = ConvInteger(q, f, z, z) y = Cast<to = 1>(p)",
    ],
)
def test_bytes_may_have_an_open_length(rvgraph, model, body):
    path = model(f"(float[2, n, 6] x) => (float[?, ?, ?] y) <{BYTES}, {FILTERS}> {{ {body} }}")
    rvgraph("compile", path, "--dim", "n=3..40", "-o", "open.rvg")
    x = RANDOM.normal(size=(2, 5, 6)).astype(np.float32)
    np.testing.assert_allclose(rvgraph.run("open.rvg", {"x": x}), expected(path, x), rtol=1e-5)


@pytest.mark.parametrize(("bits", "level"), [(4, 4), (8, 4), (4, 2), (4, 0)])
def test_one_file_serves_any_number_of_rows(rvgraph, tmp_path, bits, level):
    depth = WIDTH - 6  # the last block is short
    constants = {**blocks(32, False), "weights": RANDOM.integers(0, 256, (WORDS, WIDTH // 32, 4 * bits), np.uint8)}
    x = RANDOM.normal(size=(3, 12, depth)).astype(np.float32)
    exact, rounded = (
        save(
            tmp_path / f"{name}.onnx",
            [product("x", constants, depth, block_size=32, bits=bits, accuracy_level=accuracy)],
            x,
            constants,
            ["batch", "length", depth],
        )
        for name, accuracy in (("exact", 1), ("rounded", level))
    )
    rvgraph("compile", rounded, "--dim", "batch=1..3", "--dim", "length=1..100", "-o", "open.rvg")
    assert (tmp_path / "open.rvg").stat().st_size < 1.25 * exact.stat().st_size
    for part in x[:1, :1], x[:, :2], x:
        wanted = expected(exact, part.copy())
        error = np.linalg.norm(rvgraph.run("open.rvg", {"x": part}) - wanted) / np.linalg.norm(wanted)
        assert error < (3e-3 if (bits, level) == (4, 4) else 3e-5)
