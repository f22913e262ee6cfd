"""The operators that ONNX Runtime's optimisers and quantisers write: their results, their steps, and their refusals."""

import numpy as np
import onnx.parser
import pytest
from test_quantized_weights import expected, save

RANDOM = np.random.default_rng(0)
f32, s8, u8 = np.float32, np.int8, np.uint8


def floats(*shape):
    return RANDOM.uniform(-0.5, 0.5, shape).astype(f32)


def codes(*shape):
    return RANDOM.integers(-60, 60, shape, s8)


CONSTANTS = {
    **{"words": floats(20, 16), "places": floats(12, 16), "g": floats(16), "b": floats(16), "w": floats(16, 16)},
    **{"w3": floats(16, 48), "b3": floats(48), "filters": floats(16, 16, 1, 1), "q_filters": codes(16, 16, 1, 1)},
    **{"q_w": codes(16, 16), "q_w3": codes(16, 48), "q_gates": codes(1, 16, 64), "q_b": codes(16).astype(np.int32)},
    **{"s": f32(0.00391), "t": f32(0.00713), "z": u8(120), "none": s8(0), "s1": f32([0.004]), "none1": s8([0])},
}
IDS, ROWS, IMAGE = RANDOM.integers(3, size=(2, 9), dtype=np.int32), floats(2, 9, 16), floats(1, 16, 16, 16)

# An input, the nodes with ONNX Runtime's domain written as @, and how many steps may move data.
MODELS = {
    "encoder": (
        IDS,
        """e, ends = @EmbedLayerNormalization(x, "", words, places, "", g, b, x)
        a = @Attention <num_heads = 2> (e, w3, b3, ends)
        p = @FusedMatMul <alpha = 0.5, transB = 1> (a, w)
        h = @BiasGelu(p, b)
        o = MatMul(h, w)
        y = @SkipLayerNormalization(o, e, g, b, b)""",
        10,
    ),
    "convolution": (
        IMAGE,
        """c = @FusedConv <activation = "Clip", activation_params = [-0.1, 0.3]> (x, filters, b, x)
        y = @QuickGelu(c)""",
        1,
    ),
    "operator_form": (
        IMAGE,
        """q = QuantizeLinear(x, s, z)
        c = @QLinearConv <channels_last = 1> (q, s, z, q_filters, s, none, t, z, q_b)
        gate = @QLinearSigmoid(c, t, z, t, z)
        m = @QLinearMul(c, t, z, gate, t, z, s, z)
        a = @QLinearAdd(m, s, z, q, s, z, t, z)
        j = @QLinearConcat <axis = 0> (t, z, a, t, z, q, s, z)
        p = @QLinearGlobalAveragePool <channels_last = 1> (j, t, z, s, z)
        f = Flatten(p)
        y = @QGemm <transB = 1> (f, s, z, q_w, s, none, q_b)""",
        6,
    ),
    "dynamic": (
        ROWS,
        """q, scale, zero = DynamicQuantizeLinear(x)
        a = @QAttention <num_heads = 2, unidirectional = 1> (q, q_w3, b3, scale, s, "", zero, none)
        p = @DynamicQuantizeMatMul(a, q_w, s, none, b)
        r = @MatMulIntegerToFloat(q, q_w, scale, s, zero, none, b)
        y = Add(p, r)""",
        13,
    ),
    "recurrent": (
        floats(3, 1, 16),
        'y = @DynamicQuantizeLSTM <hidden_size = 16> (x, q_gates, q_gates, "", "", "", "", "", s1, none1, s1, none1)',
        11,
    ),
}


def saved(path, x, text, dims=None):
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text.replace('@', 'com.microsoft.')} }}").node
    read = {name for node in nodes for name in node.input}
    return save(path, nodes, x, {name: np.asarray(CONSTANTS[name]) for name in read & CONSTANTS.keys()}, dims)


def moving_steps(report):
    steps = [inner for part in report["partitions"] for step in part["steps"] for inner in step.get("steps", [step])]
    return [step["primitive"] for step in steps if step["kernel"] != "none"]


@pytest.mark.parametrize("name", MODELS)
def test_results_and_steps(rvgraph, tmp_path, name):
    x, text, steps = MODELS[name]
    path = saved(tmp_path / "model.onnx", x, text)
    np.testing.assert_allclose(rvgraph.run(path, {"x": x}), expected(path, x), atol=2e-5)
    assert len(moving_steps(rvgraph.json("explain", path, "--target", "rv64gcv_zvl256b"))) <= steps


def test_an_encoder_is_one_entry_for_as_many_tokens_as_it_has_positions(rvgraph, tmp_path):
    x, text, _ = MODELS["encoder"]
    path = saved(tmp_path / "model.onnx", x, text, ["batch", "length"])
    rvgraph("compile", path, "--dim", "batch=1..3", "--dim", "length=1..50", "-o", "model.rvg")
    assert [dim["high"] for dim in rvgraph.json("explain", "model.rvg")["dims"]] == [3, 12]
    np.testing.assert_allclose(rvgraph.run("model.rvg", {"x": x}), expected(path, x), atol=2e-5)


def test_pooling_in_blocks_of_channels_needs_no_block_size(rvgraph, tmp_path):
    text = """i = @nchwc.ReorderInput(x) p = @nchwc.MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (i)
        y = @nchwc.ReorderOutput <channels = 16, channels_last = 1> (p)"""
    got = rvgraph.run(saved(tmp_path / "model.onnx", IMAGE, text), {"x": IMAGE})
    np.testing.assert_array_equal(got, IMAGE.reshape(1, 16, 8, 2, 8, 2).max((3, 5)).transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("x", "text", "message"),
    [
        (IMAGE, "y = @nchwc.Conv(x, filters)", "save it with ORT_ENABLE_EXTENDED"),
        (IMAGE, "i = @nchwc.ReorderInput(x) p = Add(i, b) y = @nchwc.ReorderOutput(p)", "ORT_ENABLE_EXTENDED"),
        (IMAGE, 'y = @FusedConv <activation = "Loop"> (x, filters)', "the activation Loop is not supported"),
        (IMAGE, 'y = @FusedConv <activation = "Clip"> (x, filters)', "activation_params does not suit"),
        (ROWS, "y = @Attention <num_heads = 2> (x, w, b)", "do not part into heads of queries, keys and values"),
        (ROWS, "y = @Attention <num_heads = 2, do_rotary = 1> (x, w3, b3)", "do_rotary is not supported"),
    ],
)
def test_refusals(rvgraph, tmp_path, x, text, message):
    assert message in rvgraph("explain", saved(tmp_path / "model.onnx", x, text), status=1)
