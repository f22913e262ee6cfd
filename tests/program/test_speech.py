"""What speech models are made of: transposed convolutions, Fourier transforms, noise and skewed attention."""

import os
import resource

import numpy as np
import onnxruntime
import pytest


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def in_onnxruntime(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def pairs(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def assert_near(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max(), strict=True)


def test_a_vocoder_takes_any_length(rvgraph, model):
    path = model("""(float[1, 4, n] x, float[4, 3, 16] v, float[3, 1, 3] w, float[3] b) => (float[1, 3, ?] y) {
        u = ConvTranspose<strides = [8], pads = [4, 4]>(x, v, b)
        y = ConvTranspose<strides = [2], pads = [1, 1], output_padding = [1], group = 3>(u, w, b) }""")
    rvgraph("compile", path, "--dim", "n=1..9", "-o", "model.rvg")
    for n in 1, 6:
        inputs = {"x": floats(1, 4, n), "v": floats(4, 3, 16), "w": floats(3, 1, 3), "b": floats(3)}
        assert_near(rvgraph.run("model.rvg", inputs), in_onnxruntime(path, inputs))


def test_an_infinite_input_reaches_only_its_window(rvgraph, model):
    path = model(
        "(float[1, 1, 3] x, float[1, 1, 5] w) => (float[1, 1, ?] y) { y = ConvTranspose<strides = [4]>(x, w) }"
    )
    y = rvgraph.run(path, {"x": np.float32([[[1, np.inf, 1]]]), "w": np.ones((1, 1, 5), np.float32)})
    assert y.ravel().tolist() == [1] * 4 + [np.inf] * 5 + [1] * 4


@pytest.mark.skipif("RUNNER" in os.environ or "sanitize" in os.environ.get("BUILD", ""), reason="it measures")
@pytest.mark.parametrize("group", [1, 3])
def test_a_large_stride_compiles_in_a_second_and_128_mb(rvgraph, model, group):
    path = model(f"""(float[1, 3, 16, 16] x) => (float[1, 3, ?, ?] y) {{
        w = RandomUniform<shape = [3, {3 // group}, 64, 64]>()
        y = ConvTranspose<strides = [32, 32], pads = [16, 16, 16, 16], group = {group}>(x, w) }}""")

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))
        resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))

    rvgraph("compile", path, "--target", "rv64gcv_zvl256b", "--threads", "1", "-o", "model.rvg", preexec_fn=limit)


@pytest.mark.parametrize("length", [12, 300, 389], ids=["direct", "factored", "prime"])
def test_a_transform_matches_numpy(rvgraph, model, length):
    path = model(f"""(float[2, {length}, 1] x) => (float[2, ?, 2] y) {{
        length = Constant<value_int = {length}>()
        half = DFT<onesided = 1>(x)
        again = DFT<onesided = 1, inverse = 1>(half, length)
        y = DFT(again) }}""")
    x = floats(2, length, 1)
    assert_near(rvgraph.run(path, {"x": x}), pairs(np.fft.fft(x[..., 0])))


def test_a_mel_spectrogram_takes_any_length(rvgraph, model):
    path = model("""(float[1, n, 1] x) => (float[1, ?, 5] y)
        <int64 size = {80}, int64 step = {24}, int64 bands = {5}, int64 rate = {8000}, float low = {0},
         float high = {4000}, int64[1] parts = {3}> {
        window = HannWindow(size)
        spectra = STFT(x, step, window)
        power = ReduceSumSquare<keepdims = 0>(spectra, parts)
        filters = MelWeightMatrix(bands, size, rate, low, high)
        y = MatMul(power, filters) }""")
    rvgraph("compile", path, "--dim", "n=1..400", "-o", "model.rvg")
    for n in 80, 333:
        inputs = {"x": floats(1, n, 1)}
        assert_near(rvgraph.run("model.rvg", inputs), in_onnxruntime(path, inputs))


def test_noise_is_normal_and_independent_and_repeats(rvgraph, model):
    path = model("""(float[2, n] x) => (float[?, n] y) {
        a = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
        b = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
        y = Concat<axis = 0>(a, b) }""")
    rvgraph("compile", path, "--dim", "n=1..5000", "-o", "model.rvg")
    y = rvgraph.run("model.rvg", {"x": floats(2, 4000)})
    z = (y - 1) / 2
    np.testing.assert_allclose([z.mean(), z.std(), (abs(z) < 1).mean()], [0, 1, 0.6827], atol=0.02)
    np.testing.assert_allclose(np.corrcoef(z), np.eye(4), atol=0.06)
    np.testing.assert_allclose(rvgraph.run(path, {"x": floats(2, 4000)}), y, atol=1e-5)


def test_a_reshape_may_merge_and_part_open_axes(rvgraph, model):
    """As the relative positions of VITS's attention do."""
    path = model("""(float[2, n, m] x) => (float[2, m, n] y) <int64[2] flat = {2, -1}, int64[3] order = {0, 2, 1}> {
        line = Reshape(x, flat)
        shares = Softmax(line)
        shape = Shape(x)
        other = Gather(shape, order)
        parted = Reshape(shares, other)
        y = Softmax(parted) }""")
    rvgraph("compile", path, "--dim", "n=1..5", "--dim", "m=1..7", "-o", "model.rvg")
    for shape in (2, 3, 4), (2, 5, 7):
        inputs = {"x": floats(*shape)}
        assert_near(rvgraph.run("model.rvg", inputs), in_onnxruntime(path, inputs))


def test_a_range_of_floats_follows_an_open_size(rvgraph, model):
    path = model("""(float[n] x) => (float[n] y) <float zero = {0}, float one = {1}> {
        size = Size(x)
        limit = Cast<to = 1>(size)
        places = Range(zero, limit, one)
        y = Add(x, places) }""")
    assert [dim["name"] for dim in rvgraph.json("explain", path, "--dim", "n=1..3000")["dims"]] == ["n"]
    rvgraph("compile", path, "--dim", "n=1..3000", "-o", "model.rvg")
    np.testing.assert_array_equal(rvgraph.run("model.rvg", {"x": np.ones(2500, np.float32)}), np.arange(2500) + 1)


def test_a_reshape_checks_sizes_whose_formulas_differ(rvgraph, model):
    path = model("""(float[n] x, float[m] z) => (float[?, ?] y) <int64[1] one = {1}> {
        n = Shape(x)
        m = Shape(z)
        square = Mul(n, n)
        size = Add(square, n)
        line = Expand(one, size)
        ones = Cast<to = 1>(line)
        more = Add(m, one)
        shape = Concat<axis = 0>(more, m)
        rows = Reshape(ones, shape)
        y = Mul(rows, z) }""")
    rvgraph("compile", path, "--dim", "n=1..6", "--dim", "m=1..6", "-o", "model.rvg")
    inputs = {"x": floats(3), "z": floats(3)}
    np.testing.assert_array_equal(rvgraph.run("model.rvg", inputs), np.tile(inputs["z"], (4, 1)))
    assert "Slice 'y'" in rvgraph("run", "model.rvg", "--dim", "n=4", "--dim", "m=3", status=1)
