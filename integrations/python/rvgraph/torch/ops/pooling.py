"""Pooling and its gradients."""

import math
from typing import Any

import torch

from ...graph import Tensor
from .layers import per_axis, window
from .table import CONVERTERS, DECOMPOSITIONS, Call, Ints, Outputs, converts, require, shape_of

aten = torch.ops.aten


def pool_attributes(x: Tensor, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints = (1,)) -> dict[str, Any]:
    require(len(shape_of(x)) == 4, "it has no batch axis")
    return window(x, stride or kernel, padding, dilation) | {"kernel": per_axis(x, kernel)}


def max_attributes(
    x: Tensor, kernel: Ints, stride: Ints = (), padding: Ints = (0,), dilation: Ints = (1,), ceil_mode: bool = False
) -> dict[str, Any]:
    rounding = "ceil_inside" if ceil_mode else "floor"
    return pool_attributes(x, kernel, stride, padding, dilation) | {"rounding_type": rounding}


def average_attributes(
    x: Tensor,
    kernel: Ints,
    stride: Ints = (),
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> dict[str, Any]:
    require(not ceil_mode and divisor_override is None, "it has its own divisor")
    return pool_attributes(x, kernel, stride, padding) | {"exclude_pad": not count_include_pad}


def adaptive_kernel(x: Tensor, sizes: Ints) -> list[int]:
    kernel, rests = zip(*map(divmod, map(int, shape_of(x)[-2:]), map(int, sizes)), strict=True)
    require(not any(rests), "its windows differ in size")
    return list(kernel)


@converts("max_pool2d_with_indices")
def max_pool(call: Call, x: Tensor, *geometry: Any) -> Outputs:
    return call.op("MaxPool", x, **max_attributes(x, *geometry)), None


@converts("avg_pool2d")
def average_pool(call: Call, x: Tensor, *geometry: Any) -> Tensor:
    return call.op("AvgPool", x, **average_attributes(x, *geometry))


@converts("_adaptive_avg_pool2d")
def adaptive_average_pool(call: Call, x: Tensor, sizes: Ints) -> Tensor:
    return average_pool(call, x, adaptive_kernel(x, sizes))


@converts("avg_pool2d_backward")
def average_pool_backward(call: Call, dy: Tensor, x: Tensor, *geometry: Any) -> Tensor:
    return call.op("AvgPoolBackward", dy, src_shape=shape_of(x), **average_attributes(x, *geometry))


@converts("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(call: Call, dy: Tensor, x: Tensor) -> Tensor:
    return average_pool_backward(call, dy, x, adaptive_kernel(x, shape_of(dy)[-2:]))


def max_pool_backward(call: Call, dy: Tensor, x: Tensor, *geometry: Any) -> Tensor:
    """A NaN is its window's maximum, and gets the gradient."""
    ordered = call.select(call.op("IsNaN", x), math.inf, x)
    return call.op("MaxPoolBackward", ordered, dy, **max_attributes(x, *geometry))


def max_pool_backward_in_pytorch(dy: torch.Tensor, x: torch.Tensor, *geometry: Any) -> torch.Tensor:
    return aten.max_pool2d_with_indices_backward(dy, x, *geometry, aten.max_pool2d_with_indices(x, *geometry)[1])


# ATen's gradient reads the indices of the maxima. This one finds them again, so the forward graph saves none.
library = torch.library.Library("rvgraph", "DEF")
library.define(
    "max_pool2d_backward(Tensor dy, Tensor x, int[] kernel, int[] stride, int[] padding,"
    " int[] dilation, bool ceil_mode) -> Tensor"
)
library.impl("max_pool2d_backward", max_pool_backward_in_pytorch, "CompositeExplicitAutograd")
torch.library.register_fake("rvgraph::max_pool2d_backward", max_pool_backward_in_pytorch, lib=library)
without_indices = torch.ops.rvgraph.max_pool2d_backward.default
CONVERTERS[without_indices] = max_pool_backward
DECOMPOSITIONS |= {aten.max_pool2d_with_indices_backward.default: lambda *operands: without_indices(*operands[:-1])}
