"""The kinds of random graph. Each function adds nodes to a sketch, and returns its last tensor."""

import math
from typing import Any

import numpy as np
from layers import (
    broadcast_to,
    convolve,
    factors,
    filters,
    image_shape,
    layer,
    partner,
    pool,
    post_op,
    post_ops,
    source,
    view,
    window,
)
from onnx import helper
from sketch import Sketch, Tensor, largest

REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare"]


def vision(s: Sketch) -> Tensor:
    x = source(s, image_shape(s))
    for _ in range(s.randint(1, 4)):
        if not 3 <= x.rank <= 5 or not 0 < x.values.size < 60000 or x.shape[1] > 256:
            break
        x = post_ops(s, layer(s, x), 0.05)
    return x


def blocks(s: Sketch) -> Tensor:
    """The shapes that take Winograd's algorithm, a merged stem, or two convolutions in one step."""
    channels, k = s.choice([3, s.randint(16, 80), s.randint(16, 80)]), s.choice([1, 1, 3, 3, 5])
    x = source(s, [s.choice([1, 1, 2]), channels, s.randint(5, 40), s.randint(5, 40)])
    pads = [k // 2] * 4 if s.chance(0.7) else [s.randint(0, 2) for _ in range(4)]
    x = post_ops(s, convolve(s, x, [s.randint(16, 100), channels, k, k], pads=pads), 0)
    if x.rank != 4 or s.chance(0.3):
        return x
    if s.chance(0.4):
        return post_ops(s, pool(s, x))
    attributes = window(s, x)
    return post_ops(s, convolve(s, x, [x.shape[1], 1, *attributes["kernel_shape"]], group=x.shape[1], **attributes))


def multiply(s: Sketch, x: Tensor, columns: int) -> Tensor:
    depth = x.shape[-1]
    bound = 2 / math.sqrt(max(depth, 1))
    if x.rank == 2 and s.chance(0.5):
        flip, bias = s.randrange(2), s.weights(s.floats(broadcast_to(s, [x.shape[0], columns])))
        weights = s.weights(s.floats([depth, columns][:: -1 if flip else 1], -bound, bound))
        scales = {"alpha": s.choice([1.0, 0.5]), "beta": s.choice([1.0, -2.0])}
        return s("Gemm", x, weights, bias if depth and s.chance(0.7) else None, transB=flip, **scales)
    shape = s.choice(
        [[depth, columns]] * 3 + [[depth] if depth else [0, 1], [*broadcast_to(s, x.shape[:-2]), depth, columns]]
    )
    return s("MatMul", x, s.constant(s.floats(shape, -bound, bound)) if s.chance(0.6) else source(s, shape))


def products(s: Sketch) -> Tensor:
    def size(most: int) -> int:
        return 0 if s.chance(0.02) else s.size(most)

    batch = [s.size(4) for _ in range(s.choice([0, 0, 1, 2]))]
    x = source(s, batch + [size(70)] * s.chance(0.9) + [size(s.choice([40, 150, 1200]))])
    if s.chance(0.2):
        width = s.size(200)
        gate, up = (s("MatMul", x, s.weights(s.floats([x.shape[-1], width], -0.1, 0.1))) for _ in range(2))
        x = s.either_way("Mul", post_ops(s, gate, 0), up if s.chance(0.7) else post_op(s, up))
    for _ in range(s.randint(1, 2)):
        x = post_ops(s, multiply(s, x, size(140)), 0.2) if x.rank and x.values.size < 100000 else x
    return x


def attention(s: Sketch) -> Tensor:
    batch, heads, queries, keys, depth = s.size(2), s.size(4), s.size(80), s.size(s.choice([40, 300])), s.size(40)
    shared = s.choice([heads, heads, 1])

    def operand(count: int, length: int, width: int) -> Tensor:
        if s.chance(0.5):
            return source(s, [batch, count, length, width])
        x = s("Reshape", source(s, [batch, length, count * width]), [batch, length, count, width])
        return s("Transpose", x, perm=[0, 2, 1, 3])

    q, k = operand(heads, queries, depth), s("Transpose", operand(shared, keys, depth), perm=[0, 1, 3, 2])
    if s.chance(0.3):
        q, k = s("Mul", q, 0.6), s("Mul", k, s.choice([0.6, -0.4]))
    scores = s(s.choice(["Mul", "Div"]), s("MatMul", q, k), s.choice([0.5, 2.0]))
    keep = s.floats([*broadcast_to(s, [batch, heads, queries]), keys]) > -0.3
    keep[..., s.randrange(keys)] = True
    low = s.choice([-np.inf, -1e4, float(np.finfo(s.dtype).min) / 2])
    match s.randrange(5):
        case 0:
            scores = s.either_way("Add", scores, s.weights(np.where(keep, 0, low).astype(s.dtype), 0.3))
        case 1:
            scores = s("Where", s.weights(keep, 0.3), scores, low)
        case 2:
            scores = s("Where", ~np.tri(queries, keys, s.choice([0, 0, 1, max(keys - queries, 0)]), bool), low, scores)
        case 3:
            scores = post_ops(s, scores, 0)
    weights = s("Softmax", scores, axis=s.choice([-1] * 6 + [-2, 1]))
    weights = s("Where", s("IsNaN", weights), 0.0, weights) if s.chance(0.3) else weights
    weights = post_op(s, weights) if s.chance(0.15) else weights
    x = s("MatMul", weights, operand(shared, keys, s.choice([depth, s.size(40)])))
    if x.rank == 4 and s.chance(0.5):
        x = s("Reshape", s("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])
    return post_ops(s, x)


def any_shape(s: Sketch) -> list[int]:
    rank = s.randint(1, 5)
    return [s.size([3000, 100, 24, 12, 6][rank - 1]) for _ in range(rank)]


def norm_in_pieces(s: Sketch, x: Tensor) -> Tensor:
    """Layer or RMS normalisation, or something that is nearly one."""
    usual = s.choice([[-1], [-1], [x.rank - 1], [-2, -1][-x.rank :]])

    def mean(v: Tensor) -> Tensor:
        return s("ReduceMean", v, [s.randrange(x.rank)] if s.chance(0.1) else usual)

    d = s("Sub", x, mean(x)) if s.chance(0.6) else x
    squares = s("Mul", d, d) if s.chance(0.5) else s("Pow", s.choice([d] * 9 + [x]), s.choice([2.0] * 9 + [4.0]))
    epsilon = s.choice([0.01, 0.25, np.full([1] * s.randint(0, x.rank + 1), 0.1, s.dtype)])
    root = s("Sqrt", s.either_way("Add", mean(squares), epsilon))
    y = s("Div", d, root) if s.chance(0.6) else s.either_way("Mul", d, s("Reciprocal", root))
    for operator in ["Mul", "Add"][: s.randint(0, 2)]:
        y = s.either_way(
            operator, y, s.weights(s.floats(s.choice([x.shape[-1:]] * 3 + [[1], broadcast_to(s, x.shape)])))
        )
    return y


def activation_in_pieces(s: Sketch, x: Tensor) -> Tensor:
    def near(value: float) -> Any:
        value *= s.choice([1] * 8 + [1.01, -1])
        return np.full([1] * s.randint(0, x.rank + 1), value, s.dtype) if s.chance(0.1) else value

    other = x if s.chance(0.9) else partner(s, x)
    match s.randrange(5):
        case 0:
            gate = s("Add", s("Erf", s("Div", other, near(math.sqrt(2)))), near(1.0))
        case 1:
            inner = s("Add", x, s("Mul", s("Pow", other, 3.0), near(0.044715)))
            gate = s("Add", s("Tanh", s("Mul", inner, near(math.sqrt(2 / math.pi)))), near(1.0))
        case 2:
            return s.either_way("Mul", x, s("Sigmoid", s("Mul", other, near(1.702)) if s.chance(0.5) else other))
        case 3:
            return s.either_way("Mul", x, s("Tanh", s("Softplus", other)))
        case _:
            return s("Div", s("Mul", x, s("Clip", s("Add", other, near(3.0)), 0.0, s.choice([6.0, 5.0]))), near(6.0))
    a, b, c = s.sample([x, gate, s.constant(near(0.5))], 3)
    return s.either_way("Mul", s("Mul", a, b), c)


def row_fold(s: Sketch, x: Tensor) -> Tensor:
    axis = s.randrange(-x.rank, x.rank)
    match s.randrange(9):
        case 0:
            return s(s.choice(["Softmax", "LogSoftmax"]), x, axis=axis)
        case 1:
            gamma, beta = (s.weights(s.floats(x.shape[axis:])) for _ in range(2))
            return s("LayerNormalization", x, gamma, s.choice([beta, None]), axis=axis, epsilon=0.01)
        case 2 if x.rank > 2:
            gamma, beta = (s.weights(s.floats(x.shape[1:2])) for _ in range(2))
            if s.chance(0.5):
                return s("InstanceNormalization", x, gamma, beta, epsilon=0.01)
            return s("GroupNormalization", x, gamma, beta, num_groups=factors(s, x.shape[1])[0], epsilon=0.01)
        case 3 if x.rank > 2 and s.chance(0.4):  # a group norm, as PyTorch exports it
            ones = np.ones(factors(s, x.shape[1])[0], s.dtype)
            groups = s("Reshape", x, [0, len(ones), -1])
            return s("Reshape", s("InstanceNormalization", groups, ones, 0 * ones, epsilon=0.01), x.shape)
        case 3 | 4:
            return norm_in_pieces(s, x)
        case 5 | 6:
            return activation_in_pieces(s, x)
    axes = s.sample(range(x.rank), s.randint(1, x.rank))
    return s(s.choice(REDUCTIONS), x, axes, keepdims=s.randrange(2))


def row_folds(s: Sketch) -> Tensor:
    x = post_ops(s, layer(s, source(s, image_shape(s))) if s.chance(0.15) else source(s, any_shape(s)))
    for _ in range(s.randint(1, 2)):
        x = post_ops(s, row_fold(s, x), 0.2) if 0 < x.rank < 7 and x.values.size else x
    return x


def views(s: Sketch) -> Tensor:
    x = source(s, any_shape(s))
    for _ in range(s.randint(2, 10)):
        x = s.choice([y for y in s.made if y.values.dtype == s.dtype] or [x]) if s.chance(0.15) else x
        x = view(s, x) if s.chance(0.6) else post_op(s, x)
    return x


def long_chain(s: Sketch) -> Tensor:
    x = s.choice([products, vision, views])(s)
    for _ in range(s.randint(10, 45) if x.values.size < 5000 else 0):
        x = post_op(s, x if largest(x.values) < 4 else s("Tanh", x))
    return x


def same_shaped(s: Sketch, x: Tensor, y: Tensor) -> Tensor:
    axis = s.randrange(4)
    n = x.shape[axis]
    match s.randrange(11):
        case 0 | 1:
            k, groups = s.choice([1, 3]), s.choice([1, x.shape[1]])
            return convolve(s, x, [x.shape[1], x.shape[1] // groups, k, k], pads=[k // 2] * 4, group=groups)
        case 2:
            return s(s.choice(["MaxPool", "AveragePool"]), x, kernel_shape=[3, 3], pads=[1] * 4)
        case 3:
            return s("Softmax", x, axis=s.choice([-1, axis]))
        case 4:
            return s("LayerNormalization", x, s.floats(x.shape[-1:]), epsilon=0.1)
        case 5:
            return s("Mul", s("MatMul", x, y), 1 / x.shape[-1])
        case 6:
            start = s.randint(0, n)
            return s("Slice", s("Concat", x, y, axis=axis), [start], [start + n], [axis])
        case 7:
            x = s("Transpose", x, perm=s.choice([[0, 1, 3, 2], [0, 2, 3, 1]]))
            return s("Reshape", x, y.shape)
        case 8:
            return s("Sub", y, s("ReduceMean", x, [axis]))
        case 9:
            return s(s.choice(["Relu", "Tanh", "Sigmoid"]), x)
    return s(s.choice(["Add", "Sub", "Max"]), x, y)


def tangle(s: Sketch) -> Tensor:
    """Many readers for each tensor, so that buffers are shared, overwritten and concatenated."""
    shape = [s.size(2), s.size(20), *[s.size(12)] * 2]
    tensors = [s.input(s.floats(shape)), s.weights(s.floats(shape), 0.3)]
    for _ in range(s.randint(4, 16)):
        tensors.append(same_shaped(s, s.choice(tensors[-2:]), s.choice(tensors)))
        if s.chance(0.5):
            tensors.append(s.either_way(s.choice(["Add", "Max"]), tensors[-1], s.choice(tensors)))
    return s("Concat", *s.choices(tensors, k=s.randint(0, 3)), tensors[-1], axis=s.randrange(4))


def extremes(s: Sketch) -> Tensor:
    """NaN and infinities must reach the results that read them, and no others."""
    values = s.floats(image_shape(s))
    for _ in range(s.randint(1, 3)):
        values.flat[s.randrange(values.size)] = s.choice([np.nan, np.inf, -np.inf])
    x = s.input(values)
    match s.randrange(5):
        case 0:
            x = multiply(s, x, s.size(40))
        case 1:
            x = s("AveragePool", x, **window(s, x))
        case 2:
            x = s(s.choice(["ReduceSum", "ReduceMean"]), x, [s.randrange(x.rank)])
        case _:
            shape, attributes = filters(s, x)
            x = convolve(s, x, shape, **attributes)
    return s(s.choice(["Relu", "Identity", "Neg", "LeakyRelu", "Abs"]), s("Add", x, partner(s, x)))


def levels(s: Sketch, shape: list[int], dtype: Any, reach: float, axis: int | None) -> tuple[Tensor, Tensor]:
    """Scales that are powers of two keep sums exact, so that even ties must round alike."""
    dims = [] if axis is None else [shape[axis]]
    scale = 2.0 ** (math.ceil(math.log2(max(reach, 0.01) / 128)) + s.arrays.integers(-1, 1, dims))
    zero = s.integers(dtype, dims) if s.chance(0.6) else np.full(dims, 128 * (dtype == np.uint8), dtype)
    return s.weights(np.asarray(scale, np.float32), 0.93), s.weights(zero, 0.93)


def dequantized(s: Sketch, shape: list[int], constant: float, axes: list[int | None]) -> Tensor:
    dtype, axis = s.choice([np.int8, np.uint8]), s.choice(axes)
    x = s.weights(s.integers(dtype, shape), constant)
    return s("DequantizeLinear", x, *levels(s, shape, dtype, 1, axis), axis=axis or 0)


def requantized(s: Sketch, x: Tensor) -> Tensor:
    axis = s.randrange(x.rank) if x.rank and s.chance(0.15) else None
    scale, zero = levels(s, x.shape, s.choice([np.int8, np.uint8]), largest(x.values), axis)
    s.step = max(s.step, float(scale.values.max()))
    return s("DequantizeLinear", s("QuantizeLinear", x, scale, zero, axis=axis or 0), scale, zero, axis=axis or 0)


def quantized_layer(s: Sketch, x: Tensor) -> Tensor:
    match s.randrange(9):
        case 0 | 1 | 2 if 3 <= x.rank <= 5:
            shape, attributes = filters(s, x)
            bias = s("DequantizeLinear", s.integers(np.int8, shape[:1]).astype(np.int32), 2.0**-7)
            weights = dequantized(s, shape, 0.9, [None, 0, 0, 0, 1])
            return s("Conv", x, weights, s.choice([bias, None]), **attributes)
        case 3 if 3 <= x.rank <= 5:
            return s("MaxPool", x, **window(s, x))
        case 4:
            return s.either_way(s.choice(["Add", "Mul"]), x, dequantized(s, x.shape, 0.2, [None, None, 0]))
        case 5:
            return s("Concat", x, dequantized(s, x.shape, 0.2, [None]), axis=s.randrange(x.rank))
        case 6:
            return view(s, x)
    shape = [*(x.shape[:-2] if s.chance(0.2) else []), x.shape[-1], s.size(70)]
    if s.chance(0.3):
        flipped = dequantized(s, shape[:-3:-1], 0.8, [None, 0, 0, 1])
        return s("MatMul", x, s("Transpose", flipped, perm=[1, 0]))
    return s("MatMul", x, dequantized(s, shape, 0.8, [None, -1, -1, -2]))


def quantized(s: Sketch) -> Tensor:
    s.dtype = np.float32
    shape = image_shape(s) if s.chance(0.7) else [s.size(40), s.size(200)]
    x = dequantized(s, shape, 0, [None] * 5 + [0, 1, -1])
    for _ in range(s.randint(1, 3)):
        if x.rank and 0 < x.values.size < 30000:
            x = quantized_layer(s, x)
            x = requantized(s, s("Relu", x) if s.chance(0.3) else x)
    return s.choice(s.made[-2:])


def integer_products(s: Sketch) -> Tensor:
    s.dtype = np.float32
    rows, depth, columns = s.size(20), s.size(300), s.size(100)
    match s.randrange(4):
        case 0:
            x = s.input(s.integers(np.uint8, image_shape(s)))
            shape, attributes = filters(s, x)
            zeros = [s.weights(s.integers(np.uint8, [])) for _ in range(s.randint(0, 2))]
            return s("ConvInteger", x, s.weights(s.integers(np.uint8, shape)), *zeros, **attributes)
        case 1:
            x, scale, zero = s.several(3, "DynamicQuantizeLinear", s.input(s.floats([rows, depth])))
            weights, zeros = s.integers(np.uint8, [depth, columns]), s.integers(np.uint8, s.choice([[], [columns]]))
            y = cast(s, s("MatMulInteger", x, weights, zero, zeros), np.float32)
            return post_ops(s, s("Mul", y, s("Mul", scale, 0.001)))
        case 2:
            block, dtype = s.choice([2, 16, 32]), s.choice([np.int8, np.uint8])
            groups = [-(-depth // block), columns]
            zero = s.integers(dtype, groups) if s.chance(0.5) else None
            weights = s.integers(dtype, [depth, columns])
            weights = s("DequantizeLinear", weights, s.floats(groups, 0, 0.002), zero, axis=0, block_size=block)
            return post_ops(s, s("MatMul", source(s, [rows, depth]), weights))
    block = s.choice([16, 32, 128])
    groups = -(-depth // block)
    weights, scales = s.integers(np.uint8, [columns, groups, block // 2]), s.floats([columns, groups], -0.03, 0.03)
    zeros = s.integers(np.uint8, [columns, (groups + 1) // 2]) if s.chance(0.5) else None
    sizes = {"K": depth, "N": columns, "bits": 4, "block_size": block}
    x = source(s, [s.size(2), rows, depth])
    return post_ops(s, s("MatMulNBits", x, weights, scales, zeros, domain="com.microsoft", **sizes))


def cast(s: Sketch, x: Tensor, dtype: Any) -> Tensor:
    return s("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def exact_op(s: Sketch, x: Tensor) -> Tensor:
    """Small whole numbers, which every type holds, so that comparisons and casts have one right answer."""
    dtype, axis = x.values.dtype, s.randrange(max(x.rank, 1))
    other = s.weights(np.asarray(s.arrays.integers(1, 6, broadcast_to(s, x.shape)), dtype), 0.5)
    if largest(x.values) > 20:
        return s("Clip", x, np.array(0, dtype), np.array(9, dtype))
    match s.randrange(12):
        case 0 | 1 | 2:
            return cast(s, s("Abs", x), s.choice([np.float32, np.float16, np.int64, np.int32, np.int8, np.uint8]))
        case 3 | 4:
            return view(s, x)
        case 5:
            mask = s.either_way(s.choice(["Less", "GreaterOrEqual", "Equal"]), x, other)
            mask = s(s.choice(["And", "Or", "Xor"]), s("Not", mask), cast(s, x, bool)) if s.chance(0.4) else mask
            return s("Where", mask, x, other) if dtype.itemsize > 1 else cast(s, mask, dtype)
        case 6 if dtype.itemsize > 1:
            return s("Floor", s("Div", x, other)) if dtype.kind == "f" else s(s.choice(["Div", "Mod"]), x, other)
        case 7 if x.rank and dtype.itemsize > 2:
            if s.chance(0.3):
                return s("CumSum", x, axis, exclusive=s.randrange(2), reverse=s.randrange(2))
            return s(s.choice(["ReduceSum", "ReduceMax", "ReduceMin"]), x, [axis], keepdims=s.randrange(2))
        case 8 if x.rank:
            return s(s.choice(["ArgMax", "ArgMin"]), x, axis=axis, select_last_index=s.randrange(2))
        case 9 if x.rank > 1 and dtype.itemsize > 2:
            if s.chance(0.5):
                return s("Trilu", x, s.randint(-2, 2), upper=s.randrange(2))
            return s("GatherElements", x, s.weights(s.arrays.integers(0, x.shape[axis], x.shape)), axis=axis)
        case 10 if x.rank and dtype.kind == "f" and x.shape[-1] < 50:
            return s("MatMul", x, s.weights(s.arrays.integers(-1, 2, [x.shape[-1], s.size(20)]).astype(dtype)))
    return s.either_way(s.choice(["Add", "Sub", "Mul", "Max", "Min"]), x, other)


def mixed_types(s: Sketch) -> Tensor:
    s.dtype = np.float32
    x = s.weights(s.arrays.integers(-9, 9, any_shape(s)).astype(s.choice([np.float32, np.float16, np.int64])), 0.15)
    for _ in range(s.randint(2, 10)):
        x = exact_op(s, x)
    return x


FAMILIES = [vision, blocks, products, attention, row_folds, views, long_chain, tangle, extremes]
FAMILIES += [quantized, integer_products, mixed_types]
