import gc
import os
import re
import shutil
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import rvgraph

RANDOM = np.random.default_rng(0)


@pytest.fixture
def digits(root):
    return root / "examples/digits/digits.onnx"


def pixels(count):
    return {"pixels": RANDOM.uniform(0, 16, (count, 1, 8, 8)).astype(np.float32)}


def one_op(kind, shape, dtype=np.float32, context=None):
    graph = rvgraph.Graph(context)
    graph.output("y", graph.op(kind, graph.input("x", shape, dtype)))
    return graph


def test_a_model_runs_with_changing_shapes_from_many_threads(digits):
    model, peer = rvgraph.load(digits), onnxruntime.InferenceSession(digits)
    batches = [pixels(1 + n % 5) for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        for batch, outputs in zip(batches, pool.map(model.run, batches), strict=True):
            np.testing.assert_allclose(outputs["probabilities"], peer.run(None, batch)[0], atol=2e-5, strict=True)


def test_a_default_is_an_input_only_where_it_is_given(tmp_path):
    text = "g (float[2] x, float[1] k = {5}) => (float[2] y) {y = Mul(x, k)}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}'), tmp_path / "scale.onnx")
    model, x = rvgraph.load(tmp_path / "scale.onnx"), np.float32([1, 2])
    assert (list(model.inputs), model.defaults) == (["x"], {"k"})
    for given, k in ({"k": np.float32([3])}, 3), ({}, 5), ({"k": np.float32([4])}, 4):
        np.testing.assert_array_equal(model.run({"x": x} | given)["y"], k * x)
    model.save(tmp_path / "scale.rvg", {"k": [1]})
    assert list(rvgraph.load(tmp_path / "scale.rvg").inputs) == ["x", "k"]
    overriding = model.overriding("k")
    del model
    np.testing.assert_array_equal(overriding.run({"x": x, "k": np.float32([7])})["y"], 7 * x)


def test_values_that_decide_shapes(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[6] x, int64[2] s) => (float[A, B] y) {y = Reshape(x, s)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "reshape.onnx")
    model = rvgraph.load(tmp_path / "reshape.onnx")
    for shape in (2, 3), (3, 2):
        np.testing.assert_array_equal(model.run({"x": range(6), "s": shape})["y"], np.arange(6).reshape(shape))


def test_a_graph_with_attributes_casts_and_several_outputs():
    graph = rvgraph.Graph()
    x = graph.input("x", (-1, 4))
    normalised, mean, _ = graph.op_with_outputs("LayerNorm", [x], [None] * 3, {"use_affine": False, "epsilon": 0.5})
    graph.output("y", graph.op("TypeCast", graph.op("StaticTranspose", normalised, order=[1, 0]), dtype=np.float16))
    graph.output("mean", mean)
    values = RANDOM.normal(size=(3, 4))
    outputs = graph.run({"x": values})
    expected = (values - values.mean(1, keepdims=True)) / np.sqrt(values.var(1, keepdims=True) + 0.5)
    np.testing.assert_allclose(outputs["y"], np.float16(expected.T), atol=2e-3, strict=True)
    np.testing.assert_allclose(outputs["mean"], values.mean(1), atol=1e-6)
    assert all(partition["steps"] for partition in graph.explain({"x": (3, 4)}).partitions)


def test_a_graph_may_grow_after_it_has_run():
    graph = one_op("Negate", [2])
    assert graph.run({"x": [1, 2]})["y"].tolist() == [-1, -2]
    graph.output("z", graph.constant([3.0]))
    assert graph.run({"x": [1, 2]})["z"].tolist() == [3]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "int4", "int8"])
def test_narrow_types_go_in_and_out(dtype):
    dtype = getattr(np, dtype, None) or getattr(pytest.importorskip("ml_dtypes"), dtype)
    values = np.arange(-7, 8).reshape(3, 5).astype(dtype)
    np.testing.assert_array_equal(one_op("Reorder", (3, 5), dtype).run({"x": values})["y"], values, strict=True)


def test_any_layout_of_an_input_gives_the_same():
    values = RANDOM.normal(size=(3, 4)).astype(np.float32)
    misaligned = np.frombuffer(b"\0" + values.tobytes(), np.float32, offset=1).reshape(3, 4)
    graph = one_op("Negate", (-1, -1))
    for x in values.T, values[::-1, ::2], values.astype(">f4"), misaligned, values.tolist(), values[:0]:
        np.testing.assert_array_equal(graph.run({"x": x})["y"], -np.float32(x))


def test_contiguous_arrays_are_not_copied():
    x = np.ones(1 << 20, np.float32)
    program = one_op("Negate", x.shape).compile()
    tracemalloc.start()
    program.run({"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes  # the output alone


def test_other_threads_run_while_a_program_does():
    graph = rvgraph.Graph(rvgraph.Context(threads=1))
    x = graph.input("x", (2048, 2048))
    graph.output("y", graph.op("MatMul", x, x))
    worker = threading.Thread(target=graph.compile().run, args=({"x": np.ones((2048, 2048), np.float32)},))
    ticks = [time.perf_counter()]
    worker.start()
    while worker.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(0.001)
    ticks.append(time.perf_counter())
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 2


@pytest.fixture
def busy_model(digits, monkeypatch):
    """It has compiled a batch of 1, and two threads want a batch of 2, which is being compiled."""
    model, compiling, finish, calls = rvgraph.load(digits), threading.Event(), threading.Event(), []
    model.run(pixels(1))
    compile_now = model._compile

    def compile_slowly(*arguments):
        if threading.current_thread() is not threading.main_thread():
            calls.append(arguments)
            compiling.set()
            assert finish.wait(10)
        return compile_now(*arguments)

    monkeypatch.setattr(model, "_compile", compile_slowly)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(model.run, pixels(2)) for _ in range(2)]
        assert compiling.wait(10)
        yield model
        finish.set()
    assert [len(run.result()["probabilities"]) for run in runs] == [2, 2] and len(calls) == 1


def test_other_shapes_do_not_wait_for_a_compilation(busy_model):
    started = time.monotonic()
    assert [len(busy_model.run(pixels(count))["probabilities"]) for count in (1, 3)] == [1, 3]
    assert time.monotonic() - started < 5


def test_a_child_that_is_forked_during_a_compilation_runs(busy_model):
    if not (child := os.fork()):
        try:
            signal.alarm(5)
            os._exit(sum(len(busy_model.run(pixels(count))["probabilities"]) for count in (1, 2)))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_a_program_outlives_all_that_made_it(digits):
    program = rvgraph.load(digits, rvgraph.Context()).compile({"pixels": (1, 1, 8, 8)})
    gc.collect()
    assert program.run(pixels(1))["probabilities"].sum() == pytest.approx(1)


def test_patterns_change_later_partitions():
    graph = rvgraph.Graph(rvgraph.Context())
    x = graph.input("x", (4, 4))
    graph.output("y", graph.op("SoftMax", graph.op("MatMul", x, x)))
    before = graph.compile()
    graph.context.add_pattern_text("rules: {mine: {fuse: MatMul -> SoftMax}}")
    assert [partition["pattern"] for partition in graph.explain().partitions] == ["mine"]
    assert graph.compile() is not before
    graph.context.enable_rule("mine", False)
    assert len(graph.explain().partitions) == 2


def test_suggested_patterns_make_a_loop():
    graph = rvgraph.Graph(rvgraph.Context("rv64gcv_zvl256b"))
    x, w = graph.input("x", (50000, 8)), graph.input("w", (8, 8))
    graph.output("y", graph.op("LayerNorm", graph.op("MatMul", x, w), keep_stats=False))
    assert [step["primitive"] for step in graph.explain().steps] == ["matmul", "normalization"]
    graph.context.add_pattern_text(graph.suggest_patterns())
    (loop,) = graph.explain().steps
    assert [step["primitive"] for step in loop["steps"]] == ["matmul", "normalization"]


def test_reports_show_in_a_notebook(digits):
    report = rvgraph.load(digits, rvgraph.Context("rv64gcv_zvl256b")).explain({"pixels": (1, 1, 8, 8)})
    assert "partition 0" in repr(report)
    assert "vsetvli" in report.format("asm")
    assert re.search("<svg.*Convolution", report._repr_svg_(), re.DOTALL)


@pytest.mark.parametrize("name", ["a\ufffeb", "W" * 20000, "<script>&\x01"], ids=["U+FFFE", "long", "markup"])
def test_any_name_shows_in_a_notebook(name):
    graph = rvgraph.Graph()
    graph.output(name, graph.op("Exp", graph.input(name, (2,))))
    labels = ElementTree.fromstring(graph.explain()._repr_svg_()).findall(".//{*}text")
    assert sum(label.text.startswith(name[0]) for label in labels) == 2


def scaling(path, factor):
    graph = rvgraph.Graph()
    graph.output("y", graph.op("Multiply", graph.input("x", (9,)), np.arange(9.0) * factor))
    graph.save(path)
    return path


@pytest.mark.parametrize(("options", "factor"), [({}, 2), ({"mmap": True}, 3)])
def test_only_a_mapped_file_feels_a_copy_over_it(tmp_path, options, factor):
    program = rvgraph.load(scaling(tmp_path / "old.rvg", 2), **options).compile()
    shutil.copyfile(scaling(tmp_path / "new.rvg", 3), tmp_path / "old.rvg")
    np.testing.assert_array_equal(program.run({"x": np.ones(9)})["y"], np.arange(9) * factor)


def test_saving_spares_the_files_that_were_read(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(digits), "net.onnx", save_as_external_data=True, location="net.data")
    (tmp_path / "rules.yaml").write_text("rules: {mine: {fuse: MatMul -> MatMul}}")
    (tmp_path / "link").symlink_to("net.onnx")
    model, shapes = rvgraph.load("net.onnx", rvgraph.Context()), [{"pixels": (n, 1, 8, 8)} for n in (1, 2)]
    model.context.add_patterns("rules.yaml")
    model.save("net.rvg", *shapes)
    compiled, before = rvgraph.load("net.rvg"), {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.chdir("/")
    for path in before:
        with pytest.raises(ValueError, match="would replace"):
            (compiled if path.suffix == ".rvg" else model).save(path, shapes[0])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    compiled.save(tmp_path / "net.rvg", *shapes)
    assert len(rvgraph.load(tmp_path / "net.rvg").run(pixels(2))["probabilities"]) == 2


def test_a_saved_file_runs_each_of_its_shapes(digits, tmp_path):
    model = rvgraph.load(digits)
    model.save(tmp_path / "digits.rvg", {"pixels": (1, 1, 8, 8)}, {"pixels": (4, 1, 8, 8)})
    compiled = rvgraph.load(tmp_path / "digits.rvg")
    for batch in pixels(4), pixels(1):
        np.testing.assert_array_equal(compiled.run(batch)["probabilities"], model.run(batch)["probabilities"])
    assert compiled.explain().steps[0] == compiled.explain().partitions[0]["steps"][0]
    with pytest.raises(rvgraph.Error, match="no entry takes inputs"):
        compiled.run(pixels(2))


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: rvgraph.load("absent.onnx"), OSError, "absent.onnx"),
        (lambda: rvgraph.Context("rv99"), rvgraph.Error, "rv99"),
        (lambda: rvgraph.Context(fpmath="fast"), ValueError, "'fast' is not one of"),
        (lambda: rvgraph.Context(cache_bytes={"kernels": 1}), ValueError, "'kernels' is not one of"),
        (lambda: rvgraph.Context(cache_bytes={"weights": -1}), ValueError, "no number of bytes"),
        (lambda: rvgraph.Context(cache_bytes=1 << 20), TypeError, "a dict with keys"),
        (lambda: rvgraph.Context().add_pattern_text("rules: {a: {fuse: Relu}}"), ValueError, "<text>:1:19.*ReLU"),
        (lambda: one_op("Relu", [1]), rvgraph.Error, "ReLU"),
        (lambda: one_op("ReLU", [1] * 9), NotImplementedError, "limit of 8"),
        (lambda: one_op("ReLU", [1], np.float64), NotImplementedError, "float64 is not one of"),
        (lambda: one_op("ReLU", [None, 3]), ValueError, "write -1"),
        (lambda: one_op("ReLU", [2]).run(np.ones(2)), TypeError, r"dict with the keys \['x'\]"),
        (lambda: one_op("ReLU", [2]).run({}), ValueError, r"\['x'\] have no values"),
        (lambda: one_op("ReLU", [2]).run({"z": 1}), ValueError, "no input 'z'"),
        (lambda: one_op("ReLU", [2]).compile().run({"x": [1]}), ValueError, r"'x': its shape must be \(2,\)"),
        (lambda: one_op("ReLU", [1], np.int8).run({"x": [300]}), ValueError, "int8 cannot hold"),
        (lambda: one_op("ReLU", [1]).run({"x": [1e39]}), ValueError, "float32 cannot hold"),
        (lambda: rvgraph.Graph().op("ReLU", rvgraph.Graph().input("x", [1])), ValueError, "another graph"),
    ],
)
def test_failures_raise_with_the_cause(action, error, message):
    with pytest.raises(error, match=message):
        action()


@pytest.mark.parametrize(("page", "least"), [("frameworks.md", 3), ("ops.md", 1), ("sparse.md", 1)])
def test_the_examples_of_the_manual_run(root, tmp_path, monkeypatch, page, least):
    monkeypatch.chdir(tmp_path)
    os.symlink(root / "examples", "examples")
    examples = re.findall(r"^```python\n(.*?)^```", (root / "docs" / page).read_text(), re.DOTALL | re.M)
    assert len(examples) >= least
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("winograd", [True, False])
def test_winograd_can_be_turned_off(tmp_path, winograd):
    text = "(float[1, 64, 28, 28] x) => (float[1, 64, 26, 26] y) { y = Conv(x, w) }"
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> graph {text}')
    proto.graph.initializer.append(onnx.numpy_helper.from_array(RANDOM.random((64, 64, 3, 3), np.float32), "w"))
    onnx.save(proto, tmp_path / "model.onnx")
    report = rvgraph.load(tmp_path / "model.onnx", rvgraph.Context("rv64gcv_zvl256b", winograd=winograd)).explain()
    assert ("winograd" in str(report.partitions)) == winograd


def test_caches_count_and_keep_to_their_limits():
    def compile_all(context):
        for size in 3, 4, 3:
            graph = rvgraph.Graph(context)
            graph.output("y", graph.op("MatMul", graph.input("x", (size, 64)), np.full((64, 64), size, "f")))
            assert graph.run({"x": np.ones((size, 64))})["y"].min() == 64 * size
            del graph
            gc.collect()
        return context.cache_stats()

    usual = compile_all(rvgraph.Context())
    assert usual["programs"][:4] == (1, 2, 0, 2) and usual["programs"].limit_bytes == 128 << 20
    assert usual["weights"].bytes >= 2 * 64 * 64 * 4
    small = compile_all(rvgraph.Context(cache_bytes={"programs": 0, "weights": 20_000}))
    assert (small["programs"].hits, small["programs"].entries) == (0, 0)
    assert small["weights"].evictions and small["weights"].bytes <= small["weights"].limit_bytes == 20_000
    assert small["primitives"].limit_bytes == usual["primitives"].limit_bytes == 32 << 20


@pytest.mark.parametrize(("limit", "kept"), [(None, {3}), (0, {0, 1})])
def test_a_cache_folder_keeps_to_its_limit(tmp_path, limit, kept):
    context = rvgraph.Context(cache_folder=tmp_path, cache_folder_bytes=limit)
    for size in 1, 2, 3:
        one_op("Exp", [size], context=context).compile()
    assert len(list(tmp_path.glob("*.rvg"))) in kept


def test_results_of_equal_calls_are_apart():
    graph = one_op("Negate", [-1])
    results = [graph.run({"x": np.full(2, n, np.float32)})["y"] for n in range(3)]
    assert [result.tolist() for result in results] == [[0, 0], [-1, -1], [-2, -2]]
