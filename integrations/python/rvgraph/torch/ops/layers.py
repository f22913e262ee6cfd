"""Products, convolutions, reductions and normalisations."""

import math
from functools import partial
from typing import Any

from ...graph import Tensor
from ..dims import larger
from .table import Call, Ints, Operand, Outputs, converts, require, shape_of


@converts("mm bmm")
def product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.op("MatMul", a, b)


@converts("addmm")
def product_plus(call: Call, bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Operand:
    scaled = call.scale(product(call, a, b), alpha)
    return call.op("Add", scaled, call.scale(bias, beta)) if beta else scaled


@converts("linear")
def linear(call: Call, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    y = call.op("MatMul", x, weights, transpose_b=True)
    return call.op("Add", y, bias) if bias else y


def per_axis(x: Tensor, values: Ints) -> list[int]:
    """ATen lets one value stand for every spatial axis."""
    return list(values) * (len(shape_of(x)) - 2 if len(values) == 1 else 1)


def window(x: Tensor, stride: Ints, padding: Ints, dilation: Ints = (1,)) -> dict[str, Any]:
    lists = {"strides": stride, "pads_begin": padding, "pads_end": padding, "dilations": dilation}
    return {name: per_axis(x, values) for name, values in lists.items()} | {"data_format": "NCX"}


@converts("convolution")
def convolution(call: Call, x: Tensor, weights: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    stride, padding, dilation, transposed, output_padding, groups = geometry
    attrs = window(x, stride, padding, dilation) | {"groups": groups}
    if transposed:
        extra = per_axis(x, output_padding)
        return call.op("ConvTranspose", x, weights, bias, weights_format="IOX", output_padding=extra, **attrs)
    return call.op("Convolution", x, weights, bias, weights_format="OIX", **attrs)


@converts("convolution_backward")
def convolution_backward(call: Call, gradient: Tensor, x: Tensor, weights: Tensor, *geometry: Any) -> Outputs:
    _, stride, padding, dilation, transposed, _, groups, _ = geometry
    require(not transposed, "it is transposed")
    attrs = window(x, stride, padding, dilation) | {"groups": groups, "weights_format": "OIX"}
    return (
        call.op("ConvolutionBackwardData", gradient, weights, dst_shape=shape_of(x), **attrs),
        call.op("ConvolutionBackwardWeights", x, gradient, weights_shape=shape_of(weights), **attrs),
        call.op("BiasAddBackward", gradient, data_format="NCX"),
    )


def reduce(kind: str, call: Call, x: Tensor, dim: Ints | None = None, keepdim: bool = False, **_: Any) -> Tensor:
    require(call.dtype.kind == "f" and shape_of(x), "it reduces integers or a scalar")
    return call.op(kind, x, axes=dim or range(len(shape_of(x))), keep_dims=keepdim)


converts("sum.dim_IntList")(partial(reduce, "ReduceSum"))
converts("mean mean.dim")(partial(reduce, "ReduceMean"))
converts("amax")(partial(reduce, "ReduceMax"))
converts("amin")(partial(reduce, "ReduceMin"))


@converts("var_mean.correction")
def variance_and_mean(
    call: Call, x: Tensor, dim: Ints | None = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = reduce("ReduceMean", call, x, dim, keepdim=True)
    squares = reduce("ReduceSum", call, call.op("SquaredDifference", x, mean), dim, keepdim)
    count = math.prod(size for size, kept in zip(shape_of(x), shape_of(mean), strict=True) if kept == 1)
    lost = 1 if correction is None else correction if correction % 1 else int(correction)
    return call.op("Divide", squares, larger(count - lost, 0)), call.reshape(mean, shape_of(squares))


@converts("var.correction")
def variance(call: Call, *arguments: Any, **keywords: Any) -> Tensor:
    return variance_and_mean(call, *arguments, **keywords)[0]


@converts("_softmax")
def softmax(call: Call, x: Tensor, dim: int, _: bool) -> Tensor:
    return call.op("SoftMax", x, axis=dim)


@converts("_log_softmax")
def log_softmax(call: Call, x: Tensor, dim: int, _: bool) -> Tensor:
    return call.op("LogSoftmax", x, axis=dim)


def affine(call: Call, shape: Ints, weight: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    return [
        call.op("Broadcast", default, shape=shape) if given is None else given
        for given, default in ((weight, 1), (bias, 0))
    ]


def inverse_deviation(call: Call, spread: Tensor, eps: float) -> Tensor:
    return call.op("Reciprocal", call.op("Sqrt", call.op("Add", spread, eps)))


@converts("native_layer_norm")
def layer_norm(call: Call, x: Tensor, shape: Ints, weight: Tensor | None, bias: Tensor | None, eps: float) -> Outputs:
    gamma, beta = affine(call, shape, weight, bias)
    normalised = call.op("LayerNorm", x, gamma, beta, begin_norm_axis=-len(shape), epsilon=eps, keep_stats=False)
    spread, mean = variance_and_mean(call, x, range(-len(shape), 0), 0, keepdim=True)
    return normalised, mean, inverse_deviation(call, spread, eps)


@converts("native_group_norm")
def group_norm(call: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes: Any) -> Outputs:
    _, channels, _, groups, eps = sizes
    inputs, attrs = (
        [x, *affine(call, [channels], weight, bias)],
        {"groups": groups, "epsilon": eps, "data_format": "NCX"},
    )
    if 1 not in call.used and 2 not in call.used:
        return call.op("GroupNorm", *inputs, keep_stats=False, **attrs), None, None
    normalised, mean, spread = call.op_with_outputs("GroupNorm", inputs, 3, **attrs)
    return normalised, mean, inverse_deviation(call, spread, eps)


@converts("_native_batch_norm_legit_no_training")
def batch_norm(call: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Outputs:
    mean, spread, _, eps = rest
    gamma, beta = affine(call, shape_of(mean), weight, bias)
    return call.op("BatchNormInference", x, gamma, beta, mean, spread, epsilon=eps, data_format="NCX"), None, None
