"""Operators over grids of attributes, against ONNX Runtime. All the nodes of a test make one model."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from program import moving_steps, run, run_in_onnxruntime, without_loops

s8, u8, s32, s64, f16, f32 = np.int8, np.uint8, np.int32, np.int64, np.float16, np.float32


class Model:
    """An operand is a name, None where it is left out, or an array, which becomes a constant."""

    def __init__(self, path):
        self.path, self.graph, self.feeds = path, helper.make_graph([], "test", [], []), {}
        self.random = np.random.default_rng(0)
        self.names = (f"t{i}" for i in itertools.count())

    def floats(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(f32)

    def integers(self, dtype, *shape):
        limits = ml_dtypes.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)

    def input(self, values):
        name, values = next(self.names), np.asarray(values)
        dtype = helper.np_dtype_to_tensor_dtype(values.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, values.shape))
        self.feeds[name] = values
        return name

    def operand(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(operand), next(self.names)))
        return self.graph.initializer[-1].name

    def add(self, operator, *operands, outputs=1, shown=True, **attributes):
        names = list(itertools.islice(self.names, outputs))
        self.graph.node.append(helper.make_node(operator, list(map(self.operand, operands)), names, **attributes))
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if shown)
        return names[0]

    def check(self, opset=23, tolerance=2e-5):
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(self.graph, ir_version=10, opset_imports=opsets), self.path)
        makers = {name: helper.printable_node(node) for node in self.graph.node for name in node.output}
        wanted = run_in_onnxruntime(self.path, self.feeds)
        for port, x, y in zip(self.graph.output, run(self.path, self.feeds), wanted, strict=True):
            if y.dtype.kind == "f":
                np.testing.assert_allclose(x, y, tolerance, tolerance, err_msg=makers[port.name], strict=True)
            else:
                np.testing.assert_array_equal(x, y, makers[port.name], strict=True)

    def moving_steps(self):
        return [step["primitive"] for step in without_loops(moving_steps(self.path, self.feeds))]


@pytest.fixture
def m(tmp_path):
    return Model(tmp_path / "model.onnx")


def grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


WINDOWS = grid(strides=[[1, 1], [2, 3]], dilations=[[1, 1], [2, 1]], pads=[[0, 0, 0, 0], [1, 0, 2, 1]])
AUTOMATIC_WINDOWS = grid(strides=[[1, 1], [3, 2]], auto_pad=["SAME_UPPER", "SAME_LOWER", "VALID"])


def test_convolution(m):
    x = m.input(m.floats(2, 6, 9, 10))
    for window, group in itertools.product(WINDOWS + AUTOMATIC_WINDOWS, [1, 2, 6]):
        m.add("Conv", x, m.floats(12, 6 // group, 3, 2), m.floats(12), group=group, **window)
    m.check()


def test_transposed_convolution(m):
    x = m.input(m.floats(2, 6, 5, 4))
    shaped = grid(strides=[[2, 3]], output_shape=[[10, 11], [9, 10], [11, 12]], auto_pad=["NOTSET", "SAME_UPPER"])
    padded = grid(strides=[[2, 3]], output_padding=[[1, 2]], auto_pad=["NOTSET", "SAME_UPPER", "SAME_LOWER"])
    for window, group in itertools.product(WINDOWS + AUTOMATIC_WINDOWS + shaped + padded, [1, 3]):
        m.add("ConvTranspose", x, m.floats(6, 2, 3, 2), m.floats(2 * group), group=group, **window)
    m.check()


def test_pooling(m):
    x = m.input(m.floats(2, 5, 9, 10))
    for window, ceil_mode in itertools.product(WINDOWS, [0, 1]):
        m.add("MaxPool", x, kernel_shape=[3, 2], ceil_mode=ceil_mode, **window)
        for included in (0, 1):
            m.add("AveragePool", x, kernel_shape=[3, 2], ceil_mode=ceil_mode, count_include_pad=included, **window)
    m.check()


def test_resize(m):
    x = m.input(m.floats(1, 3, 5, 8))
    filters = [*grid(nearest_mode=["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]), {"mode": "linear"}]
    filters += grid(mode=["cubic"], exclude_outside=[0, 1], cubic_coeff_a=[-0.75, -0.5])
    coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for attributes, mode in itertools.product(filters, coordinates):
        m.add("Resize", x, None, f32([1, 1, 2, 0.5]), coordinate_transformation_mode=mode, **attributes)
        m.add("Resize", x, None, None, s64([1, 3, 9, 16]), coordinate_transformation_mode=mode, **attributes)
    for policy in ("not_larger", "not_smaller"):
        m.add("Resize", x, None, None, s64([10, 4]), axes=[2, 3], keep_aspect_ratio_policy=policy)
    m.check()


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent(m, operator, gates):
    x, lengths, states = m.input(m.floats(5, 3, 7)), m.input(s32([5, 2, 3])), 2 if operator == "LSTM" else 1
    variants = [{}, {"clip": 0.5}, {"linear_before_reset": 1}][: 3 if operator == "GRU" else 2]
    for (direction, count), extra in itertools.product(
        [("forward", 1), ("reverse", 1), ("bidirectional", 2)], variants
    ):
        weights = [m.floats(count, gates * 6, 7), m.floats(count, gates * 6, 6)]
        rest = [m.floats(count, 2 * gates * 6), lengths, *(m.input(m.floats(count, 3, 6)) for _ in range(states))]
        for optional in ([], rest + [m.floats(count, 18)] * (states - 1)):
            m.add(operator, x, *weights, *optional, outputs=1 + states, hidden_size=6, direction=direction, **extra)
    m.check()


def test_slices_and_pads(m):
    x = m.input(m.floats(3, 5))
    for start, end, step in itertools.product([-9, -2, 0, 4, 9], [-9, -1, 3, 2**62], [-2, -1, 1, 3]):
        m.add("Slice", x, s64([start]), s64([end]), s64([-1]), s64([step]))
    for mode in ("constant", "edge", "reflect", "wrap"):
        m.add("Pad", x, s64([2, 1, 0, 3]), mode=mode)
    m.add("Pad", x, s64([-1, 1, 2, -2]), f32(7))
    m.check()


@pytest.mark.parametrize("given", [Model.input, Model.operand], ids=["input", "constant"])
def test_integers(m, given):
    types = [s8, u8, s32, s64]
    for dtype in types:
        a, b = given(m, m.integers(dtype, 40)), given(m, m.integers(dtype, 40) | 1)
        for operator in ("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Less", "BitwiseAnd"):
            m.add(operator, a, b)
        for to in (*types, f32, bool):
            m.add("Cast", a, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))
    for to in (TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT16):
        m.add("Cast", given(m, f32([-2.7, -0.5, 0, 0.5, 1.5, 100.9])), to=to)
    m.check()


def test_integer_reductions(m):
    x = m.input(m.random.integers(2**24, 2**25, (3, 20), s32))
    for operand, axis in itertools.product([x, m.add("Cast", x, to=TensorProto.INT64)], [0, 1]):
        for operator in ("ReduceSum", "ReduceMax", "ReduceMin", "CumSum"):
            m.add(operator, operand, s64([axis]))
        m.add("ArgMax", operand, axis=axis)
    m.check()


def test_indices_given_at_run_time(m):
    x = m.input(m.floats(3, 4, 5))
    for axis in range(3):
        m.add("Gather", x, m.input(m.random.integers(-3, 3, (2, 2))), axis=axis)
        m.add("GatherElements", x, m.input(m.random.integers(-3, 3, (3, 2, 4))), axis=axis)
    for batch_dims, depth in [(0, 1), (0, 3), (1, 1), (1, 2)]:
        m.add("GatherND", x, m.input(m.random.integers(-3, 3, (3, 2, depth))), batch_dims=batch_dims)
    m.check()


def test_einsum(m):
    sizes = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 6}
    equations = [
        "ab->ba",
        "ba",
        "abc->b",
        "ab,bc",
        "a,a",
        "a,b->ba",
        "abcd,abed->abce",
        "abc, dce -> ed",
        "ab,bc,cd->da",
    ]
    for equation in [*equations, "...ab,...bc->...ca", "a...,a...->..."]:
        terms = equation.split("->")[0].replace(" ", "").replace("...", "de").split(",")
        m.add("Einsum", *(m.input(m.floats(*map(sizes.get, term))) for term in terms), equation=equation)
    m.check()


@pytest.mark.parametrize("given", [Model.input, Model.operand], ids=["input", "constant"])
def test_quantize_and_dequantize(m, given):
    x = m.input(m.floats(4, 10) * 40)
    forms = [((), {}), ((4,), {"axis": 0}), ((10,), {"axis": -1}), ((4, 3), {"block_size": 4})]
    for dtype, (shape, attributes) in itertools.product([s8, u8, ml_dtypes.int4, ml_dtypes.uint4], forms):
        scale, zero = given(m, f32(m.random.uniform(0.2, 4, shape))), m.integers(dtype, *shape)
        codes = m.add("QuantizeLinear", x, scale, zero, shown=dtype in (s8, u8), **attributes)
        m.add("DequantizeLinear", codes, scale, zero, **attributes)
        m.add("DequantizeLinear", m.integers(dtype, 4, 10), scale, zero, **attributes)
    for values in (m.floats(3, 30), m.floats(7) + 2, m.floats(7) - 2, np.zeros(3, f32)):
        m.add("DynamicQuantizeLinear", m.input(values), outputs=3)
    m.check()


def test_integer_products(m):
    """Powers of two as scales, and weights of 7 bits, keep ONNX Runtime's own results exact."""
    image, rows = m.input(m.integers(u8, 1, 4, 6, 6)), m.input(m.integers(u8, 2, 5, 19))
    for dtype in (s8, u8):
        filters, matrix = m.integers(dtype, 6, 2, 3, 3) // 2, m.integers(dtype, 19, 6) // 2
        scales, zeros, window = f32(2.0 ** -np.arange(5, 11)), np.full(6, 3, dtype), {"group": 2, "pads": [1, 0, 1, 2]}
        m.add("MatMulInteger", rows, matrix)
        m.add("MatMulInteger", rows, matrix, m.input(u8(100)), m.integers(dtype, 6))
        m.add("ConvInteger", image, filters, m.input(u8(100)), dtype(3), **window)
        source, result = (f32(0.5), u8(120)), (f32(4), u8(100))
        m.add("QLinearMatMul", rows, *source, matrix, scales, zeros, *result)
        m.add("QLinearConv", image, *source, filters, scales, zeros, *result, s32(np.arange(6) * 999), **window)
    m.check()


def test_block_quantized_weights(m):
    for bits, rows, depth, block in itertools.product([4, 8], [1, 5], [96, 70], [16, 32]):
        blocks = -(-depth // block)
        operands = [
            m.input(m.floats(rows, depth)),
            m.integers(u8, 9, blocks, block * bits // 8),
            m.floats(9, blocks) / 99,
        ]
        attributes = {"K": depth, "N": 9, "bits": bits, "block_size": block, "domain": "com.microsoft"}
        m.add("MatMulNBits", *operands, **attributes)
        m.add("MatMulNBits", *operands, m.integers(u8, 9, -(-blocks * bits // 8)), None, m.floats(9), **attributes)
    m.check()


def test_block_quantized_tables(m):
    indices = m.input(s64([[3, 0, -1], [3, 2, 1]]))
    for bits, shape, block in itertools.product([4, 8], [(70, 96), (5, 40), (4, 70), (4, 3, 32)], [16, 64, 128]):
        *rows, length = shape
        blocks = -(-length // block)
        operands = [m.integers(u8, *rows, length * bits // 8), indices, m.floats(*rows, blocks)]
        attributes = {"bits": bits, "block_size": block, "quantize_axis": -1, "domain": "com.microsoft"}
        m.add("GatherBlockQuantized", *operands, **attributes)
        m.add("GatherBlockQuantized", *operands, m.integers(u8, *rows, -(-blocks * bits // 8)), **attributes)
    for dtype, gather, quantize in itertools.product([ml_dtypes.int4, ml_dtypes.uint4], [0, 1], [0, 1]):
        groups = (40, 2) if quantize else (2, 48)
        operands = [m.integers(dtype, 40, 48), indices, m.floats(*groups)]
        attributes = {"block_size": 32, "gather_axis": gather, "quantize_axis": quantize, "domain": "com.microsoft"}
        m.add("GatherBlockQuantized", *operands, **attributes)
        m.add("GatherBlockQuantized", *operands, m.integers(dtype, *groups), **attributes)
    m.check()


BORDERS = [[0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 1, 2, 0, 0, 0, 1], [0, 0, 4, 0, 0, 0, 5, 3], [0, 1, -1, 1, 0, -1, 1, 0]]


def test_windows_over_borders(m):
    x = m.input(m.floats(2, 4, 7, 8))
    sources = [x, m.add("Relu", x, shown=False)]
    for source, borders, fill in itertools.product(sources, BORDERS, [0, 0.5, -np.inf]):
        padded = m.add("Pad", source, s64(borders), f32(fill), shown=False)
        for window in grid(strides=[[2, 3]], pads=[[0, 0, 0, 0], [1, 0, 0, 1]], kernel_shape=[[3, 3]]):
            if fill == -np.inf and borders in BORDERS[2:]:
                continue  # ONNX Runtime gives the lowest finite number for a window of -inf.
            for ceil in (0, 1):
                m.add("MaxPool", padded, ceil_mode=ceil, **window)
            if fill == -np.inf:
                continue
            for mode in grid(ceil_mode=[0, 1], count_include_pad=[0, 1]):
                m.add("AveragePool", padded, **mode, **window)
            m.add("Conv", padded, m.floats(4, 1, 3, 3), group=4, **window)
        if fill == 0:
            m.add("Conv", padded, m.floats(3, 4, 3, 2), auto_pad="SAME_LOWER")
            m.add("Conv", padded, m.floats(3, 4, 1, 1))
    m.check()


def test_borders_become_padding(m):
    x, window = m.input(m.floats(1, 4, 8, 8)), {"kernel_shape": [3, 3], "strides": [2, 2]}
    zeros = m.add("Pad", x, s64(BORDERS[1]), shown=False)
    m.add("Conv", zeros, m.floats(5, 4, 3, 3), **window)
    m.add("AveragePool", zeros, **window)
    m.add("MaxPool", m.add("Pad", x, s64(BORDERS[0]), f32(-np.inf), shown=False), **window)
    m.add("MaxPool", m.add("Pad", m.add("Relu", x, shown=False), s64(BORDERS[0]), shown=False), **window)
    m.check()
    steps = m.moving_steps()
    assert "convolution" in steps
    assert "concat" not in steps


def rotate(m, x, tables, halves=((3, 6), (0, 3)), order=1):
    high, low = (m.add("Slice", x, s64([start]), s64([end]), s64([-1]), shown=False) for start, end in halves)
    swapped = m.add("Concat", m.add("Neg", high, shown=False), low, axis=-1, shown=False)
    terms = [m.add("Mul", *pair[::order], shown=False) for pair in zip((x, swapped), tables, strict=True)]
    m.add("Add", *terms[::order])


def test_a_rotary_embedding_is_one_step(m):
    rows = m.add("MatMul", m.input(m.floats(2, 5, 8)), m.floats(8, 18), shown=False)
    heads = m.add("Transpose", m.add("Reshape", rows, s64([2, 5, 3, 6]), shown=False), perm=[0, 2, 1, 3], shown=False)
    rotate(m, heads, [m.floats(5, 6), m.input(m.floats(2, 1, 5, 6))])
    m.check()
    assert m.moving_steps() == ["matmul", "binary"]


def test_near_rotations(m):
    x = m.input(m.floats(3, 5, 6))
    all_halves = [((3, 6), (0, 3)), ((0, 3), (3, 6)), ((2, 6), (0, 2)), ((2, 5), (0, 3))]
    for halves, shape, order in itertools.product(all_halves, [(6,), (5, 1), (), (2, 1, 1, 6)], [1, -1]):
        rotate(m, x, [m.floats(5, 6), m.floats(*shape)], halves, order)
    m.check()


def test_a_norm_of_channels_is_one_step(m):
    def add(*operands, **attributes):
        return m.add(*operands, shown=False, **attributes)

    x = add("Conv", m.input(m.floats(2, 3, 5, 7)), m.floats(9, 3, 1, 1))
    centred = add("Sub", x, add("ReduceMean", x, s64([1])))
    spread = add("Sqrt", add("Add", add("ReduceMean", add("Pow", centred, f32(2)), s64([1])), f32(1e-6)))
    m.add("Add", add("Mul", m.floats(9, 1, 1), add("Div", centred, spread)), m.floats(9, 1, 1))
    m.check()
    assert m.moving_steps()[:2] == ["convolution", "normalization"]
    assert set(m.moving_steps()[2:]) <= {"reorder"}


def test_batch_norm_in_training_mode(m):
    for shape in [(5, 3), (1, 3, 18), (2, 3, 4, 5)]:
        for x in (m.floats(*shape), m.input(m.floats(*shape))):
            vectors = [m.input(m.floats(3) + 1) for _ in range(4)]
            m.add("BatchNormalization", x, *vectors, outputs=3, training_mode=1, momentum=0.8)
    m.check()


def test_a_cast_to_double_only_for_is_inf(m):
    wide = m.add("Cast", m.input(f16([1, np.inf, -np.inf, np.nan, 65504])), to=TensorProto.DOUBLE, shown=False)
    m.add("IsInf", wide)
    m.check()
    m.add("IsInf", m.add("Mul", wide, wide, shown=False))
    with pytest.raises(AssertionError, match="data type double is supported only in constants"):
        m.check()


def test_old_opsets(m):
    x = m.input(m.floats(2, 3, 4, 5))
    m.add("Softmax", x)
    m.add("Clip", x, min=-0.5)
    m.add("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=3.0)
    m.add("Slice", x, starts=[1], ends=[3], axes=[2])
    m.add("Split", x, outputs=2, axis=3, split=[2, 3])
    m.add("Squeeze", m.add("Unsqueeze", x, axes=[0, 3]), axes=[0])
    m.add("ReduceMean", x, axes=[1, 3], keepdims=0)
    for mode in ("nearest", "linear"):
        m.add("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
    m.check(opset=7)
