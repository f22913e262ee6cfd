"""Recurrent layers over many steps, open lengths and chunks, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import HAS_DEBIANS_PEERS
from onnx import helper, numpy_helper

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STATES = {"RNN": "h", "GRU": "h", "LSTM": "hc"}
DEPTH, WIDTH = 5, 19
ACTIVATIONS = {
    "activations": ["HardSigmoid", "Elu", "ScaledTanh", "Affine", "LeakyRelu", "ThresholdedRelu"],
    "activation_alpha": [0.3, 0.7, 1.2, 0.1, 0.4, -0.1],
    "activation_beta": [0.4, 0.6, 0.5],
}


def floats(random, *shape):
    return random.uniform(-0.5, 0.5, shape).astype(np.float32)


def save_layer(path, kind, random, steps, batch, *, lengths=False, peepholes=False, **attributes):
    """Its inputs are x, the first states h0 and c0, and the lengths n. Its outputs are y, h and c."""
    directions = 1 + (attributes.get("direction") == "bidirectional")
    rows, states = GATES[kind] * WIDTH, STATES[kind]
    shapes = {"w": (rows, DEPTH), "r": (rows, WIDTH), "b": (2 * rows,)} | ({"p": (3 * WIDTH,)} if peepholes else {})
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [steps, batch, DEPTH])]
    inputs += [
        helper.make_tensor_value_info(f"{s}0", onnx.TensorProto.FLOAT, [directions, batch, WIDTH]) for s in states
    ]
    inputs += [helper.make_tensor_value_info("n", onnx.TensorProto.INT32, [batch])] * lengths
    names = ["x", "w", "r", "b", "n" * lengths, *(f"{s}0" for s in states), *"p" * peepholes]
    graph = helper.make_graph(
        [helper.make_node(kind, names, ["y", *states], hidden_size=WIDTH, **attributes)],
        "layer",
        inputs,
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "y" + states],
        [numpy_helper.from_array(floats(random, directions, *shape), name) for name, shape in shapes.items()],
    )
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def draw_inputs(random, kind, steps, batch, directions=1):
    return {"x": floats(random, steps, batch, DEPTH)} | {
        f"{s}0": floats(random, directions, batch, WIDTH) for s in STATES[kind]
    }


def run_all(rvgraph, path, kind, inputs, *words):
    states = [word for s in STATES[kind] for word in ("--output", f"{s}={s}.npy")]
    y = rvgraph.run(path, inputs, *words, *states)
    return [y, *(np.load(rvgraph.folder / f"{s}.npy") for s in STATES[kind])]


def assert_agree(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNN", {"direction": "reverse", "activations": ["Relu"]}),
        ("RNN", {"direction": "bidirectional", "lengths": True}),
        ("GRU", {"direction": "bidirectional", "clip": 0.4}),
        ("GRU", {"linear_before_reset": 1, "lengths": True, "activations": ["Tanh", "Sigmoid"]}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "direction": "bidirectional", **ACTIVATIONS}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"]}),
        ("LSTM", {"direction": "bidirectional", "lengths": True, "peepholes": True}),
    ],
)
def test_layers_agree_with_onnx_runtime(rvgraph, tmp_path, kind, options, is_open):
    if HAS_DEBIANS_PEERS and kind == "RNN" and options.get("lengths"):
        pytest.skip("ONNX Runtime 1.21 disagrees here with the pinned release")
    random = np.random.default_rng(0)
    path = save_layer(tmp_path / "layer.onnx", kind, random, "steps", "batch", **options)
    session = onnxruntime.InferenceSession(path)
    if is_open:
        rvgraph("compile", path, "--dim", "steps=0..9", "--dim", "batch=0..4", "-o", path := "layer.rvg")
    for steps, batch in (1, 3), (6, 1), (9, 4):
        inputs = draw_inputs(random, kind, steps, batch, 1 + (options.get("direction") == "bidirectional"))
        if options.get("lengths"):
            inputs["n"] = random.integers(0, steps + 1, batch, np.int32)
        assert_agree(run_all(rvgraph, path, kind, inputs), session.run(None, inputs))


@pytest.mark.parametrize("kind", GATES)
def test_chunks_with_a_state_give_what_the_whole_sequence_does(rvgraph, tmp_path, kind):
    random = np.random.default_rng(1)
    path = save_layer(tmp_path / "layer.onnx", kind, random, "steps", 2)
    inputs, parts = draw_inputs(random, kind, 8, 2), []
    expected = onnxruntime.InferenceSession(path).run(None, inputs)
    rvgraph("compile", path, "--dim", "steps=0..4", *(f"--state={s}={s}0" for s in STATES[kind]), "-o", "layer.rvg")
    for chunk in np.split(inputs["x"], [3, 3, 7]):
        y, *states = run_all(rvgraph, "layer.rvg", kind, inputs | {"x": chunk})
        inputs |= {f"{s}0": state for s, state in zip(STATES[kind], states, strict=True)}
        parts.append(y)
    assert_agree([np.concatenate(parts), *states], expected)


def test_a_file_does_not_grow_with_the_steps(rvgraph, tmp_path):
    path = save_layer(tmp_path / "layer.onnx", "LSTM", np.random.default_rng(2), "steps", 1, lengths=True)
    sizes = []
    for steps in 64, 1_000_000:
        rvgraph("compile", path, "--dim", f"steps={steps}", "-o", "layer.rvg")
        sizes.append((tmp_path / "layer.rvg").stat().st_size)
    assert sizes[1] <= sizes[0] + 4096


def test_reports_show_the_scan(rvgraph, tmp_path):
    path = save_layer(tmp_path / "layer.onnx", "LSTM", np.random.default_rng(3), 50, 1)
    assert "scan  of 50 turns\n    step  matmul" in rvgraph("explain", path)
    assert "those of all 50 turns" in rvgraph("bench", path, "--runs", "1")
    steps = [step for partition in rvgraph.json("explain", path)["partitions"] for step in partition["steps"]]
    scans = [(step["scan_steps"], step["turns"], step["flops"]) for step in steps if "turns" in step]
    assert scans == [(2, 50, 50 * 2 * 3 * WIDTH * WIDTH)]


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
