"""Ops that only move, repeat or make up values."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ...graph import Tensor
from ..dims import Size, is_open, larger, smaller
from .table import Call, Ints, converts, overloads, require, shape_of

GENERATORS = set(overloads("full scalar_tensor arange.start_step"))


@converts("alias detach clone", only_moves=True)
def identity(call: Call, x: Tensor, **_: Any) -> Tensor:
    return x


@converts("view _unsafe_view unsqueeze squeeze.dim squeeze.dims")
def reshape(call: Call, x: Tensor, *_: Any) -> Tensor:
    return call.reshape(x, call.shape)


@converts("permute")
def permute(call: Call, x: Tensor, order: Ints) -> Tensor:
    return call.graph.op("StaticTranspose", x, order=order)


@converts("expand")
def expand(call: Call, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return call.broadcast(x, call.shape)


def position_of(index: Size, size: Size) -> Size:
    """As Python reads the start of a slice."""
    return larger(index + size, 0) if index < 0 else smaller(index, size)


def part(call: Call, x: Tensor, axis: int, start: Size, count: Size, step: int = 1) -> Tensor:
    sizes = list(shape_of(x))
    if count == sizes[axis]:
        return x
    starts, steps = [0] * len(sizes), [1] * len(sizes)
    starts[axis], sizes[axis], steps[axis] = start, count, step
    return call.graph.op("Slice", x, starts=starts, sizes=sizes, steps=steps)


@converts("slice.Tensor")
def slice_axis(call: Call, x: Tensor, dim: int = 0, start: Size = None, _: object = None, step: int = 1) -> Tensor:
    return part(call, x, dim, position_of(0 if start is None else start, shape_of(x)[dim]), call.shape[dim], step)


@converts("select.int")
def select(call: Call, x: Tensor, dim: int, index: Size) -> Tensor:
    return call.reshape(part(call, x, dim, position_of(index, shape_of(x)[dim]), 1), call.shape)


@converts("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Ints, dim: int = 0) -> list[Tensor]:
    return [part(call, x, dim, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)]


@converts("cat", only_moves=True)
def concatenate(call: Call, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return call.op("Concat", *tensors, axis=dim)


def pad(mode: str, call: Call, x: Tensor, pads: Ints, value: float | None = None) -> Tensor:
    """ATen lists the pads from the last axis back. Negative ones crop."""
    widths = [*pads, *[0] * (2 * len(shape_of(x)) - len(pads))]
    before, after = widths[-2::-2], widths[::-2]
    require(mode == "constant" or min(widths) >= 0, "it crops")
    for axis, size in enumerate(shape_of(x)):
        start, end = max(-before[axis], 0), size - max(-after[axis], 0)
        require(start <= end, "it crops more than there is")
        x = part(call, x, axis, start, end - start)
    begin, finish = ([max(width, 0) for width in side] for side in (before, after))
    return call.op("Pad", x, value, pads_begin=begin, pads_end=finish, mode=mode)


converts("constant_pad_nd")(partial(pad, "constant"))
converts("reflection_pad1d reflection_pad2d reflection_pad3d")(partial(pad, "reflect"))
converts("replication_pad1d replication_pad2d replication_pad3d")(partial(pad, "edge"))


@converts("index.Tensor")
def resize(call: Call, x: Tensor, _: object, picks: Sequence[Ints] | None = None) -> Tensor:
    """`picks` is no argument of ATen's. The planner adds it where the indices are those of a resize."""
    require(picks, "its indices are not those of a resize")
    indices = [index for axis in picks or () for index in axis]
    return call.op("Interpolate", x, sizes=call.shape[2:], indices=indices, data_format="NCX")


@converts("index_select", only_moves=True)
def index_select(call: Call, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    """Gather counts a negative index from the end, where PyTorch refuses it; so it is moved out of range."""
    require(shape_of(x), "it indexes a scalar")
    checked = call.graph.op(
        "Select", call.graph.op("Less", indices, 0), call.promote(shape_of(x)[dim], np.int64), indices
    )
    return call.graph.op("Gather", x, checked, axis=dim)


@converts("embedding", only_moves=True)
def embedding(call: Call, table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return index_select(call, table, 0, indices)


@converts("scalar_tensor")
def scalar(call: Call, value: float, **_: Any) -> Tensor:
    return call.promote(value)


@converts("full full_like")
def full(call: Call, _: object, value: float, **__: Any) -> Tensor:
    return expand(call, call.promote(value))


def counting(call: Call, start: Size, count: Size, step: Size) -> Tensor:
    if not is_open(start, count, step):
        return call.graph.constant(start + step * np.arange(count), np.int64)
    graph, first = call.graph, call.promote(start, np.int64)
    indices = graph.op("TypeCast", graph.op("GenIndex", call.broadcast(first, [count]), axis=0), dtype=np.int64)
    return graph.op("Add", indices if step == 1 else graph.op("Multiply", indices, call.promote(step, np.int64)), first)


@converts("arange.start_step")
def arange(call: Call, start: float, _: float, step: float = 1, **__: Any) -> Tensor:
    require(call.dtype.kind == "i", "its values are rounded")
    return counting(call, *(each if is_open(each) else int(each) for each in (start, call.shape[0], step)))
