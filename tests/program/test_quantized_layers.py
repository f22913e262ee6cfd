"""Layers as ONNX Runtime's static quantiser writes them, with scales that are no powers of two."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from test_quantized_weights import expected, save

CHANNELS = 72


def bottleneck(path, seed, activations):
    """x + SiLU(convolution(x)), and an input for it."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((1, 6, 5, CHANNELS), np.float32)
    constants = {
        "weights": random.standard_normal((CHANNELS, CHANNELS, 1, 1), np.float32) / 8,
        "bias": random.standard_normal(CHANNELS, np.float32),
    }
    nodes = [
        helper.make_node("Transpose", ["x"], ["image"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["image", "weights", "bias"], ["sums"]),
        helper.make_node("Sigmoid", ["sums"], ["gate"]),
        helper.make_node("Mul", ["sums", "gate"], ["gated"]),
        helper.make_node("Add", ["gated", "image"], ["added"]),
        helper.make_node("MaxPool", ["added"], ["y"], kernel_shape=[2, 2]),
    ]
    model = onnx.shape_inference.infer_shapes(onnx.load(save(path, nodes, x, constants)))
    calibration = SimpleNamespace(get_next=partial(next, iter([{"x": x}]), None))
    quantization.quantize_static(model, path, calibration, per_channel=True, activation_type=activations)
    return path, x


@pytest.mark.parametrize("activations", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
def test_results_differ_from_onnx_runtimes_only_at_a_rare_tie(rvgraph, tmp_path, activations):
    path, x = bottleneck(tmp_path / "layer.onnx", 0, activations)
    scale = next(numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer if t.name == "added_scale")
    units = np.abs(rvgraph.run(path, {"x": x}) - expected(path, x)) / scale
    assert np.count_nonzero(units) <= 4 and units.max() < 1.5


def test_layers_with_other_scales_have_the_same_kernels_and_no_stream(rvgraph, tmp_path):
    def product_kernels(seed):
        path, _ = bottleneck(tmp_path / f"{seed}.onnx", seed, quantization.QuantType.QInt8)
        listing = rvgraph("explain", path, "--target", "rv64gcv_zvl256b", "--format", "asm")
        return next(step for step in listing.split("# partition") if "convolution (direct" in step)

    kernels = product_kernels(1)
    assert "vluxei8" in kernels and "kernel epilogue" not in kernels
    assert kernels == product_kernels(2)
