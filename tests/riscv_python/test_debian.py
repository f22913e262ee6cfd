"""What is particular to Debian 13 on riscv64: RVV kernels, PyTorch 2.6, and no ml_dtypes."""

import copy
from importlib.util import find_spec

import onnx
import onnx.parser
import pytest
import rvgraph
import torch
from torch import nn
from torch.testing import assert_close
from torch_networks import minilm_layer, resnet10

without_ml_dtypes = pytest.mark.skipif(bool(find_spec("ml_dtypes")), reason="ml_dtypes is installed")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(model, **options):
    coverage = []
    options["on_compile"] = coverage.append
    return torch.compile(model, backend="rvgraph", fullgraph=True, options=options), coverage


def assert_all_on_rvv(coverage):
    steps = [step for each in coverage for graph in each.graphs for step in graph.explain().steps]
    kernels = {inner["kernel"] for step in steps for inner in step.get("steps", [step])}
    assert kernels - {"none"} == {"rvv"}
    assert not [each.left for each in coverage if each.left]


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_a_convolutional_network(freeze):
    model, images = resnet10(width=12, size=67)
    model.train()(torch.randn(4, 3, 40, 40) + 1)  # so that the batch norms have statistics
    fast, coverage = compiled(model.eval(), freeze=freeze)
    assert_close(fast(images), model(images), atol=1e-5, rtol=1e-4)
    assert_all_on_rvv(coverage)


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_an_encoder_layer_at_changing_lengths(freeze):
    model, tokens = minilm_layer(width=128, tokens=37)
    fast, coverage = compiled(model, freeze=freeze)
    for length in 37, 20, 9:
        x = tokens[:, :length].clone()
        assert_close(fast(x), model(x), atol=1e-5, rtol=1e-4)
    assert_all_on_rvv(coverage)


def test_gradients():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 36, 20), nn.LayerNorm(20))
    twin, x, weights = copy.deepcopy(model), torch.randn(2, 3, 8, 8), torch.randn(2, 20)
    fast, coverage = compiled(twin)
    for each in model, fast:
        each(x).backward(weights)
    for ours, theirs in zip(twin.parameters(), model.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)
    assert any("aten.convolution_backward.default" in each.taken for each in coverage)


@without_ml_dtypes
@torch.no_grad()
def test_bf16_stays_with_pytorch():
    model, x = nn.Linear(8, 8).bfloat16(), torch.randn(2, 8).bfloat16()
    fast, coverage = compiled(model)
    assert_close(fast(x), model(x))
    assert coverage[0].left and not coverage[0].taken


@without_ml_dtypes
def test_a_bf16_port_names_the_missing_package(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> graph (float[2] x) => (bfloat16[2] y) { y = Cast<to = 16>(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    with pytest.raises(rvgraph.UnsupportedError, match="NumPy has no bf16 without the package ml_dtypes"):
        rvgraph.load(tmp_path / "model.onnx").run({"x": [1, 2]})
