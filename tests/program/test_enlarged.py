"""A pointwise convolution goes ahead of a nearest Resize in its partition, also through a Concat."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

RULE = "rules: {r: {fuse: 'Interpolate -> Concat? -> Convolution -> post', absorb: feeders, tile: 2}}"
RESIZE = 'Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
OUTPUTS, SMALL_CHANNELS = 19, 21


def save_neck(model, parts, small, large, window="", taps=1, more=""):
    """`parts` gives the channels of each part of the source, with None for the enlarged one."""
    names = ["big" if channels is None else f"s{i}" for i, channels in enumerate(parts)]
    shapes = {"x": [2, SMALL_CHANNELS, *small]}
    shapes |= {name: [2, channels, *large] for name, channels in zip(names, parts, strict=True) if channels}
    ports = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    joined = f"Concat<axis = 1>({', '.join(names)})" if len(parts) > 1 else "Identity(big)"
    path = model(f"""({ports}) => (float[{", ".join("?" * (2 + len(small)))}] y) {{
        big = {RESIZE}(x, "", "", sizes) joined = {joined} c = Conv{window}(joined, w, b) {more or "y = Relu(c)"} }}""")
    random = np.random.default_rng(0)
    channels = sum(part or SMALL_CHANNELS for part in parts)
    constants = {
        "sizes": np.int64([2, SMALL_CHANNELS, *large]),
        "w": random.standard_normal((OUTPUTS, channels, *[taps] * len(small)), np.float32),
        "b": random.standard_normal(OUTPUTS, np.float32),
    }
    proto = onnx.load(path)
    proto.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in constants.items())
    onnx.save(proto, path)
    (path.parent / "mine.yaml").write_text(RULE)
    return path, {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def check(rvgraph, path, inputs):
    """Compares the values, and gives the flops of the convolutions."""
    wanted = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    np.testing.assert_allclose(rvgraph.run(path, inputs, "--patterns", "mine.yaml"), wanted, atol=1e-4)
    report = rvgraph.json("explain", path, "--patterns", "mine.yaml")
    steps = [step for part in report["partitions"] for outer in part["steps"] for step in outer.get("steps", [outer])]
    return sum(step["flops"] for step in steps if step["primitive"] == "convolution")


@pytest.mark.parametrize("parts", [[None], [None, 7], [3, None], [5, None, 9]])
@pytest.mark.parametrize(
    ("small", "large"),
    [((5, 7), (10, 14)), ((4, 5), (12, 5)), ((5, 6), (8, 11)), ((9,), (27,)), ((2, 3, 2), (4, 6, 4))],
)
def test_the_enlarged_part_is_convolved_while_it_is_small(rvgraph, model, parts, small, large):
    flops = check(rvgraph, *save_neck(model, parts, small, large))
    products = SMALL_CHANNELS * np.prod(small) + sum(part or 0 for part in parts) * np.prod(large)
    assert flops == pytest.approx(2 * 2 * OUTPUTS * products, rel=0.1)


@pytest.mark.parametrize(
    "change",
    [
        {"taps": 3},
        {"window": "<strides = [2, 2]>"},
        {"window": "<pads = [1, 0, 0, 1]>"},
        {"more": "m = ReduceMax(big) y = Add(c, m)"},
        {"more": "m = ReduceMax(joined) y = Add(c, m)"},
    ],
)
def test_other_windows_and_other_readers_keep_their_values(rvgraph, model, change):
    check(rvgraph, *save_neck(model, [None, 7], (5, 7), (10, 14), **change))


def test_a_compiled_file_gives_back_the_weights_that_were_split(rvgraph, model, tmp_path):
    path, _ = save_neck(model, [5, None, 9], (5, 7), (10, 14))
    rvgraph("compile", path, "--target", "rv64gcv_zvl512b", "-o", "other.rvg")
    for source, name in (path, "direct.rvg"), ("other.rvg", "moved.rvg"):
        rvgraph("compile", source, "--target", "generic", "-o", name)
    assert (tmp_path / "moved.rvg").read_bytes() == (tmp_path / "direct.rvg").read_bytes()
