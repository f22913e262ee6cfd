"""Operators that rank, accumulate and scatter, against ONNX Runtime, or onnx's reference where that has none."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from program import run
from test_operators import Model, f16, f32, grid, s8, s32, s64, u8


@pytest.fixture
def m(tmp_path):
    return Model(tmp_path / "model.onnx")


def tied(m, dtype, *shape):
    return m.random.integers(0 if dtype is u8 else -20, 20, shape).astype(dtype)


def channels_last(m, values):
    return m.add("Transpose", m.input(values.transpose(0, 2, 3, 1).copy()), perm=[0, 3, 1, 2], shown=False)


@pytest.mark.parametrize("dtype", [f32, f16, s32, s64])
def test_top_k(m, dtype):
    values = tied(m, dtype, 2, 20, 3, 300)
    for x in m.input(values), channels_last(m, values):
        for case in grid(axis=[0, 1, -2, -1], largest=[0, 1]):
            for k in {1, 2, values.shape[case["axis"]]}:
                m.add("TopK", x, s64([k]), outputs=2, **case)
    m.add("TopK", m.input(tied(m, dtype, 9000)), s64([300]), outputs=2)
    m.add("TopK", x, s64([0]), outputs=2)
    m.check()


def test_top_k_of_nan_and_wide_integers(m):
    floats = m.random.choice(f32([np.nan, np.inf, -np.inf, 0, -0.0, 1]), (9, 500), p=[0.01, 0.01, 0.01, 0.3, 0.3, 0.37])
    for x in m.input(floats), m.input(floats[:, :30]), m.input(m.integers(s64, 2, 40) // 2**61 + 2**60):
        for k, largest in (1, 1), (12, 1), (3, 0), (30, 0):
            m.add("TopK", x, s64([k]), outputs=2, largest=largest)
    m.check()


def test_top_k_of_the_first_opset(m):
    m.add("TopK", m.input(m.floats(3, 50)), outputs=2, k=4)
    m.check(opset=9)


@pytest.mark.parametrize("dtype", [f32, s32, s8, u8])
def test_arg_extremes(m, dtype):
    values = tied(m, dtype, 2, 21, 5, 300)
    for x in m.input(values), channels_last(m, values):
        for case in grid(axis=[0, 1, 2, -1], select_last_index=[0, 1]):
            m.add("ArgMax", x, **case)
            m.add("ArgMin", x, keepdims=0, **case)
    m.check()


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax(m, opset):
    for axis in 0, 1, -1:
        m.add("Hardmax", m.input(tied(m, f32, 3, 40, 9)), axis=axis)
    m.check(opset)


@pytest.mark.parametrize("centres", [0, 1])
def test_non_max_suppression(m, centres):
    boxes, scores = m.input(tied(m, f32, 2, 700, 4)), m.input(tied(m, f32, 2, 3, 700))
    for limit, overlap, least in (5, 0.5, 10), (2**63 - 1, 0.25, None), (300, None, -5), (0, 0.5, 0), (9, 1, 30):
        given = [None if x is None else f32([x]) for x in (overlap, least)]
        m.add("NonMaxSuppression", boxes, scores, s64([limit]), *given, center_point_box=centres)
    given = m.input(s64([70])), m.input(f32([0.4])), m.input(f32([3]))
    m.add("NonMaxSuppression", boxes, scores, *given, center_point_box=centres)
    m.check()


@pytest.mark.parametrize("dtype", [f32, s32, s64])
def test_running_sums(m, dtype):
    values = m.floats(2, 40, 3, 300) if dtype is f32 else tied(m, dtype, 2, 40, 3, 300)
    for x in m.input(values), channels_last(m, values):
        for axis in range(4):
            for case in grid(exclusive=[0, 1], reverse=[0, 1]):
                m.add("CumSum", x, s64(axis), **case)
    m.check(tolerance=0)


@pytest.mark.parametrize("dtype", [f32, u8])
def test_indices_of_max_pool(m, dtype):
    values = tied(m, dtype, 2, 3, 9, 11)
    windows = grid(kernel_shape=[[2, 2], [3, 2]], strides=[[1, 1], [2, 3]], storage_order=[0, 1])
    others = [{}, {"pads": [1, 0, 1, 1], "ceil_mode": 1}, {"dilations": [2, 1]}, {"auto_pad": "SAME_LOWER"}]
    for x in m.input(values), channels_last(m, values):
        for window in windows:
            for other in others:
                if "auto_pad" not in other or window["strides"] == [1, 1]:
                    m.add("MaxPool", x, outputs=2, **window, **other)
    m.add("MaxPool", m.input(tied(m, dtype, 2, 2, 30)), outputs=2, kernel_shape=[5], pads=[2, 2])
    m.add("MaxPool", m.input(tied(m, dtype, 1, 2, 4, 5, 6)), outputs=2, kernel_shape=[2, 3, 2], storage_order=1)
    m.check()


def test_max_unpool(m):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for shape, given in ((2, 3, 8, 10), []), ((1, 3, 9, 7), [s64([1, 3, 9, 7])]):
        pooled = m.add("MaxPool", m.input(m.floats(*shape)), outputs=2, **window)
        m.add("MaxUnpool", pooled, m.graph.node[-1].output[1], *given, **window)
    m.check()


@pytest.mark.parametrize("dtype", [f32, s64, s8])
def test_scatters_that_reduce(m, dtype):
    data, updates = m.input(tied(m, dtype, 6, 7, 40)), m.input(tied(m, dtype, 5, 7, 33))
    shared = m.add("Expand", m.input(m.random.integers(-6, 6, (5, 7, 1))), s64([5, 7, 33]), shown=False)
    for reduction in "none", "add", "mul", "max", "min":
        for axis in range(3):
            for indices in m.input(m.random.integers(-6, 6, (5, 7, 33))), shared:
                m.add("ScatterElements", data, indices, updates, axis=axis, reduction=reduction)
        for depth in 1, 2, 3:
            tuples = m.input(m.random.integers(-6, 6, (3, 2, depth)))
            m.add("ScatterND", data, tuples, m.input(tied(m, dtype, 3, 2, *(7, 40)[depth - 1 :])), reduction=reduction)
    m.check()


def test_scatters_of_booleans_and_of_the_first_opset(m, tmp_path):
    indices = m.random.integers(0, 4, (6, 5))
    for reduction in "add", "mul":
        m.add("ScatterElements", m.input(m.floats(4, 5) > 0), indices, m.floats(6, 5) > 0.3, reduction=reduction)
    m.check()
    old = Model(tmp_path / "old.onnx")
    old.add("Scatter", old.input(m.floats(4, 5)), indices, m.floats(6, 5))
    old.check(opset=9)


@pytest.mark.parametrize("dtype", [f32, s32])
def test_the_newest_forms(m, dtype):
    data = m.input(tied(m, dtype, 4, 5))
    m.add("ScatterElements", data, m.random.integers(0, 4, (6, 5)), tied(m, dtype, 6, 5), reduction="mean")
    m.add("ScatterND", data, s32([[1], [3], [1]]), tied(m, dtype, 3, 5), reduction="mean")
    m.add("ScatterND", data, np.zeros((2, 0), s64), tied(m, dtype, 2, 4, 5), reduction="add")
    for case in grid(exclusive=[0, 1], reverse=[0, 1]):
        m.add("CumProd", data, s64(1), **case)
    model = helper.make_model(m.graph, ir_version=10, opset_imports=[helper.make_opsetid("", 29)])
    onnx.save(model, m.path)
    for got, wanted in zip(run(m.path, m.feeds), ReferenceEvaluator(model).run(None, m.feeds), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-6, strict=True)
