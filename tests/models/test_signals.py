"""Transposed convolutions, signal operators and random operators over grids, with fixed and open sizes."""

import itertools

import numpy as np
import onnx
import onnx.reference
import pytest
from onnx import TensorProto, helper
from program import assert_near, compiled, output_names, run, run_in_onnxruntime
from test_operators import Model, f16, f32, grid, s64


@pytest.fixture
def m(tmp_path):
    return Model(tmp_path / "model.onnx")


def save(m, opset=23):
    onnx.save(helper.make_model(m.graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), m.path)


def in_reference(path, feeds):
    return onnx.reference.ReferenceEvaluator(str(path)).run(None, feeds)


def check(m, judge, opset=23, tolerance=1e-5):
    save(m, opset)
    for got, wanted in zip(run(m.path, m.feeds), judge(m.path, m.feeds), strict=True):
        assert_near(got, wanted, tolerance)


def open_entry(m, **bounds):
    """Opens the axes of the only input, which are given as in axis2="1..9"."""
    for name in bounds:
        m.graph.input[0].type.tensor_type.shape.dim[int(name[-1])].dim_param = name
    save(m)
    return compiled(m.path, m.path.parent, bounds)


def check_open(m, judge, shapes, **bounds):
    entry = open_entry(m, **bounds)
    for shape in shapes:
        feeds = {m.graph.input[0].name: m.floats(*shape)}
        for got, wanted in zip(run(entry, feeds, names=output_names(m.path)), judge(m.path, feeds), strict=True):
            assert_near(got, wanted, 1e-5)


def spread(m, x, group, kernel, **window):
    m.add("ConvTranspose", x, m.floats(4, 3, *kernel), m.floats(3 * group), group=group, **window)


@pytest.mark.parametrize("size", [(3, 2), (1, 1), (4, 1), (1, 3), (2, 1, 3), (1, 1, 1), (2, 2, 2)])
def test_transposed_convolution_with_many_phases(m, size):
    x, rank = m.input(m.floats(2, 4, *size)), len(size)
    for (kernel, stride, pad), group in itertools.product([(12, 6, 3), (7, 5, 1), (3, 6, 0), (5, 5, 2)], [1, 2]):
        window = {"strides": [stride, stride + 1, stride][:rank], "pads": [pad] * rank + [pad // 2] * rank}
        spread(m, x, group, [kernel] * rank, output_padding=[pad] * rank, **window)
    check(m, run_in_onnxruntime)


def test_transposed_convolution_of_an_open_length(m):
    x = m.input(m.floats(1, 4, 1))
    shapes = [(16, 8, 4, 4), (20, 10, 5, 5), (20, 5, 0, 0), (3, 2, 1, 1), (2, 3, 0, 0), (2, 2, 1, 0), (41, 20, 30, 2)]
    for (kernel, stride, *pads), group, dilation, extra in itertools.product(shapes, [1, 4], [1, 3], [0, 1]):
        spread(m, x, group, [kernel], strides=[stride], pads=pads, dilations=[dilation], output_padding=[extra])
    for window in grid(auto_pad=["SAME_UPPER", "SAME_LOWER"], strides=[[2], [3]], output_padding=[[0], [1]]):
        spread(m, x, 1, [5], **window)
    check_open(m, run_in_onnxruntime, [(1, 4, 1), (2, 4, 2), (1, 4, 23), (3, 4, 40)], axis0="1..3", axis2="1..40")


def test_transposed_convolution_of_an_open_image(m):
    x = m.input(m.floats(1, 4, 1, 1))
    for (kernel, stride, pad), group in itertools.product([(2, 2, 0), (4, 2, 1), (3, 2, 1), (40, 20, 10)], [1, 2]):
        spread(m, x, group, [kernel] * 2, strides=[stride] * 2, pads=[pad] * 4)
    check_open(m, run_in_onnxruntime, [(1, 4, 1, 1), (1, 4, 3, 2), (1, 4, 5, 6)], axis2="1..5", axis3="1..6")


KINDS = [(1, 0, 0), (2, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 0), (2, 1, 1)]


@pytest.mark.parametrize("length", [1, 2, 7, 64, 65, 97, 400, 512, 389, 2 * 401, 37 * 41, 4096, 30030])
def test_dft(m, length):
    for (parts, inverse, onesided), samples in itertools.product(KINDS, {length, length // 3 + 1, length + 5}):
        m.add("DFT", m.input(m.floats(2, samples, parts)), s64(length), inverse=inverse, onesided=onesided)
    check(m, in_reference)


@pytest.mark.parametrize("opset", [17, 20])
def test_dft_along_each_axis(m, opset):
    for (parts, inverse, onesided), axis in itertools.product(KINDS, [0, 1, 2, -2]):
        x, kind = m.input(m.floats(3, 70, 6, parts)), {"inverse": inverse, "onesided": onesided}
        m.add("DFT", x, axis=axis, **kind) if opset == 17 else m.add("DFT", x, None, s64(axis), **kind)
    m.add("DFT", m.input(m.floats(3, 70, 6, 1)))
    m.add("DFT", m.input(m.floats(70, 2)), **({"axis": 0} if opset == 17 else {}))
    check(m, in_reference, opset)


def test_dft_of_halves(m):
    m.add("DFT", m.input(m.floats(3, 128, 2).astype(f16)))
    save(m)
    x = m.feeds["t0"].astype(np.float64)
    z = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    assert_near(run(m.path, m.feeds)[0], np.stack([z.real, z.imag], -1).astype(f16), 1e-3)


def test_dft_of_open_signals(m):
    x = m.input(m.floats(1, 1, 1, 2))
    for length, (inverse, onesided) in itertools.product([10, 96, 389], [(0, 0), (1, 1)]):
        m.add("DFT", x, s64(length), inverse=inverse, onesided=onesided)
    shapes = [(1, 1, 1, 2), (2, 3, 50, 2), (3, 2, 120, 2)]
    check_open(m, in_reference, shapes, axis0="1..3", axis1="1..4", axis2="1..120")


@pytest.mark.parametrize("parts", [1, 2])
def test_stft(m, parts):
    x = m.input(m.floats(2, 1000, parts))
    for length, step in [(20, 5), (16, 1), (8, 12), (400, 160), (512, 127)]:
        m.add("STFT", x, s64(step), m.floats(length), onesided=int(parts == 1))
        m.add("STFT", x, s64(step), None, s64(length), onesided=0)
    check(m, in_reference)
    check_open(m, in_reference, [(1, 512, parts), (2, 777, parts)], axis0="1..2", axis1="1..1000")


@pytest.mark.parametrize("opset", [17, 29])
def test_windows_and_mel_filters(m, opset):
    for kind, size, periodic in itertools.product(["Hann", "Hamming", "Blackman"], [3, 9, 400], [0, 1]):
        m.add(f"{kind}Window", s64(size), periodic=periodic)
    for bands, length, rate, low, high in [
        (80, 400, 16000, 0, 8000),
        (8, 16, 8192, 0, 4096),
        (40, 1024, 22050, 60, 7600),
    ]:
        m.add("MelWeightMatrix", s64(bands), s64(length), s64(rate), f32(low), f32(high))
    check(m, in_reference, opset)


def test_uniform_and_bernoulli_draws(m):
    chances = m.input(np.repeat(f32([[0], [0.25], [1]]), 20000, 1))
    for seed in 1.0, 1.0, 2.0:
        m.add("RandomUniform", shape=[300, 200], low=-2.0, high=6.0, seed=seed)
    m.add("RandomUniformLike", chances, dtype=TensorProto.FLOAT16)
    m.add("Bernoulli", chances, dtype=TensorProto.BOOL)
    save(m)
    *draws, halves, coins = run(m.path, m.feeds)
    np.testing.assert_allclose(np.histogram(draws, 8, (-2, 6))[0] / np.size(draws), 1 / 8, atol=0.004)
    np.testing.assert_allclose(np.corrcoef([x.ravel() for x in [*draws, halves]]), np.eye(4), atol=0.02)
    assert (halves.dtype, coins.dtype) == (f16, bool) and not coins[0].any() and coins[2].all()
    assert coins[1].mean() == pytest.approx(0.25, abs=0.012)


def test_multinomial_draws(m):
    chances = f32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0, 1], [0.2] * 5])
    with np.errstate(divide="ignore"):
        m.add("Multinomial", m.input(np.log(chances) + 50), sample_size=20000, dtype=TensorProto.INT64)
    save(m)
    (picks,) = run(m.path, m.feeds)
    shares = np.array([np.bincount(row, minlength=5) for row in picks]) / 20000
    np.testing.assert_allclose(shares, chances, atol=0.012)
    assert picks.dtype == s64 and not shares[chances == 0].any()
    entry = open_entry(m, axis0="1..4", axis1="1..9")
    np.testing.assert_array_equal(run(entry, m.feeds, names=output_names(m.path))[0], picks)
