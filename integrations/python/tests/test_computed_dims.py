"""Dimensions that a program computes."""

import numpy as np
import onnx
import onnx.parser
import pytest
import rvgraph


@pytest.fixture
def path(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
    graph (float[4, length] x) => (int64[2, found] where, int64[total] steps) <int64 zero = {0}, int64 one = {1}> {
        where = NonZero(x)
        s = ReduceSum<keepdims = 0>(x)
        n = Cast<to = 7>(s)
        steps = Range(zero, n, one)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def check(network, length, scale):
    x = scale * np.random.default_rng(length).integers(0, 2, (4, length))
    outputs = network.run({"x": x})
    np.testing.assert_array_equal(outputs["where"], np.array(np.nonzero(x)), strict=True)
    np.testing.assert_array_equal(outputs["steps"], np.arange(x.sum()), strict=True)


def test_outputs_have_their_own_shapes_and_bounds_grow(path):
    model = rvgraph.load(path)
    for length, scale in (9, 1), (9, 0), (5, 1000), (30, 1), (30, 5000):
        check(model, length, scale)


def test_a_given_bound_holds_also_in_a_file(path, tmp_path):
    model = rvgraph.load(path)
    model.bound_computed("n", 0, 100)
    assert model.compile({"x": (4, 9)}).computed_dims == {"where": (0, 36), "n": (0, 100)}
    model.save(tmp_path / "model.rvg")
    for network in model, rvgraph.load(tmp_path / "model.rvg"):
        check(network, 9, 1)
        with pytest.raises(rvgraph.InvalidError, match=r"dimension 'n' is .*, outside its bounds of 0 to 100"):
            check(network, 9, 1000)
