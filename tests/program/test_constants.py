"""Defaults, sparse tensors, and constants of types that graphs lack."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

X = np.float32([1, 2])


def test_a_default_is_a_constant_unless_it_is_given(rvgraph, model):
    path = model("(float[2] x, float[1] k = {5}) => (float[2] y) { y = Mul(x, k) }")
    np.testing.assert_array_equal(rvgraph.run(path, {"x": X}), [5, 10])
    np.testing.assert_array_equal(rvgraph.run(path, {"x": X, "k": np.float32([3])}), [3, 6])
    rvgraph("compile", path, "--shape", "k=1", "-o", "open.rvg")
    np.testing.assert_array_equal(rvgraph.run("open.rvg", {"x": X, "k": np.float32([4])}), [4, 8])


@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [2, 0]], [1, 6]])
def test_a_sparse_initializer_becomes_dense(rvgraph, model, indices):
    path = model("(float[2] x) => (float[3, 2] y) { y = Add(x, w) }")
    proto = onnx.load(path)
    parts = numpy_helper.from_array(np.float32([10, 20]), "w"), numpy_helper.from_array(np.int64(indices))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [3, 2]))
    onnx.save(proto, path)
    if indices == [1, 6]:
        assert "index 1 is outside" in rvgraph("explain", path, status=1)
    else:
        np.testing.assert_array_equal(rvgraph.run(path, {"x": X}), [[1, 12], [1, 2], [21, 2]])


def test_shape_arithmetic_is_exact_in_its_own_type(rvgraph, model):
    """In float, 100 * 0.29 is 29. In float16, 2048 + 1 is 2048."""
    path = model("""(float[100] x) => (float[?, ?, ?, ?] y)
        <double ratio = {0.29}, float[1] big = {2048}, float[1] one = {1}, uint16[1] most = {65535},
         uint16[1] four = {4}, int16[2] signed = {-5, 7}, int64[1] at = {0}> {
        shape = Shape(x)
        wide = Cast <to = 11> (shape)
        scaled = Mul(wide, ratio)
        floor = Floor(scaled)
        a = Cast <to = 7> (floor)
        big16 = Cast <to = 10> (big)
        one16 = Cast <to = 10> (one)
        sum = Add(big16, one16)
        rest = Sub(sum, big16)
        next = Add(rest, one16)
        b = Cast <to = 7> (next)
        wrapped = Add(most, four)
        c = Cast <to = 7> (wrapped)
        picked = Gather(signed, at)
        positive = Neg(picked)
        unsigned = Cast <to = 13> (positive)
        d = Cast <to = 7> (unsigned)
        all = Concat <axis = 0> (a, b, c, d)
        y = ConstantOfShape(all)
    }""")
    assert rvgraph.run(path, {"x": np.zeros(100, np.float32)}).shape == (28, 1, 3, 5)


def test_a_table_may_be_made_in_double(rvgraph, model):
    path = model("""(float[4] x) => (float[4] y, bool[4] z)
        <double a = {0}, double b = {1}, double c = {0.25}, double base = {1e9}> {
        steps = Range(a, b, c)
        angles = Pow(base, steps)
        sines = Sin(angles)
        table = CastLike(sines, x)
        y = Mul(x, table)
        wide = Cast <to = 11> (x)
        z = IsInf(wide)
    }""")
    x = np.float32([np.inf, 1, 2, 3])
    y = rvgraph.run(path, {"x": x}, "--output", "z=z.npy")
    np.testing.assert_allclose(y, x * np.sin(1e9 ** np.arange(0, 1, 0.25)), rtol=1e-6)
    np.testing.assert_array_equal(np.load(rvgraph.folder / "z.npy"), np.isinf(x))


def test_a_sum_of_exponentials_in_double_does_not_overflow(rvgraph, model):
    path = model("""(float[2, 3] x) => (float[2] y) <int64[1] axes = {1}> {
        wide = Cast <to = 11> (x) terms = Exp(wide) sums = ReduceSum <keepdims = 0> (terms, axes)
        logarithms = Log(sums) y = CastLike(logarithms, x) }""")
    x = np.float32([[300, 301, 2], [-400, -401, -np.inf]])
    np.testing.assert_allclose(rvgraph.run(path, {"x": x}), np.log(np.exp(np.float64(x)).sum(1)), rtol=1e-6)


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Mul(wide, k)",
        "t = Erf(k)",
        "t = Softmax(k)",
        "t = Concat <axis = 0> (k, wide)",
        "t = Exp(wide)",
        "t = Log(wide)",
        "t = ReduceSum(wide)",
        "e = Exp(wide) t = Add(e, e)",
        "e = Exp(wide) t = Cast <to = 11> (e)",
        "e = Exp(wide) t = IsInf(e)",
    ],
)
def test_computing_in_double_is_refused_by_name(rvgraph, model, nodes):
    path = model(f"""(float[2] x) => (float[?] y) <double[1] k = {{0.1}}> {{
        wide = Cast <to = 11> (x) {nodes} y = Cast <to = 1> (t) }}""")
    assert "data type double" in rvgraph("explain", path, status=1)
