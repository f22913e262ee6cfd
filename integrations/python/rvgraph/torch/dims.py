"""A graph whose open dimensions can be computed with, as converters compute with plain sizes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from .._library import UnsupportedError, check, ffi, lib, text
from ..bounds import Bound
from ..context import Context
from ..graph import Graph, Tensor, add_dim
from ..tensor_type import shape_of

Size: TypeAlias = Any  # an int or a Dim
OPEN_ATTRIBUTES = {"StaticReshape": ["shape"], "Broadcast": ["shape"], "Slice": ["starts", "sizes"], "Extent": ["dim"]}


def arithmetic(op: int, *, reflected: bool = False) -> Any:
    return lambda dim, other: dim.graph.derive(op, *((other, dim) if reflected else (dim, other)))


@dataclass(frozen=True)
class Dim:
    """An open size. Two are equal if their formulas are. What its bounds cannot answer raises UnsupportedError."""

    graph: "OpenGraph" = field(compare=False)
    code: int

    def __repr__(self) -> str:
        formatted = lib.rvg_dims_format(self.graph.table, self.code)
        return text(formatted.text)

    def refuse(self, *_: object) -> NoReturn:
        raise UnsupportedError(f"it needs the value of the open dimension {self}")

    __add__ = __radd__ = arithmetic(lib.RVG_DIM_ADD)
    __mul__ = __rmul__ = arithmetic(lib.RVG_DIM_MULTIPLY)
    __sub__, __rsub__ = arithmetic(lib.RVG_DIM_SUBTRACT), arithmetic(lib.RVG_DIM_SUBTRACT, reflected=True)
    __floordiv__, __rfloordiv__ = arithmetic(lib.RVG_DIM_DIVIDE), arithmetic(lib.RVG_DIM_DIVIDE, reflected=True)
    __index__ = __float__ = __truediv__ = __rtruediv__ = __rpow__ = refuse

    def __neg__(self) -> Size:
        return 0 - self

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __pow__(self, exponent: Size) -> Size:
        return math.prod([self] * exponent) if isinstance(exponent, int) and exponent >= 0 else self.refuse()

    def __lt__(self, other: Size) -> bool:
        difference = lib.rvg_dims_query(self.graph.table, code_of(self - other))
        return self.refuse() if difference.low < 0 <= difference.high else bool(difference.high < 0)

    def __le__(self, other: Size) -> bool:
        return bool(self < other + 1)

    def __gt__(self, other: Size) -> bool:
        return not self <= other

    def __ge__(self, other: Size) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self > 0 or self < 0


def code_of(size: Size) -> Any:
    """As the library writes it."""
    return size.code if isinstance(size, Dim) else size


def is_open(*sizes: Size) -> bool:
    return any(isinstance(size, Dim) for size in sizes)


def smaller(a: Size, b: Size) -> Size:
    return (a if is_open(a) else b).graph.derive(lib.RVG_DIM_MIN, a, b) if is_open(a, b) else min(a, b)


def larger(a: Size, b: Size) -> Size:
    return (a if is_open(a) else b).graph.derive(lib.RVG_DIM_MAX, a, b) if is_open(a, b) else max(a, b)


class OpenGraph(Graph):
    """Its bounds are given first, and never change. `sizes` has each of them; equal bounds give a plain number."""

    def __init__(self, context: Context, bounds: Mapping[str, Bound]) -> None:
        super().__init__(context)
        self.table = lib.rvg_graph_dims(self.handle)
        self.sizes = {
            name: bound.low if bound.low == bound.high else self._size(add_dim(self.handle, name, bound, -1))
            for name, bound in bounds.items()
        }

    def derive(self, op: int, a: Size, b: Size) -> Size:
        if not all(isinstance(each, int | Dim) for each in (a, b)):
            raise UnsupportedError(f"it computes with an open dimension and a float: {a} and {b}")
        code = ffi.new("int64_t *")
        check(lib.rvg_dims_derive(self.table, op, code_of(a), code_of(b), code))
        return self._size(code[0])

    def shape_of(self, tensor: Tensor) -> tuple[Size, ...]:
        return tuple(map(self._size, shape_of(lib.rvg_graph_tensor_desc(self.handle, tensor.id))))

    def pair_as_state(self, output: int, old: Tensor) -> None:
        check(lib.rvg_graph_add_state(self.handle, output, old.id))

    def op_with_outputs(
        self,
        kind: str,
        inputs: Sequence[Tensor | ArrayLike],
        dtypes: Sequence[DTypeLike | None],
        attrs: Mapping[str, Any],
    ) -> list[Tensor]:
        def encoded(name: str, value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [encoded(name, each) for each in value]
            return value.refuse() if is_open(value) and name not in OPEN_ATTRIBUTES.get(kind, ()) else code_of(value)

        return super().op_with_outputs(kind, inputs, dtypes, {name: encoded(name, attrs[name]) for name in attrs})

    def _size(self, code: int) -> Size:
        return Dim(self, code) if lib.rvg_dim_is_open(code) else code
