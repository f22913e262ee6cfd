"""Ops that only move, repeat or make up values."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ...graph import Tensor
from .table import Call, Ints, converts, overloads, require, shape_of

COPIES = set(overloads("clone embedding index_select"))  # they need no widening
GENERATORS = set(overloads("full scalar_tensor arange.start_step"))


@converts("alias detach clone")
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
    return call.graph.op("Broadcast", x, shape=call.shape)


@converts("slice.Tensor")
def slice_axis(
    call: Call, x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    ranges = [range(size) for size in shape_of(x)]
    ranges[dim] = ranges[dim][start:end:step]
    starts, sizes, steps = zip(*((each.start, len(each), each.step) for each in ranges), strict=True)
    return call.graph.op("Slice", x, starts=starts, sizes=sizes, steps=steps)


@converts("select.int")
def select(call: Call, x: Tensor, dim: int, index: int) -> Tensor:
    return call.reshape(slice_axis(call, x, dim, index, index + 1 or None), call.shape)


@converts("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Ints, dim: int = 0) -> list[Tensor]:
    return [slice_axis(call, x, dim, end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


@converts("cat")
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
        x = slice_axis(call, x, axis, start, end) if end - start < size else x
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


@converts("index_select")
def index_select(call: Call, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    """Gather counts a negative index from the end, where PyTorch refuses it; so it is moved out of range."""
    require(shape_of(x), "it indexes a scalar")
    checked = call.graph.op("Select", call.graph.op("Less", indices, 0), shape_of(x)[dim], indices)
    return call.graph.op("Gather", x, checked, axis=dim)


@converts("embedding")
def embedding(call: Call, table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return index_select(call, table, 0, indices)


@converts("scalar_tensor")
def scalar(call: Call, value: float, **_: Any) -> Tensor:
    return call.promote(value)


@converts("full full_like")
def full(call: Call, _: object, value: float, **__: Any) -> Tensor:
    return expand(call, call.promote(value))


@converts("arange.start_step")
def arange(call: Call, start: float, _: float, step: float = 1, **__: Any) -> Tensor:
    require(call.dtype.kind == "i", "its values are rounded")
    return call.graph.constant(int(start) + int(step) * np.arange(call.shape[0]), call.dtype)
