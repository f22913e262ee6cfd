"""The operators that ONNX Runtime's optimisers and quantisers write, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from program import onnxruntime_session, run, run_in_onnxruntime
from test_operators import WINDOWS, Model, f16, f32, grid, s8, s32, u8

ORT = "com.microsoft"
in_both_signs = pytest.mark.parametrize("dtype", [u8, s8])


class Fused(Model):
    def fused(self, operator, *operands, **options):
        return self.add(operator, *operands, domain=ORT, **options)

    def given(self, *shape, dtype=f32):
        return self.input(self.floats(*shape).astype(dtype))

    def grid(self, dtype, scale=0.02):
        return f32(scale * self.random.uniform(0.7, 1.3)), dtype(self.random.integers(-9, 9) + 128 * (dtype == u8))

    def quantized(self, dtype, *shape):
        return self.input(self.integers(dtype, *shape)), *self.grid(dtype)

    def save(self, opset=21):
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(ORT, 1)]
        onnx.save(helper.make_model(self.graph, ir_version=10, opset_imports=opsets), self.path)
        return self.path

    def check_codes(self):
        """A value that is nearly halfway between two codes may round either way."""
        makers = {name: helper.printable_node(node) for node in self.graph.node for name in node.output}
        wanted = run_in_onnxruntime(self.save(), self.feeds)
        for port, x, y in zip(self.graph.output, run(self.save(), self.feeds), wanted, strict=True):
            assert (x.dtype, x.shape) == (y.dtype, y.shape), makers[port.name]
            errors = np.abs(x.astype(int) - y)
            assert errors.max() <= 1 and np.count_nonzero(errors) <= 1 + errors.size / 50, makers[port.name]
            assert len(np.unique(y)) > 2, "its scales must not saturate"


@pytest.fixture
def m(tmp_path):
    return Fused(tmp_path / "model.onnx")


def check_results(m, wanted, tolerance=2e-5):
    for x, y in zip(run(m.save(), m.feeds), wanted, strict=True):
        np.testing.assert_allclose(x, y, tolerance, tolerance)


@in_both_signs
def test_quantized_elementwise_operators(m, dtype):
    x = m.quantized(dtype, 2, 5, 6, 7)
    for shape in (2, 5, 6, 7), (5, 1, 1), (7,), ():
        m.fused("QLinearAdd", *x, *m.quantized(dtype, *shape), *m.grid(dtype, 0.04))
        m.fused("QLinearMul", *m.quantized(dtype, *shape), *x, *m.grid(dtype, 0.04))
        condition = m.input(np.asarray(m.floats(6, 7) > 0))
        m.fused("QLinearWhere", condition, *x, *m.quantized(dtype, *shape), *m.grid(dtype))
    m.fused("QLinearAdd", *x, *x, f32(0.047))
    m.fused("QLinearSigmoid", *x, *m.grid(dtype, 0.008))
    m.fused("QLinearLeakyRelu", *x, *m.grid(dtype))
    m.fused("QLinearLeakyRelu", *x, *m.grid(dtype), alpha=0.3)
    for axis in 1, -1:
        m.fused("QLinearConcat", *m.grid(dtype), *x, *m.quantized(dtype, 2, 5, 6, 7), *x, axis=axis)
        m.fused("QLinearConcat", *x[1:], *x, *x, axis=axis)
    for options in grid(axis=[1, -1], opset=[11, 13]) + grid(opset=[11, 13]):
        m.fused("QLinearSoftmax", *x, f32(1 / 256), dtype(np.iinfo(dtype).min), **options)
    m.check_codes()


@in_both_signs
@pytest.mark.parametrize("last", [0, 1])
def test_quantized_windows(m, dtype, last):
    x = m.quantized(dtype, *((2, 9, 10, 6) if last else (2, 6, 9, 10)))
    m.fused("QLinearGlobalAveragePool", *x, *m.grid(dtype, 0.007), channels_last=last)
    for options in grid(strides=[[1, 1], [2, 3]], pads=[[0] * 4, [1, 0, 2, 1]], count_include_pad=[0, 1]):
        m.fused("QLinearAveragePool", *x, *m.grid(dtype), kernel_shape=[3, 2], channels_last=last, **options)
    for window, group in itertools.product(WINDOWS, [1, 6]):
        weights = m.integers(s8, 12, 6 // group, 3, 2) // 2, 0.002 + m.floats(12) / 1000, np.zeros(12, s8)
        bias = m.integers(s8, 12).astype(s32) * 50
        m.fused("QLinearConv", *x, *weights, *m.grid(dtype), bias, group=group, channels_last=last, **window)
        m.fused("NhwcMaxPool", x[0], kernel_shape=[3, 2], **window)
    m.check_codes()


@pytest.mark.parametrize("in_floats", [False, True])
def test_quantized_gemm(m, in_floats):
    for options, columns in itertools.product(grid(transA=[0, 1], transB=[0, 1], alpha=[1.0, 0.5]), [(), (9,)]):
        a = m.quantized(u8, *((20, 7) if options["transA"] else (7, 20)))
        b = m.integers(s8, *((9, 20) if options["transB"] else (20, 9))) // 2
        weights = b, f32(0.002 + m.floats(*columns) / 1000), m.integers(s8, *columns) // s8(16)
        for bias in None, m.integers(s8, 9).astype(s32) * 50, m.integers(s8, 7, 1).astype(s32) * 50:
            m.fused("QGemm", *a, *weights, bias, *(() if in_floats else m.grid(u8)), **options)
    m.check() if in_floats else m.check_codes()


@in_both_signs
def test_products_of_integers_to_floats(m, dtype):
    for shape, columns, bias in itertools.product([(5, 24), (2, 3, 24)], [(), (10,)], [None, m.floats(10)]):
        b = m.integers(dtype, 24, 10) // dtype(2)
        scale, zero = f32(0.02 + m.floats(*columns) / 100), m.integers(dtype, *columns) // dtype(2)
        a, a_scale, a_zero = m.quantized(u8, *shape)
        m.fused("MatMulIntegerToFloat", a, b, a_scale, scale, a_zero, zero, bias)
        m.fused("MatMulIntegerToFloat", a, b, a_scale, scale)
        m.fused("DynamicQuantizeMatMul", m.given(*shape), b, scale, zero, bias)
        m.fused("DynamicQuantizeMatMul", m.given(*shape), b, scale)
    m.check()


def test_zero_points_for_each_row_and_each_matrix(m):
    """ONNX Runtime has none for rows."""
    wanted = []
    shapes = [
        ((5, 8), (8, 3), (5,), (3,)),
        ((2, 5, 8), (2, 8, 3), (2, 5, 1), (2, 1, 3)),
        ((2, 5, 8), (8, 3), (2, 5, 1), ()),
    ]
    for sizes in shapes:
        a, b, a_zero, b_zero = (m.integers(dtype, *shape) for dtype, shape in zip([u8, s8] * 2, sizes, strict=True))
        m.add("MatMulInteger", m.input(a), b, m.input(a_zero), b_zero)
        wanted.append((a.astype(int) - a_zero.reshape(*a.shape[:-1], 1)) @ (b.astype(int) - b_zero))
    check_results(m, wanted, 0)


def test_activations(m):
    x = m.input(4 * m.floats(2, 5, 19))
    m.fused("Gelu", x)
    m.fused("BiasGelu", x, m.floats(19))
    m.fused("FastGelu", x)
    m.fused("FastGelu", x, m.floats(19))
    m.fused("QuickGelu", x)
    m.fused("QuickGelu", x, alpha=1.0)
    m.check()


def test_fused_convolutions(m):
    x = m.given(2, 6, 9, 10)
    functions = {
        "Relu": None,
        "Tanh": None,
        "Sigmoid": None,
        "LeakyRelu": [0.2],
        "Clip": [-0.5, 1.0],
        "HardSigmoid": [0.3, 0.4],
    }
    for (name, parameters), residual in itertools.product(functions.items(), [None, m.given(2, 4, 7, 9)]):
        operands = x, m.floats(4, 6, 3, 2), m.floats(4), residual
        m.fused("FusedConv", *operands, activation=name, activation_params=parameters)
    m.fused("FusedConv", x, m.floats(4, 3, 3, 3), None, m.given(2, 4, 5, 5), group=2, strides=[2, 2], pads=[1] * 4)
    m.check()


def test_fused_products(m):
    parameters = {"Elu": "alpha", "HardSigmoid": "alpha beta", "LeakyRelu": "alpha", "Selu": "alpha gamma"}
    parameters |= {"ThresholdedRelu": "alpha"} | dict.fromkeys(["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], "")
    for name, keys in parameters.items():
        options = {f"activation_{key}": float(m.random.uniform(0.1, 0.9)) for key in keys.split()}
        m.fused(
            "FusedGemm", m.given(5, 8), m.floats(7, 8), m.floats(7), transB=1, alpha=0.7, activation=name, **options
        )
    for options in grid(transA=[0, 1], transB=[0, 1], transBatchA=[0, 1], transBatchB=[0, 1], alpha=[1.0, 0.3]):
        a, b = [
            [2, 3, *sizes[:: -1 if options["trans" + side] else 1]] for side, sizes in [("A", (5, 8)), ("B", (8, 7))]
        ]
        a, b = [[x[2], *x[:2], x[3]] if options["transBatch" + side] else x for side, x in [("A", a), ("B", b)]]
        m.fused("FusedMatMul", m.given(*a), m.given(*b), **options)
    m.fused("FusedMatMul", m.given(8), m.given(2, 7, 8), transA=1, transB=1)
    m.fused("TransposeMatMul", m.given(2, 8, 5), m.floats(8, 7), transA=1, alpha=2.0)
    m.check()


def normalized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize(("dtype", "tolerance"), [(f32, 2e-5), (f16, 4e-3)])
def test_skip_layer_normalization(m, dtype, tolerance):
    x, (gamma, beta, bias) = m.given(3, 5, 24, dtype=dtype), m.floats(3, 24).astype(dtype)
    for shape, extras in itertools.product(
        [(3, 5, 24), (1, 5, 24), (5, 24)], [(), (beta,), (beta, bias), (None, bias)]
    ):
        m.fused("SkipLayerNormalization", x, m.given(*shape, dtype=dtype), gamma, *extras, outputs=4, epsilon=1e-3)
        del m.graph.output[-3:-1]
        m.graph.node[-1].output[1:3] = ["", ""]
    m.check(tolerance=tolerance)


def test_statistics_of_skip_layer_normalization(m):
    x, skip = m.floats(2, 3, 5, 24)
    m.fused("SkipLayerNormalization", m.input(x), m.input(skip), np.ones(24, f32), outputs=4, epsilon=0.1)
    total = x + skip
    statistics = total.mean(-1, keepdims=True), (total.var(-1, keepdims=True) + 0.1) ** -0.5
    check_results(m, [normalized(total, -1, 0.1), *statistics, total])


def test_operators_that_only_gpus_have(m):
    def gelu(x, mode="none"):
        return torch.nn.functional.gelu(torch.tensor(x), approximate=mode).numpy()

    def group_norm(x):
        return normalized(x.reshape(2, 20, 3, 4), (1, 3), 1e-5).reshape(x.shape) * gamma + beta

    (image, other), (gamma, beta, bias), skip = m.floats(2, 2, 4, 5, 12), m.floats(3, 12), m.floats(2, 12)
    x, weights, filters = m.input(image), m.floats(12, 12), m.floats(7, 3, 2, 12)
    biased, normal, total = image + bias, group_norm(image), image + skip[:, None, None] + bias
    powers = np.exp(image + other[:, :1])
    convolved = torch.conv2d(*(torch.tensor(a).permute(0, 3, 1, 2) for a in (image, filters)))
    codes = m.integers(u8, 4, 50)
    m.fused("BiasAdd", x, bias, m.input(other))
    m.fused("BiasSplitGelu", x, bias)
    m.fused("BiasSoftmax", x, m.input(other[:, :1]), axis=2, is_inner_broadcast=1)
    m.fused("GemmFastGelu", x, weights, bias)
    m.fused("NhwcConv", x, filters, kernel_shape=[3, 2])
    m.fused("GroupNorm", x, gamma, beta, groups=3, activation=1)
    m.fused("GroupNorm", m.input(image.transpose(0, 3, 1, 2)), gamma, beta, groups=3, activation=0, channels_last=0)
    m.fused("SkipGroupNorm", x, gamma, beta, m.input(skip), bias, groups=3, activation=0, outputs=2)
    m.fused("QLinearReduceMean", m.input(codes), f32(0.5), u8(9), f32(0.77), u8(3), axes=[1], keepdims=0)
    wanted = [biased + other, biased[..., :6] * gelu(biased[..., 6:]), powers / powers.sum((2, 3), keepdims=True)]
    wanted += [gelu(image @ weights + bias, "tanh"), convolved.permute(0, 2, 3, 1), normal / (1 + np.exp(-normal))]
    wanted += [normal.transpose(0, 3, 1, 2), group_norm(total), total, np.round((codes.mean(1) - 9) * 0.5 / 0.77) + 3]
    check_results(m, wanted)


def masks(m, batch, tokens, total):
    ends = m.random.integers(total // 2 + 1, total + 1, batch)
    marks = [m.floats(*shape) > -0.5 for shape in [(batch, total), (batch, tokens, total), (batch, 1)]]
    marks[0][:, 0] = marks[1][:, :, 0] = True  # Next to -10000, scores keep only three digits.
    return [None, *(m.input(s32(x)) for x in [ends, [*ends, *(ends // 3) * (total > tokens + 8)], *marks])]


@pytest.mark.parametrize(("tokens", "past"), [(7, None), (40, None), (5, 0), (1, 30), (6, 30), (40, 3)])
def test_attention(m, tokens, past):
    total, x = tokens + (past or 0), m.given(2, tokens, 20)
    cache = None if past is None else m.given(2, 2, 3, past, 8)
    codes, weights = m.quantized(u8, 2, tokens, 20), m.integers(s8, 20, 72) // 2
    for mask, causal in itertools.product(masks(m, 2, tokens, total), [0, 1]):
        options = {"num_heads": 3, "unidirectional": causal, "outputs": 1 + (past is not None)}
        m.fused("Attention", x, m.floats(20, 72) / 2, m.floats(72), mask, cache, **options)
        scale = f32(0.002 + m.floats(*[72] * causal) / 1000)
        m.fused("QAttention", codes[0], weights, m.floats(72), codes[1], scale, mask, codes[2], None, cache, **options)
        if past is None:
            options |= {"qkv_hidden_sizes": [12, 12, 30], "scale": 0.2, "mask_filter_value": -3.0}
            bias = m.given(1 + causal, 3, tokens, total)
            m.fused("Attention", x, m.floats(20, 54) / 2, m.floats(54), mask, None, bias, **options)
    m.check()


def test_embeddings(m):
    ids, segments, mask = (m.input(m.random.integers(most, size=(3, 7), dtype=s32)) for most in (50, 2, 2))
    shapes = (50, 24), (9, 24), (2, 24), (24,), (24,)
    words, positions, kinds, gamma, beta = (m.floats(*shape) for shape in shapes)
    for batch in 1, 3:
        places = m.input(m.random.integers(9, size=(batch, 7), dtype=s32))
        m.fused("EmbedLayerNormalization", ids, None, words, positions, None, gamma, beta, None, places, outputs=3)
    m.fused(
        "EmbedLayerNormalization", ids, segments, words, positions, kinds, gamma, beta, mask, outputs=2, epsilon=0.1
    )
    for dtype in u8, s8:
        scales, zeros = zip(*(m.grid(dtype, 0.01) for _ in shapes), strict=True)
        tables = [m.integers(dtype, *shape) for shape in shapes]
        m.fused("QEmbedLayerNormalization", ids, segments, *tables, mask, *scales, *zeros, outputs=2)
    m.check()


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_dynamically_quantized_lstm(m, direction):
    count = 1 + (direction == "bidirectional")
    for dtype, rows, batch in itertools.product([u8, s8], [(), (40,)], [1, 3]):
        weights = [m.integers(dtype, count, depth, 40) // dtype(2) for depth in (12, 10)]
        grids = [
            (0.005 + m.floats(count, *rows) / 1000, np.full((count, *rows), 64 * (dtype == u8), dtype)) for _ in "wr"
        ]
        states = [m.given(count, batch, 10) if rows else None for _ in "hc"]
        operands = (
            m.given(5, batch, 12),
            *weights,
            m.floats(count, 80),
            None,
            *states,
            m.floats(count, 30) if rows else None,
        )
        m.fused("DynamicQuantizeLSTM", *operands, *grids[0], *grids[1], hidden_size=10, direction=direction, outputs=3)
    # With more threads, ONNX Runtime picks a scale for each one's share of the batch.
    check_results(m, onnxruntime_session(m.save(), threads=1).run(None, m.feeds))


def test_first_spellings_of_standard_operators(m):
    x = m.given(3, 4, 5)
    m.fused("ExpandDims", x, s32(-2))
    m.fused("GatherND", x, m.input(s32([[2, 1], [0, 3]])))
    m.fused("Pad", x, np.array([[0, 1, 2, 1, 0, 3]]), f32([0.5]))
    m.fused("Pad", x, np.array([0, 1, 2, 1, 0, 3]), mode="reflect")
    m.fused("Range", s32(2), s32(9))
    m.fused("Range", f32(2), f32(9), f32(1.5))
    m.fused("Trilu", x, np.array(1), upper=0)
    m.check()


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_quantization_to_16_bits(m, dtype):
    x = m.input(m.random.integers(-(1 << 18), 1 << 18, (3, 40)).astype(f32) / 4)  # With ties, and past both ends.
    for scale, zero in (f32(0.5), dtype(77)), (f32([1, 2, 0.25]), m.integers(dtype, 3)):
        codes = m.add("QuantizeLinear", x, scale, zero, axis=0, shown=False)
        m.add("DequantizeLinear", codes, scale, zero, axis=0)
        m.add("Cast", codes, to=onnx.TensorProto.INT32)
        m.add("Add", x, m.fused("DequantizeLinear", m.integers(dtype, 3, 40), scale, zero, axis=0, shown=False))
    codes = m.add(
        "QuantizeLinear", x, f32(2), output_dtype=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shown=False
    )
    m.add("DequantizeLinear", codes, f32(2))
    m.check(tolerance=0)
