"""Recurrent layers over many steps, and with lengths that arrive at run time."""

import numpy as np
import onnxruntime
import pytest


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_state_in_f16_is_not_rounded_between_steps(rvgraph, model, kind, gates):
    shapes = {"x": [30, 3, 8], "w": [1, gates * 8, 8], "r": [1, gates * 8, 8]}
    random = np.random.default_rng(0)
    inputs = {name: random.standard_normal(shape).astype(np.float16) for name, shape in shapes.items()}

    def layer(dtype):
        ports = ", ".join(f"{dtype}{shape} {name}" for name, shape in shapes.items())
        return model(f"({ports}) => ({dtype}[30, 1, 3, 8] y) {{ y = {kind}<hidden_size = 8>(x, w, r) }}")

    wide = {name: values.astype(np.float32) for name, values in inputs.items()}
    expected = onnxruntime.InferenceSession(layer("float")).run(None, wide)[0]
    np.testing.assert_allclose(rvgraph.run(layer("float16"), inputs), expected, rtol=2**-10, atol=1e-4)


@pytest.mark.parametrize("length", [-3, -1, 3])
def test_a_length_out_of_range_is_refused(rvgraph, model, tmp_path, length):
    path = model(
        "(int32[1] n) => (float[2, 1, 1, 1] y) <float[2, 1, 1] x = {1, 2}, float[1, 1, 1] w = {1}>"
        '{ y = RNN(x, w, w, "", n) }'
    )
    np.save(tmp_path / "n.npy", np.int32([length]))
    assert "out of range" in rvgraph("run", path, "--input", "n=n.npy", status=1)
