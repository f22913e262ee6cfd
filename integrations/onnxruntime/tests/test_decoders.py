"""Language models through the provider: lengths that grow, and caches in one buffer."""

import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
import tiny_decoder
from provider import device, placement, session

PROMPT, TEXT = [5, 17, 3], np.random.default_rng(0).integers(0, tiny_decoder.VOCABULARY, 2000).tolist()


def logging_session(path, config=None):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 1, 1
    return session(path, path.parent, config, options, threads="1")


def compilations(capfd):
    """The number of states in each."""
    log = capfd.readouterr().err
    assert "own kernels" not in log
    return [int(states) for states in re.findall(r"compiled \S+ with \d+ open dimensions and (\d+) states", log)]


def check_logits(step, path, text):
    peer, names = tiny_decoder.reference(path)
    got, wanted = (tiny_decoder.logits_along(each, names, PROMPT, text) for each in (step, peer))
    np.testing.assert_allclose(got, wanted, atol=2e-3)


def with_shared_caches(used, capacity):
    """As onnxruntime-genai does with past_present_share_buffer."""
    binding = used.io_binding()
    caches = [port.name for port in used.get_inputs() if port.name.startswith("past")]
    buffers = [ort.OrtValue.ortvalue_from_numpy(np.zeros((1, 1, capacity, tiny_decoder.HEAD), "f")) for _ in caches]

    def step(inputs):
        binding.clear_binding_outputs()
        binding.bind_output("logits")
        for name, buffer in zip(caches, buffers, strict=True):
            binding.bind_ortvalue_input(name, buffer)
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)
        for name, values in inputs.items():
            binding.bind_cpu_input(name, values)
        used.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    return step


@pytest.mark.parametrize("form", tiny_decoder.FORMS)
def test_2000_tokens_compile_a_few_times(tmp_path, capfd, form):
    path = tiny_decoder.save(tmp_path / "decoder.onnx", form)
    used = logging_session(path)
    check_logits(tiny_decoder.stepper(used)[0], path, TEXT)
    assert 2 <= len(compilations(capfd)) <= 12
    assert placement(used) == {"rvgraph": 1}


@pytest.mark.parametrize("form", ["plain", "grouped"])
def test_a_decoder_in_the_branches_of_a_flag_is_taken(tmp_path, capfd, form):
    """So exporters merge the decoders with and without a past."""
    path = tiny_decoder.save(tmp_path / "decoder.onnx", form)
    proto = onnx.load(path)
    graph, names = proto.graph, [port.name for port in proto.graph.output]
    branch = onnx.helper.make_graph(graph.node, "branch", [], graph.output)
    del graph.node[:]
    for port in graph.output:
        port.name += "_merged"
    outputs = [port.name for port in graph.output]
    graph.node.append(onnx.helper.make_node("If", ["flag"], outputs, then_branch=branch, else_branch=branch))
    graph.input.append(onnx.helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, [1]))
    onnx.save(proto, tmp_path / "merged.onnx")
    used = logging_session(tmp_path / "merged.onnx")

    def run(feed):
        return dict(zip(names, used.run(None, feed | {"flag": np.array([feed["input_ids"].size == 1])}), strict=True))

    check_logits(tiny_decoder.with_caches(run, [port.name for port in graph.input]), path, TEXT[:60])
    assert len(compilations(capfd)) <= 8
    assert placement(used) == {"rvgraph": 1}


@pytest.mark.parametrize("shares", [False, True])
def test_memory_follows_the_cache(tmp_path, resident_bytes, shares):
    """The caches of 2,000 tokens take half a megabyte."""
    path, options = tiny_decoder.save(tmp_path / "decoder.onnx", "grouped"), ort.SessionOptions()
    options.add_provider_for_devices([device()], {"threads": "1"})
    used = ort.InferenceSession(path, options)
    step = with_shared_caches(used, 2048) if shares else tiny_decoder.stepper(used)[0]
    for past in range(2000):
        if past == 20:
            before = resident_bytes()
        step(tiny_decoder.step_inputs(["input_ids", "attention_mask"], [1], past))
    assert resident_bytes() - before < 12e6


@pytest.mark.parametrize("form", ["grouped", "counted"])
def test_caches_in_one_buffer_are_states(tmp_path, capfd, form):
    path = tiny_decoder.save(tmp_path / "decoder.onnx", form)
    used = logging_session(path)
    check_logits(with_shared_caches(used, 2048), path, TEXT)
    assert compilations(capfd) == [0, 4, 4]
    check_logits(tiny_decoder.stepper(used)[0], path, TEXT[:20])
    check_logits(with_shared_caches(used, 30), path, TEXT[:27])


@pytest.mark.parametrize(
    "shapes", [[(1, 5), (1, 2), (1, 9)], [(200_000, 3), (1, 200_000), (3, 3)]], ids=["short", "outgrow memory"]
)
def test_dimensions_are_fixed_where_the_open_program_cannot_run(tmp_path, capfd, shapes):
    """An open axis must be as long as the border that wraps around it."""
    text = """<ir_version: 10, opset_import: ["": 21]> g (float[m, n] x) => (y) <int64[4] pads = {0, 3, 0, 0}> {
        y = Pad<mode = "wrap">(x, pads) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    used = logging_session(tmp_path / "model.onnx")
    for x in (np.random.default_rng(0).random(shape, "f") for shape in shapes):
        np.testing.assert_array_equal(used.run(None, {"x": x})[0], np.pad(x, ((0, 0), (3, 0)), "wrap"))
    assert compilations(capfd)


def test_a_product_of_4_bit_weights_is_taken(tmp_path):
    """ONNX Runtime fills in attributes that the model leaves out."""
    proto = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[rows, 32] x) => (float[rows, 2] y) <float[2] scales = {1, 2}> {
        y = com.microsoft.MatMulNBits<K = 32, N = 2, bits = 4, block_size = 32>(x, nines, scales) }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.full((2, 1, 16), 0x99, np.uint8), "nines"))
    used = session(proto.SerializeToString(), tmp_path)
    assert used.run(None, {"x": np.ones((3, 32), "f")})[0].tolist() == [[32, 64]] * 3
    assert placement(used) == {"rvgraph": 1}


@pytest.mark.parametrize("rows", [3, "N"])
@pytest.mark.parametrize("is_exported", [False, True])
def test_any_output_may_share_an_inputs_buffer(tmp_path, rows, is_exported):
    """`y` has the shape of `x`, and `z` has another."""
    text = f"""g (float[{rows}, 3] x) => (float[{rows}, 3] y, z) {{
        y = MatMul(x, x) t = Transpose(x) z = Flatten<axis = 0>(t) }}"""
    path, saved = tmp_path / "model.onnx", tmp_path / "saved.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}'), path)
    used = session(path, tmp_path, {"ep.context_enable": int(is_exported), "ep.context_file_path": saved})
    used = session(saved, tmp_path) if is_exported else used
    x = np.arange(9, dtype="f").reshape(3, 3)
    wanted = {"y": x @ x, "z": x.T.reshape(1, 9)}
    for shared, apart in ("y", "z"), ("z", "y"), ("y", "z"):
        binding, memory = used.io_binding(), x.copy()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, memory.ctypes.data)
        binding.bind_output(apart)
        binding.bind_output(shared, "cpu", 0, np.float32, wanted[shared].shape, memory.ctypes.data)
        used.run_with_iobinding(binding)
        np.testing.assert_array_equal(memory.ravel(), wanted[shared].ravel())
        np.testing.assert_array_equal(binding.get_outputs()[0].numpy(), wanted[apart])
