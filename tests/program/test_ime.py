"""The matrix instructions, on a K1 core where they work, are illegal, or give wrong sums."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from conftest import RUNNER
from onnx import helper
from onnxruntime import quantization
from test_quantized_weights import WIDTH, blocks, expected, product, save

pytestmark = pytest.mark.skipif(not RUNNER, reason="it needs the cycle model")
K1 = "rv64gcv_zvl256b_xsmtvdot:x60"


@pytest.fixture
def core(monkeypatch):
    return partial(monkeypatch.setenv, "IME")


def image(height, width):
    return np.random.default_rng(0).standard_normal((1, 3, height, width), np.float32)


def network(path, dims):
    """Three quantised convolutions, of which the last has a residual."""
    random = np.random.default_rng(1)
    shapes = {"first": (24, 3, 3, 3), "second": (24, 24, 3, 3), "third": (24, 24, 3, 3)}
    constants = {name: random.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()}
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["stem"], strides=[2, 2], pads=[1] * 4),
        helper.make_node("MaxPool", ["stem"], ["a"], kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("Conv", ["a", "second"], ["b"], pads=[1] * 4),
        helper.make_node("Conv", ["b", "third"], ["c"], pads=[1] * 4),
        helper.make_node("Add", ["c", "a"], ["y"]),
    ]
    model = onnx.shape_inference.infer_shapes(onnx.load(save(path, nodes, image(1, 1), constants, dims)))
    sizes = [size if isinstance(size, int) else 16 for size in dims[2:]]
    calibration = SimpleNamespace(get_next=partial(next, iter([{"x": image(*sizes)}]), None))
    quantization.quantize_static(model, path, calibration, per_channel=True)
    return path


def test_a_file_for_them_gives_the_same_bits_on_every_core(rvgraph, core, tmp_path):
    path, x = network(tmp_path / "net.onnx", [1, 3, 18, 22]), image(18, 22)
    rvgraph("compile", path, "--target", K1, "-o", "net.rvg")
    results = []
    for kind in "on", "off", "faulty":
        core(kind)
        results.append(rvgraph.run("net.rvg", {"x": x}, "--threads", "3"))
    assert np.array_equal(results[0], results[1]) and np.array_equal(results[0], results[2])
    np.testing.assert_allclose(results[0], expected(path, x), atol=np.ptp(results[0]) / 100)


@pytest.mark.parametrize(("kind", "why"), [("on", None), ("off", "illegal"), ("faulty", "known-answer test")])
def test_native_has_them_only_where_they_work(rvgraph, core, tmp_path, kind, why):
    core(kind)
    text = rvgraph("explain", network(tmp_path / "net.onnx", [1, 3, 8, 8]))
    assert ("_xsmtvdot" in text) == ("convolution (ime" in text) == (why is None)
    assert [why in line for line in text.splitlines() if "no matrix instructions" in line] == [True] * bool(why)


def test_a_loop_over_open_dimensions_keeps_the_bits(rvgraph, core, tmp_path):
    path, x = network(tmp_path / "net.onnx", [1, 3, "h", "w"]), image(121, 15)
    words = "--dim", "h=1..800", "--dim", "w=1..800"
    core("on")
    text = rvgraph("explain", path, *words)
    assert text.count("convolution (ime") == 3 and "loop  over" in text
    with_them = rvgraph.run(path, {"x": x}, *words, "--threads", "2")
    core("")
    assert np.array_equal(with_them, rvgraph.run(path, {"x": x}, *words))


@pytest.mark.parametrize(("block", "has_zeros", "rows"), [(32, False, 13), (64, True, 13), (32, False, 3)])
def test_4_bit_products_are_as_exact_as_onnx_runtimes(rvgraph, core, tmp_path, block, has_zeros, rows):
    constants, x = blocks(block, has_zeros), np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
    exact, rounded = (
        save(
            tmp_path / f"{level}.onnx",
            [product("x", constants, block_size=block, accuracy_level=level)],
            x,
            constants,
            ["rows", WIDTH],
        )
        for level in (1, 4)
    )
    core("on")
    assert "smt.vmadot" in rvgraph("explain", rounded, "--dim", "rows=1..40", "--format", "asm")
    wanted, got = expected(exact, x), rvgraph.run(rounded, {"x": x}, "--dim", "rows=1..40")
    assert np.linalg.norm(got - wanted) < 1.05 * np.linalg.norm(expected(rounded, x) - wanted)
