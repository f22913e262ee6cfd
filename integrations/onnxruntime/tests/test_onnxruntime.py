"""The provider, in stock ONNX Runtime."""

import itertools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from provider import LIBRARY, ROOT, on_cpu, placement, session, values, whole_session

TINY = ROOT / "examples/ahead_of_time/tiny.onnx"


@pytest.fixture
def model(tmp_path):
    def save(text, **weights):
        proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> graph {text}')
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
        onnx.save(proto, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def with_gap(model):
    """rvgraph refuses a Det of this size, and a path around it must not close a cycle."""
    text = """(float[{0}, 65, 65] x) => (float[{0}, 65, 65] y, float[{0}] d) {{
        a = MatMul(x, w)
        b = Tanh(a)
        d = Det(b)
        e = Sigmoid(d)
        f = Unsqueeze(e, axes)
        g = Mul(b, f)
        h = Transpose(w)
        y = MatMul(g, h)
    }}"""
    return lambda batch: model(text.format(batch), w=values(65, 65) / 40, axes=np.array([1, 2]))


def check(used, path, inputs):
    for got, wanted in zip(used.run(None, inputs), on_cpu(path, inputs), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_shapes_change_while_threads_run(tmp_path, capfd):
    used = session(TINY, tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: check(used, TINY, {"image": values(i % 40, 3, 8, 8)}), range(1, 100)))
    assert placement(used) == {"rvgraph": 1}
    assert "own kernels" not in capfd.readouterr().err


@pytest.mark.parametrize("batch", [2, "N"])
def test_an_unsupported_op_stays_with_onnxruntime(with_gap, tmp_path, batch):
    used = session(with_gap(batch), tmp_path)
    check(used, with_gap(batch), {"x": values(2, 65, 65)})
    assert placement(used) == {"rvgraph": 2, "Det": 1}


def test_a_group_that_nothing_reads_stays_with_onnxruntime(model, tmp_path):
    path = model("(float[65, 65] x) => (float[65, 65] y) { y = Exp(x) d = Det(y) unread = Tanh(d) }")
    used = session(path, tmp_path, small_groups="1")
    check(used, path, {"x": values(65, 65)})
    assert placement(used)["rvgraph"] == 1


def test_sizes_are_worked_out_in_the_group_that_needs_them(model, tmp_path, capfd):
    path = model("""(float[N, M] x, float[65, 65] m) => (float[M, N] y) {
        r = Relu(x)
        n = Shape<end = 1>(r)
        k = Shape<start = 1>(r)
        shape = Concat<axis = 0>(k, n)
        d = Det(m)
        y = Expand(d, shape)
        }""")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 1
    used = session(path, tmp_path, options=options, small_groups="1")
    for shape in (9, 9), (2, 3), (3, 2), (2, 3):
        check(used, path, {"x": values(*shape), "m": 1.01 * np.eye(65, dtype=np.float32)})
    assert capfd.readouterr().err.count("] compiled ") == placement(used)["rvgraph"] == 2


def test_sizes_that_pass_between_groups_are_values(model, tmp_path):
    path = model("""(float[N, M] x, float[65, 65] m) => (float[N, M] y) {
        shape = Shape(x)
        c = ConstantOfShape(shape)
        s = ReduceSum(c)
        a = Add(m, s)
        d = Det(a)
        y = Expand(d, shape)
        }""")
    used = session(path, tmp_path, small_groups="1")
    for shape in itertools.product(range(1, 8), repeat=2):  # more than a group has programs
        check(used, path, {"x": values(*shape), "m": 1.01 * np.eye(65, dtype=np.float32)})
    assert placement(used) == {"rvgraph": 2, "Det": 1}


def test_shapes_that_depend_on_data_stay_with_onnxruntime(model, tmp_path):
    path = model("(float[6] x, int64[2] s) => (float[N, M] y) { a = Exp(x) b = Reshape(a, s) y = Softmax(b) }")
    used = session(path, tmp_path, small_groups="1")
    for shape in (2, 3), (6, 1):
        check(used, path, {"x": values(6), "s": np.array(shape)})
    assert placement(used) == {"rvgraph": 2, "Reshape": 1}


def test_shapes_that_a_group_computes(model, tmp_path):
    """The range passes its usual bound, and the last sum broadcasts a computed 1, which only ONNX Runtime does."""
    path = model(
        """(float[N] x) => (int64[1, A] i, int64[B] r, int64[1, C] y) <int64 zero = {0}, int64 one = {1}> {
        p = Relu(x)
        i = NonZero(p)
        s = ReduceSum<keepdims = 0>(p)
        n = Cast<to = 7>(s)
        r = Range(zero, n, one)
        m = Neg(x)
        q = Relu(m)
        j = NonZero(q)
        y = Add(i, j)
    }"""
    )
    used = session(path, tmp_path)
    for x in [2, -1, -1, 3] * 5, [0] * 20, [3000, -1] * 10, [1, -1, -1, -1] + [0] * 16:
        check(used, path, {"x": np.array(x, np.float32)})
    assert placement(used) == {"rvgraph": 1}


def test_a_group_that_is_refused_later_still_runs(model, tmp_path, capfd):
    """Its rank passes rvgraph's limit only inside the group, and only shows when it runs."""
    path = model(
        """(float[N, 400] x) => (float[N, 400] y) {
        a = Add(x, w)
        n = Shape<end = 1>(x)
        ones = ConstantOfShape<value = int64[1] {1}>(n)
        shape = Concat<axis = 0>(ones, rest)
        b = Reshape(a, shape)
        c = Relu(b)
        y = Reshape(c, back)
        }""",
        w=values(400),
        rest=np.array([-1]),
        back=np.array([-1, 400]),
    )
    used = session(path, tmp_path)
    check(used, path, {"x": values(2, 400)})
    assert "own kernels" not in capfd.readouterr().err
    check(used, path, {"x": values(9, 400)})
    assert "own kernels" in capfd.readouterr().err


def test_functions_that_onnxruntime_inlines_still_run(model, tmp_path):
    path = model("(float[3, 5] x, int64[3] i) => (float y) { a = Exp(x) y = SoftmaxCrossEntropyLoss(a, i) }")
    check(session(path, tmp_path), path, {"x": values(3, 5), "i": np.array([0, 4, 2])})


def test_a_fault_in_the_data_is_an_error(model, tmp_path):
    used = session(model("(int64[1] i) => (float[1, 3] y) { y = Gather(w, i) }", w=values(4, 3)), tmp_path)
    with pytest.raises(Exception, match=r"rvgraph: .*(index|indices)"):
        used.run(None, {"i": np.array([4])})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "rv32"}, "target 'rv32'"),
        ({"thread": "1"}, "option 'thread' is"),
        ({"threads": "-1"}, "'-1', not"),
        ({"winograd": "off"}, "not 0 or 1"),
        ({"small_groups": "yes"}, "'small_groups' is 'yes'"),
    ],
)
def test_wrong_options_are_named(tmp_path, options, message):
    with pytest.raises(Exception, match=message):
        session(TINY, tmp_path, **options)


LOADER = """
import sys, numpy, provider
used = provider.session(sys.argv[1], sys.argv[2])
numpy.save(sys.argv[2] + "/y.npy", used.run(None, {"x": numpy.load(sys.argv[2] + "/x.npy")})[0])
assert provider.placement(used) == {"rvgraph": 2, "Det": 1}
"""


@pytest.mark.parametrize(
    ("batch", "embeds", "target", "files"),
    [(2, 0, "native", 2), (2, 1, "native", 0), (2, 0, "rv64gcv_zvl256b", 2), ("N", 0, "native", 0)],
)
def test_a_context_model_runs_in_another_process(with_gap, tmp_path, batch, embeds, target, files):
    original, folder, x = with_gap(batch), tmp_path / "made", values(2, 65, 65)
    folder.mkdir()
    config = {"ep.context_enable": 1, "ep.context_embed_mode": embeds, "ep.context_file_path": folder / "saved.onnx"}
    session(original, tmp_path, config, target=target)
    wanted = on_cpu(original, {"x": x})[0]
    original.unlink()
    saved = folder.rename(tmp_path / "moved") / "saved.onnx"
    assert sorted(node.op_type for node in onnx.load(saved).graph.node) == ["Det", "EPContext", "EPContext"]
    assert len(list(saved.parent.glob("*.rvg"))) == files
    np.save(tmp_path / "x.npy", x)
    subprocess.run([sys.executable, "-c", LOADER, saved, tmp_path], cwd=Path(__file__).parent, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), wanted, rtol=1e-4, atol=1e-5)


LAYER = "(float[{0}, 30] x{1}) => (float[{0}, 30] y) {{ a = MatMul(x, w) y = Add(a, b) }}"


def assert_layer(used, w, b):
    x = values(2, 30)
    np.testing.assert_allclose(used.run(None, {"x": x})[0], x @ w + b, rtol=1e-4, atol=1e-4)


def export(path, saved):
    saved.unlink(missing_ok=True)
    session(path, path.parent, {"ep.context_enable": 1, "ep.context_file_path": saved})
    (name,) = (each.s for each in onnx.load(saved).graph.node[0].attribute if each.name == "ep_cache_context")
    return saved.with_name(name.decode())


def test_a_context_model_keeps_its_own_weights(model, tmp_path):
    w, b, saved = values(30, 30), values(30), tmp_path / "saved.onnx"
    first_file = export(model(LAYER.format(2, ""), w=w, b=b), saved)
    first = saved.rename(tmp_path / "first.onnx")
    second_file = export(model(LAYER.format(2, ""), w=-w, b=b), saved)
    assert not onnx.load(saved).graph.initializer
    running = session(first, tmp_path)
    assert_layer(running, w, b)
    assert_layer(session(saved, tmp_path), -w, b)
    shutil.copyfile(second_file, first_file)
    assert_layer(running, w, b)
    with pytest.raises(Exception, match="is not the file that was written with this model"):
        session(first, tmp_path)


def test_a_context_model_of_the_first_release_opens(tmp_path):
    """It is LAYER for a batch of 2, with ones for `w` and `b`."""
    assert_layer(session(Path(__file__).with_name("version_1.onnx"), tmp_path), np.ones((30, 30)), 1)


@pytest.mark.parametrize("batch", [2, "N"])
@pytest.mark.parametrize("name", ["w", "b"], ids=["large", "small"])
@pytest.mark.parametrize("call", ["add_initializer", "add_external_initializers"])
def test_the_session_may_replace_an_initializer(model, tmp_path, batch, name, call):
    weights, options = {"w": values(30, 30), "b": values(30)}, onnxruntime.SessionOptions()
    path = model(LAYER.format(batch, ""), **weights)
    weights[name] = weights[name] + 1
    value = onnxruntime.OrtValue.ortvalue_from_numpy(weights[name])
    if call == "add_initializer":
        options.add_initializer(name, value)
    else:
        onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
        options.add_external_initializers([name], [value])
    used = session(path, tmp_path, options=options)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_layer(used, **weights), range(4)))
    assert placement(used) == {"rvgraph": 1}


@pytest.mark.parametrize("batch", [2, "N"])
@pytest.mark.parametrize("call", ["add_initializer", "add_external_initializers"])
@pytest.mark.parametrize("sign", [1, -1], ids=["same", "other"])
def test_an_initializer_may_be_unaligned(model, tmp_path, batch, call, sign):
    w, b, options = values(30, 30), values(30), onnxruntime.SessionOptions()
    path = model(LAYER.format(batch, ""), w=w, b=b)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(unaligned(sign * w))
    if call == "add_initializer":
        options.add_initializer("w", value)
    else:
        onnx.save(onnx.load(path), path, save_as_external_data=True)
        options.add_external_initializers(["w"], [value])
    assert_layer(whole_session(path, options), sign * w, b)


def unaligned(array):
    return np.frombuffer(bytearray(1) + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("batch", [2, "N"])
@pytest.mark.parametrize(("x_at", "y_at"), [(1, 500), (0, 502), (3, 3), (0, 8), (120, 0), (2, 64), (0, 0)])
def test_ports_may_be_unaligned_and_overlap(model, batch, x_at, y_at):
    w, b, x, memory = values(30, 30), values(30), values(2, 30), np.zeros(800, np.uint8)
    used = whole_session(model(LAYER.format(batch, ""), w=w, b=b))
    binding = used.io_binding()
    memory[x_at : x_at + x.nbytes] = x.view(np.uint8).ravel()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, memory.ctypes.data + x_at)
    binding.bind_output("y", "cpu", 0, np.float32, x.shape, memory.ctypes.data + y_at)
    used.run_with_iobinding(binding)
    np.testing.assert_allclose(np.frombuffer(memory, "f", x.size, y_at), (x @ w + b).ravel(), rtol=1e-4, atol=1e-4)


def test_a_shared_buffer_is_updated_once_when_a_run_starts_again(model):
    """The range passes its usual bound after `y` has been computed."""
    text = """(float[20] x) => (float[20] y, int64[B] r) <int64 zero = {0}, int64 one = {1}> {
        y = Add(x, x) s = ReduceSum<keepdims = 0>(y) n = Cast<to = 7>(s) r = Range(zero, n, one) }"""
    used, x = whole_session(model(text)), np.full(20, 100, "f")
    binding = used.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("r")
    used.run_with_iobinding(binding)
    assert x.tolist() == [200] * 20 and binding.get_outputs()[1].shape() == [4000]


@pytest.mark.parametrize("batch", [2, "N"])
def test_which_replacements_are_exported(model, tmp_path, batch, capfd):
    w, b, options = values(30, 30), values(30), onnxruntime.SessionOptions()
    path, saved = model(LAYER.format(batch, ""), w=w, b=b), tmp_path / "saved.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True)
    new_w, new_b = (onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in (-w, -b))
    options.add_external_initializers(["w"], [new_w])
    options.add_initializer("b", new_b)
    assert_layer(session(path, tmp_path, {"ep.context_enable": 1, "ep.context_file_path": saved}, options), -w, -b)
    assert "AddExternalInitializers exports others" in capfd.readouterr().err
    assert_layer(session(saved, tmp_path), -w, b)


def test_a_replacement_of_another_shape_is_refused(model, tmp_path):
    options, value = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(values(1))
    options.add_initializer("b", value)
    with pytest.raises(Exception, match=r"initializer 'b' is f32\[1\]"):
        assert_layer(session(model(LAYER.format(2, ""), w=values(30, 30), b=values(30)), tmp_path, None, options), 0, 0)


def test_an_initializer_that_is_an_input_may_be_fed(model, tmp_path):
    w, b = values(30, 30), values(30)
    used = session(model(LAYER.format(2, ", float[30, 30] w"), w=w, b=b), tmp_path)
    for fed in {}, {"w": -w}, {}:
        got = used.run(None, {"x": np.eye(2, 30, dtype="f"), **fed})[0]
        np.testing.assert_allclose(got, fed.get("w", w)[:2] + b, rtol=1e-5)


@pytest.mark.parametrize("batch", [2, "N"])
@pytest.mark.parametrize("written", [0, 4000])
def test_a_session_outlives_a_copy_over_the_external_data(model, tmp_path, batch, written):
    w, b, options = values(30, 30), values(30), onnxruntime.SessionOptions()
    path = model(LAYER.format(batch, ""), w=w, b=-b)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0)
    options.add_initializer("b", value := onnxruntime.OrtValue.ortvalue_from_numpy(b))
    used = session(path, tmp_path, options=options)
    (tmp_path / "data").write_bytes(bytes(written))
    assert_layer(used, w, value.numpy())


STALLER = """
import fcntl, os, signal, sys, threading, numpy, onnxruntime, provider
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
used = provider.session(sys.argv[1], os.path.dirname(sys.argv[1]), options=options)
run = lambda batch: used.run(None, {"x": numpy.ones((batch, 30), "f")})
run(1)
reader, writer = os.pipe()
os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
os.dup2(writer, 2)
other = threading.Thread(target=run, args=[2], daemon=True)
other.start()
other.join(0.5)
if not os.fork():
    signal.alarm(5)
    run(1)
    os._exit(0)
signal.alarm(10)
run(1)
os._exit(os.wait()[1] != 0 or not other.is_alive())
"""


def test_a_compilation_holds_up_neither_a_known_shape_nor_a_child(model, tmp_path):
    """A thread is kept inside its compilation by the log, which it writes to a pipe that is full."""
    w, b = values(30, 30), values(30)
    subprocess.run(
        [sys.executable, "-c", STALLER, model(LAYER.format("N", ""), w=w, b=b)],
        timeout=20,
        check=True,
        cwd=Path(__file__).parent,
        env=os.environ | {"RVGRAPH_VERBOSE": "1"},
    )


def test_a_c_client(model, tmp_path):
    path = model("(float[4, 30] x) => (float[4, 30] y) { a = MatMul(x, w) y = Softmax(a) }", w=values(30, 30))
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    shutil.copy(library.with_name("libonnxruntime_providers_shared.so"), tmp_path)
    source, flags = Path(__file__).with_name("client.c"), [f"-I{ROOT}/build/headers/onnxruntime", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(["cc", source, *flags, library, "-o", tmp_path / "client"], check=True)
    words = subprocess.check_output([tmp_path / "client", path, LIBRARY], text=True).split()
    assert words[::3] == ["cpu", "rvgraph", "difference"] and float(words[-1]) < 1e-5


def test_a_context_model_is_smaller_without_winograd(model, tmp_path):
    path = model("(float[1, 64, 28, 28] x) => (float[1, 64, 26, 26] y) { y = Conv(x, w) }", w=values(64, 64, 3, 3))
    for winograd in "01":
        config = {
            "ep.context_enable": 1,
            "ep.context_embed_mode": 1,
            "ep.context_file_path": tmp_path / f"{winograd}.onnx",
        }
        session(path, tmp_path, config, target="rv64gcv_zvl256b", winograd=winograd)
    assert (tmp_path / "0.onnx").stat().st_size < (tmp_path / "1.onnx").stat().st_size / 2
