import json
import resource
import signal

import numpy as np
import onnxruntime
import pytest

NEGATE = "(float[N, 3] x) => (float[N, 3] y) { y = Neg(x) }"
VALUES = np.arange(-2, 4).reshape(2, 3)


def test_the_demo_agrees_with_onnx_runtime(rvgraph, digits, held_out):
    inputs = {"pixels": held_out[0][:20]}
    expected = onnxruntime.InferenceSession(digits[0]).run(None, inputs)[0]
    got = rvgraph.run(digits[0], inputs, output="probabilities")
    np.testing.assert_allclose(got, expected, atol=2e-5, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2", ">i2", "<i8"])
def test_any_order_and_type_reads_the_same(rvgraph, model, dtype, order):
    got = rvgraph.run(model(NEGATE), {"x": VALUES.astype(dtype, order=order)})
    np.testing.assert_array_equal(got, -VALUES.astype(np.float32), strict=True)


@pytest.mark.parametrize("version", [2, 3])
def test_later_versions_and_odd_paths(rvgraph, model, tmp_path, version):
    with open(tmp_path / "mes données=1.npy", "wb") as file:
        np.lib.format.write_array(file, np.float32(VALUES), (version, 0))
    path = model(NEGATE, {"x": "/layer.0/x:0"})
    rvgraph("run", path, "--input", "/layer.0/x:0=mes données=1.npy", "--output", "y=é y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "é y.npy"), -VALUES)


def test_float64_rounds_as_numpy_does(rvgraph, model):
    random = np.random.default_rng(1)
    x = random.normal(size=(300, 3)) * 10.0 ** random.integers(-47, 38, (300, 3))
    x[:2] = [[np.nan, np.inf, -0.0], [1 + 2**-24, 1 + 3 * 2**-24, np.finfo(np.float32).max]]
    np.testing.assert_array_equal(rvgraph.run(model(NEGATE), {"x": x}), -np.float32(x))


@pytest.mark.parametrize(("declared", "values"), [("float", np.float32(2)), ("float[N]", np.zeros(0, np.float32))])
def test_scalars_and_empty_tensors(rvgraph, model, declared, values):
    got = rvgraph.run(model(f"({declared} x) => ({declared} y) {{ y = Neg(x) }}"), {"x": values})
    np.testing.assert_array_equal(got, -values, strict=True)


def test_large_integers_stay_exact(rvgraph, model):
    path = model("(int64[2] x, int64[2] z) => (int64[2] y) { y = Add(x, z) }")
    got = rvgraph.run(path, {"x": np.uint64([2**62 + 1, 3]), "z": np.int8([2, -5])})
    assert got.tolist() == [2**62 + 3, -2]


def test_a_value_that_does_not_fit_is_refused(rvgraph, model, tmp_path):
    for declared, value, shown in ("int32", 0.5, "0.5"), ("int32", 2**31, "2147483648"), ("float", 1e39, "9.99"):
        np.save(tmp_path / "x.npy", np.array([0, value]))
        path = model(f"({declared}[2] x) => ({declared}[2] y) {{ y = Add(x, x) }}")
        assert f"x.npy, for input 'x': element 1 is {shown}" in rvgraph("run", path, "--input", "x=x.npy", status=1)


def test_a_bad_file_is_refused_with_its_cause(rvgraph, model, tmp_path):
    def saved(values, save=np.save):
        with open(tmp_path / "x.npy", "wb") as file:
            save(file, values)
        return (tmp_path / "x.npy").read_bytes()

    good = saved(np.float32(VALUES))
    for content, cause in [
        (b"", "ends inside"),
        (b"1,2,3\n4,5,6\n", "not a .npy file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (saved(VALUES, np.savez), ".npz"),
        (saved(np.complex64(VALUES)), "'<c8'"),
        (saved(np.zeros(2, "i4,f4")), "records"),
        (saved(np.zeros((1,) * 9)), "rank is past the limit"),
        (saved(VALUES.T), "is f32[?,3], but x.npy has the shape [3,2]"),
        (good[:-1], "needs 24 bytes of values, and it has 23"),
        (good.replace(b"\n", b"\r\n"), "needs 24 bytes of values, and it has 25"),
        (good.replace(b"(2, 3), }" + b" " * 16, b"(2000000000, 30000000), }"), "limit of 2^40"),
        (good.replace(b"False", b"Maybe"), "'fortran_order'"),
    ]:
        (tmp_path / "x.npy").write_bytes(content)
        assert cause in rvgraph("run", model(NEGATE), "--input", "x=x.npy", status=1)


def test_without_output_files_it_prints_a_summary(rvgraph, model, tmp_path):
    np.save(tmp_path / "x.npy", [[1, np.nan, -3], [2, 2, 3]])
    printed = rvgraph("run", model(NEGATE), "--input", "x=x.npy")
    assert printed.startswith("y: f32[2,3]  min -3  max 3 (at 2)  mean -1  1 NaN\n  -1 ")


def test_a_full_disk_loses_no_earlier_file(rvgraph, model, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    np.save(tmp_path / "x.npy", np.zeros((1000, 3)))
    (tmp_path / "y.npy").write_text("earlier")
    words = "run", model(NEGATE), "--input", "x=x.npy", "--output", "y=y.npy"
    assert "cannot write y.npy" in rvgraph(*words, status=1, preexec_fn=fill_disk)
    assert (tmp_path / "y.npy").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "x.npy", "y.npy"]


def reorder_graph(path, dtype, shape, input_strides, output_strides):
    def tensor(number, strides):
        return {"id": number, "dtype": dtype, "shape": shape, "stride": strides, "layout_type": "strided"}

    op = {"id": 0, "kind": "Reorder", "inputs": [tensor(1, input_strides)], "outputs": [tensor(2, output_strides)]}
    path.write_text(json.dumps({"version": "3.0.0", "engine_kind": "cpu", "graph": [op]}))
    return path


@pytest.mark.parametrize(
    ("dtype", "rounded", "in_file"),
    [
        ("f32", "float32", np.float32),
        ("f16", "float16", np.float16),
        ("bf16", "bfloat16", np.float32),
        ("f8_e5m2", "float8_e5m2", np.float32),
        ("f8_e4m3", "float8_e4m3fn", np.float32),
        ("s4", "int4", np.int8),
        ("u4", "uint4", np.uint8),
    ],
)
def test_files_are_in_logical_order_and_numpys_types(rvgraph, tmp_path, dtype, rounded, in_file):
    ml_dtypes = pytest.importorskip("ml_dtypes")  # which gives NumPy the names of its types
    random = np.random.default_rng(1)
    x = np.float32(random.uniform(-1, 1, (6, 40)) * 2.0 ** random.integers(-20, 9, (6, 40)))
    if np.issubdtype(in_file, np.integer):
        x = (np.arange(240).reshape(6, 40) % 16 + ml_dtypes.iinfo(rounded).min).astype(in_file)
    path = reorder_graph(tmp_path / "graph.json", dtype, [6, 40], [1, 6], [42, 1])
    got = rvgraph.run(path, {"1": x}, output="2")
    np.testing.assert_array_equal(got, x.astype(rounded).astype(in_file), strict=True)
