"""One small case or more for each ONNX operator that moves data, in ONNX's text syntax.

A case is one node. If it has several outputs, it names them y, y2 and so on.
Its inputs are named in TENSORS, or are literals.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

IMAGE = (1, 40, 56, 56)
Draw = Callable[[Generator], NDArray[Any]]


def reals(*shape: int, low: float = -2, high: float = 2, dtype: Any = np.float32) -> Draw:
    return lambda random: random.uniform(low, high, shape).astype(dtype)


def integers(*shape: int, low: int = 0, high: int, dtype: Any = np.int64) -> Draw:
    return lambda random: random.integers(low, high, shape).astype(dtype)


def boxes(count: int, side: float) -> Draw:
    return lambda random: np.sort(random.uniform(0, side, (count, 2, 2)), axis=1).reshape(count, 4).astype(np.float32)


# A digit after a name gives another tensor of the same kind. Names in capitals are constants.
TENSORS: dict[str, Draw] = {
    "x": reals(*IMAGE),
    "positive": reals(*IMAGE, low=1, high=9),
    "unit": reals(*IMAGE, low=-0.99, high=0.99),
    "half": reals(*IMAGE, dtype=np.float16),
    "mask": integers(*IMAGE, high=2, dtype=np.bool_),
    "byte": integers(*IMAGE, high=256, dtype=np.uint8),
    "int": integers(*IMAGE, low=1, high=30, dtype=np.int32),
    "long": integers(*IMAGE, low=1, high=30),
    "rgb": reals(1, 3, 200, 200),
    "small": reals(1, 40, 28, 28),
    "rows": reals(490, 256),
    "narrow": reals(25000, 5),
    "tokens": reals(1, 320, 384),
    "heads": reals(1, 6, 320, 64),
    "signal": reals(1, 16000, 1),
    "frames": reals(100, 256, 1),
    "matrices": reals(8000, 3, 3),
    "grid": reals(1, 56, 56, 2, low=-1, high=1),
    "boxes": boxes(64, 56),
    "batch_of_boxes": lambda random: boxes(2000, 600)(random)[None],
    "scores": reals(1, 10, 2000, low=0, high=1),
    "zeros": integers(64, high=1),
    "labels": integers(490, high=256),
    "pixel_labels": integers(1, 56, 56, high=40),
    "row_numbers": lambda random: random.permutation(490),
    "row_tuples": lambda random: random.permutation(490)[:, None],
    "places": lambda random: random.permuted(np.tile(np.arange(256), (490, 1)), axis=1),
    "pairs": integers(30000, 2, high=256),
    "lengths": integers(320, high=7),
    "sequences": reals(6, 320, 64),
    "keep": integers(490, high=2, dtype=np.bool_),
    "steps": reals(200, 1, 64),
    "query": reals(1, 6, 1, 64),
    "RNN": reals(1, 64, 64, low=-0.1, high=0.1),
    "GRU": reals(1, 192, 64, low=-0.1, high=0.1),
    "LSTM": reals(1, 256, 64, low=-0.1, high=0.1),
    "ORDER": lambda random: random.permutation(40),
    "COLUMNS": lambda random: random.permutation(56),
    "CHANNEL": reals(40, low=0.5),
    "PLANE": reals(40, 1, 1),
    "WIDTH": reals(384),
    "ANGLES": reals(1, 320, 32),
    "WINDOW": reals(256),
    "ZERO": lambda _: np.array(128, np.uint8),
    "FILTER": reals(40, 1, 3, 3),
    "MIX": reals(40, 40, 1, 1),
    "DOUBLING": reals(40, 8, 2, 2),
    "BYTE_MIX": integers(40, 40, 1, 1, high=256, dtype=np.uint8),
    "DENSE": reals(256, 16),
    "BYTE_ROWS": integers(256, 16, high=256, dtype=np.uint8),
    "BYTE_DENSE": integers(56, 16, high=256, dtype=np.uint8),
}


def each(operators: str, rest: str) -> list[str]:
    return [f"{operator}{rest}" for operator in operators.split()]


CASES = [
    *each("Abs Ceil Floor Neg Round Sign IsInf IsNaN Exp Erf Sin Cos Tan Atan Sinh Cosh Asinh", "(x)"),
    *each("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid", "(x)"),
    *each("Softplus Softsign Tanh ThresholdedRelu", "(x)"),
    *each("Affine ScaledTanh ParametricSoftplus", " <alpha = 2.0, beta = 0.5> (x)"),
    *each("Log Sqrt Reciprocal Acosh", "(positive)"),
    *each("Asin Acos Atanh", "(unit)"),
    *each("Add Sub Mul Max Min Equal Greater GreaterOrEqual Less LessOrEqual", "(x, x2)"),
    *each("Sum Mean", "(x, x2, x3)"),
    *each("Add Div PRelu", "(x, PLANE)"),
    *each("Add Mul Div Mod Max Equal BitwiseAnd BitwiseOr BitwiseXor", "(int, int2)"),
    *each("Add Mul Div Equal", "(long, long2)"),
    *each("Add Max BitwiseAnd", "(byte, byte2)"),
    *each("And Or Xor", "(mask, mask2)"),
    *["Add(half, half2)", "Not(mask)", "BitwiseNot(int)", 'BitShift <direction = "RIGHT"> (byte, byte2)'],
    *["Div(x, positive)", "Pow(x, 2.0)", "Pow(positive, x)", "Mod <fmod = 1> (x, positive)", "Mod(long, 7)"],
    *["Clip(x, 0.0, 1.0)", "Where(mask, x, x2)", "Where(mask, long, 0)", "CastLike(x, half)"],
    *[f"Cast <to = {to}> (x)" for to in (3, 6, 7, 9, 10)],
    *[f"Cast <to = 1> ({name})" for name in ("half", "mask", "byte", "int", "long")],
    *["Cast <to = 6> (long)", "Cast <to = 7> (mask)"],
    *["QuantizeLinear(x, 0.02, ZERO)", "DequantizeLinear(byte, 0.02, ZERO)", "y, y2, y3 = DynamicQuantizeLinear(x)"],
    *each("ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp", "(x, [1])"),
    *[f"ReduceMean(x, {axes})" for axes in ([1], [2], [3], [1, 3], [2, 3], [1, 2, 3])],
    *["ReduceLogSum(positive, [1])", "ReduceSum(narrow, [1])", "ReduceMax(narrow, [0])", "ReduceMax(rgb, [1])"],
    *["ReduceSum(int, [3])", "ReduceSum(long, [1])", "ReduceMax(byte, [2, 3])", "ReduceMax(mask, [3])"],
    *["ArgMax <axis = 1> (x)", "ArgMin <axis = 1> (rows)", "ArgMax <axis = 1> (narrow)", "y, y2 = TopK(rows, [5])"],
    *["CumSum(x, 1)", "CumSum(rows, 1)", "CumSum(long, 3)"],
    *[f"{name} <axis = 1> ({x})" for name in ("Softmax", "LogSoftmax") for x in ("x", "rows", "narrow")],
    *each("GlobalAveragePool GlobalMaxPool GlobalLpPool MeanVarianceNormalization", "(x)"),
    *each("MaxPool AveragePool LpPool", " <kernel_shape = [2, 2], strides = [2, 2]> (x)"),
    *each("MaxPool AveragePool", " <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)"),
    *["AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (rgb)", "MaxPool <kernel_shape = [2, 2]> (byte)"],
    "MaxPool <kernel_shape = [5, 5], pads = [2, 2, 2, 2]> (x)",
    *["LRN <size = 5> (x)", "LpNormalization <axis = 1> (x)", "LayerNormalization(tokens, WIDTH, WIDTH2)"],
    "BatchNormalization(x, CHANNEL, CHANNEL2, CHANNEL3, CHANNEL4)",
    "InstanceNormalization(x, CHANNEL, CHANNEL2)",
    "GroupNormalization <num_groups = 8> (x, CHANNEL, CHANNEL2)",
    "RMSNormalization(tokens, WIDTH)",
    "RotaryEmbedding(heads, ANGLES, ANGLES2)",
    "ImageScaler <scale = 0.5, bias = [1.0, 2.0, 3.0]> (rgb)",
    *["NegativeLogLikelihoodLoss(x, pixel_labels)", "SoftmaxCrossEntropyLoss(rows, labels)"],
    *[
        "Identity(x)",
        "Flatten(x)",
        "Reshape(x, [1, 40, 3136])",
        "Transpose(rows)",
        "Transpose <perm = [0, 1, 3, 2]> (x)",
    ],
    *["Transpose <perm = [0, 2, 3, 1]> (rgb)", "Transpose <perm = [0, 2, 3, 1]> (byte)", "Transpose(narrow)"],
    *[
        "DepthToSpace <blocksize = 2> (x)",
        'DepthToSpace <blocksize = 2, mode = "CRD"> (x)',
        "SpaceToDepth <blocksize = 2> (x)",
    ],
    *[f"Concat <axis = {axis}> (x, x2)" for axis in (1, 3)],
    *[f"y, y2 = Split <axis = {axis}, num_outputs = 2> (x)" for axis in (1, 3)],
    *["Concat <axis = 1> (narrow, narrow2)", "y, y2 = Split <axis = 1> (narrow, [4, 1])"],
    *["Tile(small, [1, 1, 2, 2])", "Tile(narrow, [1, 3])", "Expand(small, [4, 1, 1, 1])"],
    *["Slice(x, [0, 0], [56, 56], [2, 3], [2, 2])", "Slice(x, [-1], [-99], [3], [-1])", "Slice(x, [4], [36], [1])"],
    *["Crop <border = [1, 1, 1, 1]> (x)", "Trilu(rows)", "OneHot(labels, 256, [0.0, 1.0])"],
    *[f'Pad <mode = "{mode}"> (x, [0, 0, 1, 1, 0, 0, 1, 1])' for mode in ("constant", "reflect", "edge", "wrap")],
    *["Gather(rows, row_numbers)", "Gather <axis = 1> (x, ORDER)", "Gather <axis = 3> (x, COLUMNS)"],
    *["GatherElements <axis = 1> (rows, places)", "GatherND(rows, pairs)", "ReverseSequence(sequences, lengths)"],
    *["ScatterND(rows, row_tuples, rows2)", "ScatterElements <axis = 1> (rows, places, rows2)"],
    *[
        "NonZero(mask)",
        "Compress <axis = 0> (rows, keep)",
        "NonMaxSuppression(batch_of_boxes, scores, [20], [0.5], [0.9])",
    ],
    *[f'Resize <mode = "{mode}"> (small, "", [1.0, 1.0, 2.0, 2.0])' for mode in ("nearest", "linear", "cubic")],
    *[f'Resize <mode = "linear", antialias = {on}> (rgb, "", "", [1, 3, 96, 96])' for on in (0, 1)],
    *["GridSample(x, grid)", "RoiAlign <output_height = 7, output_width = 7, sampling_ratio = 2> (x, boxes, zeros)"],
    *["DFT(frames)", "STFT(signal, 128, WINDOW)", "Det(matrices)"],
    *["RandomUniformLike(x)", "RandomNormalLike(x)", "Bernoulli(scores)"],
    *['Einsum <equation = "nchw,nchw->nhw"> (x, x2)', "MatMul(rows, DENSE)", "Gemm(rows, DENSE)"],
    *["Conv(x, MIX)", "Conv <group = 40> (x, FILTER)", "ConvTranspose <strides = [2, 2]> (x, DOUBLING)"],
    *["ConvInteger(byte, BYTE_MIX)", "MatMulInteger(byte, BYTE_DENSE)"],
    "QLinearConv(byte, 0.02, ZERO, BYTE_MIX, 0.02, ZERO, 1.0, ZERO)",
    "QLinearMatMul(byte, 0.02, ZERO, BYTE_DENSE, 0.02, ZERO, 1.0, ZERO)",
    *["com.microsoft.BiasGelu(tokens, WIDTH)", "com.microsoft.FastGelu(tokens)", "com.microsoft.QuickGelu(x)"],
    *["Expm1(x)", "Log1p(positive)", "Swish(x)", "CumProd(unit, 1)", "Hardmax(rows)", "Multinomial(rows)"],
    *["Upsample(small, [1.0, 1.0, 2.0, 2.0])", "TensorScatter(heads, query, [7])", "Attention(query, heads, heads2)"],
    *[f"{name} <hidden_size = 64> (steps, {name}, {name}2)" for name in ("RNN", "GRU", "LSTM")],
    *["com.microsoft.Gelu(x)", "com.microsoft.FusedMatMul(rows, DENSE)"],
    *['com.microsoft.FusedConv <activation = "Relu"> (x, MIX)', "SimplifiedLayerNormalization(tokens, WIDTH)"],
    "com.microsoft.DynamicQuantizeMatMul(rows, BYTE_ROWS, 0.02, ZERO)",
    "com.microsoft.QLinearSoftmax <axis = 1, opset = 13> (byte, 0.02, ZERO, 0.004, ZERO)",
    "com.microsoft.QLinearWhere(mask, byte, 0.02, ZERO, byte2, 0.03, ZERO, 0.03, ZERO)",
    "com.microsoft.SkipLayerNormalization(tokens, tokens2, WIDTH, WIDTH2)",
    "com.microsoft.SkipSimplifiedLayerNormalization(tokens, tokens2, WIDTH)",
    *each("com.microsoft.QLinearAdd com.microsoft.QLinearMul", "(byte, 0.02, ZERO, byte2, 0.03, ZERO, 0.1, ZERO)"),
    *each(
        "com.microsoft.QLinearSigmoid com.microsoft.QLinearLeakyRelu com.microsoft.QLinearGlobalAveragePool",
        "(byte, 0.02, ZERO, 0.01, ZERO)",
    ),
    "com.microsoft.QLinearAveragePool <kernel_shape = [2, 2], strides = [2, 2]> (byte, 0.02, ZERO, 0.01, ZERO)",
    "com.microsoft.QLinearConcat <axis = 1> (0.03, ZERO, byte, 0.02, ZERO, byte2, 0.03, ZERO)",
]

# These read no more of their first input than they write, and none of it where it only gives a shape.
PARTIAL_READERS = ("Slice", "Crop", "GatherND", "Compress")
SHAPE_READERS = ("RandomUniformLike", "RandomNormalLike")

# No two runtimes draw the same numbers, and ONNX Runtime lacks the last two.
UNCHECKED = (*SHAPE_READERS, "Bernoulli", "Multinomial", "Expm1", "Log1p")

# The others are of opset 23. ONNX Runtime has the first ones only in old opsets.
OPSETS = dict.fromkeys(
    ("GlobalLpPool", "Affine", "ScaledTanh", "ParametricSoftplus", "ImageScaler", "Crop", "Upsample"), 9
)
OPSETS |= {"RoiAlign": 16, "Swish": 24, "TensorScatter": 24, "CumProd": 26, "Expm1": 29, "Log1p": 29}
