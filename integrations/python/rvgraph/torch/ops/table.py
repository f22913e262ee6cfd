"""The table of converters, and what they build with.

A converter takes a Call and then the ATen op's own arguments. It gives a tensor, or a sequence of them in which None
stands for an output that it cannot compute. It declines by raising UnsupportedError. Any size, and any number that
follows from one, may be a Dim.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import DTypeLike

from ..._library import UnsupportedError
from ...graph import Tensor
from ..dims import Dim, OpenGraph, Size

Operand: TypeAlias = Tensor | Dim | float
Ints: TypeAlias = Sequence[Size]
Outputs: TypeAlias = Sequence[Tensor | None]
Function = TypeVar("Function", bound=Callable[..., Any])

CONVERTERS: dict[Any, Callable[..., Any]] = {}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}  # formulas in other ATen ops, which PyTorch traces
COPIES: set[Any] = set()  # they only move values, so 16-bit floats need no widening


def overloads(names: str) -> list[Any]:
    """The ATen ops that names such as "relu add.Tensor" stand for."""
    pairs = (name.partition(".") for name in names.split())
    return [getattr(getattr(torch.ops.aten, packet), overload or "default") for packet, _, overload in pairs]


def converts(names: str, *, only_moves: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(overloads(names), function))
        COPIES.update(overloads(names) if only_moves else ())
        return function

    return register


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def shape_of(tensor: Tensor) -> tuple[Size, ...]:
    assert isinstance(tensor.graph, OpenGraph)
    return tensor.graph.shape_of(tensor)


def cast(tensor: Tensor, dtype: DTypeLike) -> Tensor:
    source, graph = tensor.type.dtype, tensor.graph
    if source == dtype:
        return tensor
    if np.dtype(dtype).kind == "b":
        return graph.op("Not", graph.op("Equal", tensor, graph.constant(0, source)))
    require(np.dtype(dtype).kind != "i" or source.kind == "b", "PyTorch truncates floats where rvgraph rounds")
    return graph.op("TypeCast", tensor, dtype=dtype)


@dataclass(frozen=True)
class Call:
    graph: OpenGraph
    shape: tuple[Size, ...]  # of the first output
    dtype: np.dtype[Any]  # that it is computed in
    used: Container[int]  # the outputs that something reads, where it has several

    def op(self, kind: str, *operands: Operand | None, **attrs: Any) -> Tensor:
        """Promotes the operands to the result's type, and drops those that are None."""
        return self.graph.op(kind, *(self.promote(each) for each in operands if each is not None), **attrs)

    def op_with_outputs(self, kind: str, inputs: Sequence[Tensor], count: int, **attrs: Any) -> list[Tensor]:
        return self.graph.op_with_outputs(kind, inputs, [None] * count, attrs)

    def promote(self, operand: Operand, dtype: DTypeLike | None = None) -> Tensor:
        dtype = self.dtype if dtype is None else dtype
        operand = self.op_with_outputs("Extent", [], 1, dim=operand)[0] if isinstance(operand, Dim) else operand
        return cast(operand, dtype) if isinstance(operand, Tensor) else self.graph.constant(operand, dtype)

    def scale(self, operand: Operand, factor: float) -> Operand:
        return operand if factor == 1 else self.op("Multiply", operand, factor)

    def select(self, condition: Tensor, chosen: Operand, other: Operand) -> Tensor:
        return self.graph.op("Select", condition, self.promote(chosen), self.promote(other))

    def reshape(self, tensor: Tensor, shape: Ints) -> Tensor:
        return self.graph.op("StaticReshape", tensor, shape=shape)

    def broadcast(self, tensor: Tensor, shape: Ints) -> Tensor:
        return tensor if shape_of(tensor) == tuple(shape) else self.graph.op("Broadcast", tensor, shape=shape)
