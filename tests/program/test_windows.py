"""Loops over windows of one to three axes give ONNX Runtime's values, and the bits of separate steps."""

import numpy as np
import onnxruntime
import pytest

WINDOWS = [
    ((45,), "kernel_shape = [5], strides = [2], dilations = [2], pads = [3, 1]"),
    ((14,), "kernel_shape = [2], strides = [5]"),
    ((17, 7), "kernel_shape = [3, 2], strides = [2, 4], dilations = [3, 1], pads = [2, 0, 1, 0]"),
    ((4, 9, 3), "kernel_shape = [2, 3, 2], strides = [1, 2, 1], pads = [1, 1, 0, 0, 1, 1]"),
]


@pytest.mark.parametrize("op", ["Conv", "MaxPool", "AveragePool"])
@pytest.mark.parametrize(("size", "window"), WINDOWS)
def test_a_window_follows_a_convolution(rvgraph, model, tmp_path, op, size, window):
    taps = [int(tap) for tap in window[window.index("[") + 1 : window.index("]")].split(",")]
    shapes = {"x": [2, 3, *size], "w": [37, 3, *[1] * len(size)], "f": [37, 1, *taps]}
    ports = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    last = f"Conv<group = 37, {window}>(r, f)" if op == "Conv" else f"{op}<{window}>(r)"
    path = model(
        f"({ports}) => (float[{', '.join('?' * (2 + len(size)))}] y) {{ c = Conv(x, w) r = Relu(c) y = {last} }}"
    )
    inputs = {name: np.random.default_rng(0).standard_normal(shape, np.float32) for name, shape in shapes.items()}
    (tmp_path / "mine.yaml").write_text(
        "rules: {r: {fuse: Convolution -> ReLU -> (Convolution | pooling), tile: [2, 16]}}"
    )
    assert "loop  over" in rvgraph("explain", path, "--patterns", "mine.yaml")
    got = rvgraph.run(path, inputs, "--patterns", "mine.yaml")
    np.testing.assert_allclose(got, onnxruntime.InferenceSession(path).run(None, inputs)[0], atol=2e-5)
    assert got.tobytes() == rvgraph.run(path, inputs).tobytes()
