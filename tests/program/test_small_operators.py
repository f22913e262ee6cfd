"""Einsum, and the operators that the importer composes from positions and reductions, against NumPy."""

import time

import numpy as np
import onnxruntime
import pytest

KINDS = {"float32": "float", "float16": "float16", "int32": "int32", "int64": "int64"}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def save(model, body, inputs, kind, open_sizes=()):
    """Axes whose size is among `open_sizes` are named after it."""
    ports = [
        f"{KINDS[x.dtype.name]}[{','.join(f'n{n}' if n in open_sizes else str(n) for n in x.shape)}] {name}"
        for name, x in inputs.items()
    ]
    return model(f"({', '.join(ports).replace('[]', '')}) => ({kind}[] y) {{ {body} }}")


def result_of(rvgraph, model, body, inputs, kind="float", open_sizes=()):
    bounds = [f"--dim=n{n}=1..{n + 3}" for n in open_sizes]
    return rvgraph.run(save(model, body, inputs, kind, open_sizes), inputs, *bounds)


@pytest.mark.parametrize(
    ("equation", "open_labels"),
    [
        ("ab,cd,bd->ac", "a"),
        ("abc,ecd,d,ea->b", ""),
        ("abc,cde->abde", "be"),
        ("abc,abd->dc", "ab"),
        ("ab,ab->a", "b"),
        ("aba,cb->ca", "a"),
        ("aaa", ""),
        ("a,b,c->cab", "b"),
    ],
)
def test_einsum(rvgraph, model, equation, open_labels):
    sizes = dict(zip("abcde", (2, 3, 4, 5, 6), strict=True))
    terms = equation.split("->")[0].split(",")
    inputs = {f"x{i}": noise(*(sizes[label] for label in term), seed=i) for i, term in enumerate(terms)}
    body = f'y = Einsum <equation = "{equation}"> ({", ".join(inputs)})'
    got = result_of(rvgraph, model, body, inputs, open_sizes=[sizes[label] for label in open_labels])
    np.testing.assert_allclose(got, np.einsum(equation, *inputs.values()), rtol=1e-5, atol=1e-5, strict=True)


def test_einsum_orders_its_products_by_cost(rvgraph, model):
    """Left to right, the first product would have 2^34 elements."""
    inputs = {"u": noise(2048, 64), "v": noise(2048, 64), "w": noise(64, 64)}
    path = save(model, 'y = Einsum <equation = "ia,jb,ab->ij"> (u, v, w)', inputs, "float")
    started = time.monotonic()
    report = rvgraph.json("explain", path)
    assert time.monotonic() - started < 5  # also emulated, on a busy machine
    steps = [step for partition in report["partitions"] for step in partition["steps"]]
    assert sum(step["flops"] for step in steps) == 2 * 2048 * 64 * (64 + 2048)
    assert report["scratchpad_bytes"] < 4 << 20


def test_one_hot_and_eye(rvgraph, model):
    x = np.int64([[0, 3, -1], [-4, 4, -5], [2**32, 1 - 2**40, 2]])
    body = "d = Constant <value_int = 4> () y = OneHot <axis = 1> (x, d, v)"
    got = result_of(rvgraph, model, body, {"x": x, "v": np.float32([-2, 7])}, open_sizes=[3])
    classes = np.arange(4)[:, None]
    np.testing.assert_array_equal(got, np.where((x[:, None] == classes) | (x[:, None] == classes - 4), 7, -2))
    got = result_of(rvgraph, model, "y = EyeLike <k = -1, dtype = 6> (x)", {"x": noise(3, 5)}, "int32", [3, 5])
    np.testing.assert_array_equal(got, np.eye(3, 5, -1, np.int32), strict=True)


def test_reverse_sequence_checks_its_lengths(rvgraph, model):
    inputs = {"x": noise(5, 3, 2), "n": np.int64([5, 0, 3])}
    expected = inputs["x"].copy()
    for entry, length in enumerate(inputs["n"]):
        expected[:length, entry] = expected[:length, entry][::-1]
    got = result_of(rvgraph, model, "y = ReverseSequence(x, n)", inputs, open_sizes=[3, 5])
    np.testing.assert_array_equal(got, expected)
    for length in 6, -1:
        np.save(rvgraph.folder / "in1.npy", np.int64([1, length, 1]))
        assert "index" in rvgraph("run", "model.onnx", "--input=x=in0.npy", "--input=n=in1.npy", status=1)


def test_determinants(rvgraph, model):
    x = noise(4, 5, 5)
    x[1] = np.eye(5)[[1, 0, 3, 4, 2]] * [1e-25, 1e25, 2, 1, 1]
    x[2, :, 0] = 0
    got = result_of(rvgraph, model, "y = Det(x)", {"x": x}, open_sizes=[4])
    np.testing.assert_allclose(got, np.linalg.det(x.astype(np.float64)), rtol=1e-4)


def test_reductions_of_integers(rvgraph, model):
    x = np.random.default_rng(0).integers(-(2**29), 2**29, (6, 5), np.int32)
    x[0], x[1], x[2] = 0, [3, -4, 0, 0, 0], -abs(x[2])
    nodes = [f"{name} = Reduce{name} <keepdims = 0> (x, a)" for name in ("Mean", "L2", "L1", "Max")]
    body = f"a = Constant <value_ints = [1]> () {' '.join(nodes)} y = Concat <axis = 0> (Mean, L2, L1, Max)"
    wide = x.astype(np.int64)
    expected = [wide.mean(1), np.sqrt(np.square(wide).sum(1)), abs(wide).sum(1), x.max(1)]
    got = result_of(rvgraph, model, body, {"x": x}, "int32", [5])
    np.testing.assert_array_equal(got, np.concatenate(expected).astype(np.int32))


@pytest.mark.parametrize(
    ("body", "open_sizes"),
    [
        ("y = LpPool <p = 3, kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1> (x)", [6]),
        ("y = GlobalLpPool(x)", [6]),
        ("y = MaxPool <kernel_shape = [5, 6], strides = [1, 2], pads = [2, 1, 0, 3], ceil_mode = 1> (x)", [6, 7]),
        ('y = MaxPool <kernel_shape = [6, 5], auto_pad = "SAME_LOWER"> (x)', []),
        ("y = MeanVarianceNormalization(x)", [2, 7]),
        ("y = SoftmaxCrossEntropyLoss <ignore_index = 1> (x, t, w)", [2, 7]),
        ('y = NegativeLogLikelihoodLoss <reduction = "none"> (x, t)', []),
    ],
)
def test_operators_agree_with_onnx_runtime(rvgraph, model, body, open_sizes):
    inputs = {"x": noise(2, 3, 6, 7), "t": np.random.default_rng(0).integers(0, 3, (2, 6, 7)), "w": abs(noise(3))}
    got = result_of(rvgraph, model, body, inputs, open_sizes=open_sizes)
    expected = onnxruntime.InferenceSession(rvgraph.folder / "model.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, strict=True)


def test_images_are_scaled_and_cropped(rvgraph, model):
    x = noise(2, 3, 6, 7)
    body = "s = ImageScaler <scale = 0.5, bias = [1.0, 2.0, 4.0]> (x) c = Crop <border = [1, 2, 3, 0]> (s)"
    body += " y = Crop <border = [1, 0, 0, 0], scale = [3, 2]> (c)"
    expected = (x / 2 + np.float32([1, 2, 4])[:, None, None])[:, :, 2:5, 2:4]
    np.testing.assert_array_equal(result_of(rvgraph, model, body, {"x": x}, open_sizes=[2]), expected)
