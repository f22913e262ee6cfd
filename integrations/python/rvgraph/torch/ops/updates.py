"""Ops that overwrite a part of a tensor, as a cache is updated."""

from collections.abc import Sequence
from typing import Any

from ...graph import Tensor
from .table import Call, converts, overloads, require, shape_of
from .views import counting, position_of

UPDATES = set(overloads("index_put _unsafe_index_put slice_scatter select_scatter"))


def put(call: Call, x: Tensor, axis: int, positions: Tensor, values: Tensor, reduction: str = "none") -> Tensor:
    """`positions` is a vector. With indices that are broadcast, the library moves whole rows."""
    shape = list(shape_of(x))
    shape[axis] = shape_of(positions)[0]
    along_axis = call.reshape(positions, [shape[axis]] + [1] * (len(shape) - 1 - axis % len(shape)))
    operands = x, call.broadcast(along_axis, shape), call.broadcast(call.promote(values), shape)
    return call.graph.op("ScatterElements", *operands, axis=axis, reduction=reduction)


@converts("index_put _unsafe_index_put", only_moves=True)
def index_put(
    call: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    *skipped, index = indices
    require(index and not any(skipped) and index.type.dtype.kind == "i", "it has a mask, or several indices")
    assert index
    axis, reduction = len(skipped), "add" if accumulate else "none"
    if len(shape_of(index)) == 1:
        return put(call, x, axis, index, values, reduction)
    require(axis == 0, "its index is not a vector")
    updates = call.broadcast(call.promote(values), shape_of(index) + shape_of(x)[1:])
    return call.graph.op("ScatterND", x, call.reshape(index, [*shape_of(index), 1]), updates, reduction=reduction)


@converts("slice_scatter", only_moves=True)
def slice_scatter(
    call: Call, x: Tensor, values: Tensor, dim: int = 0, start: int | None = None, _: object = None, step: int = 1
) -> Tensor:
    if shape_of(values) == shape_of(x):
        return call.promote(values)
    first = position_of(0 if start is None else start, shape_of(x)[dim])
    return put(call, x, dim, counting(call, first, shape_of(values)[dim], step), values)


@converts("select_scatter", only_moves=True)
def select_scatter(call: Call, x: Tensor, values: Tensor, dim: int, index: int) -> Tensor:
    shape = list(shape_of(x))
    shape[dim] = 1
    return slice_scatter(call, x, call.reshape(values, shape), dim, index)


@converts("copy", only_moves=True)
def copy(call: Call, _: Tensor, values: Tensor, *__: Any) -> Tensor:
    return call.broadcast(call.promote(values), call.shape)
