"""Turning nodes of an ATen graph into ops of an rvgraph graph."""

import operator
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .._library import UnsupportedError, lib
from ..bounds import Bound
from ..context import Context
from ..graph import Constant, Tensor
from ..tensor_type import NUMPY_TYPES, TensorType
from .dims import OpenGraph, code_of, is_open
from .ops import CONVERTERS, COPIES, GENERATORS, Call, cast
from .ops.table import require
from .symbols import Layout, Sizes, evaluate, evaluate_all, is_size, value_of

# PyTorch's narrower integers wrap around where rvgraph's saturate, so they stay with PyTorch.
DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    torch.float32: np.dtype(np.float32),
    torch.float16: np.dtype(np.float16),
    torch.int64: np.dtype(np.int64),
    torch.bool: np.dtype(np.bool_),
}
if lib.RVG_BF16 in NUMPY_TYPES:
    DTYPES[torch.bfloat16] = NUMPY_TYPES[lib.RVG_BF16]
HALVES = {dtype for dtype in DTYPES.values() if dtype.itemsize == 2}


@dataclass(frozen=True)
class Setting:
    """What a plan is made for: the bounds of each symbol, and the sizes of the call that needs it."""

    context: Context
    bounds: Mapping[str, Bound]
    sizes: Mapping[str, int]
    fast_dropout: bool

    def fixed(self) -> "Setting":
        return replace(self, bounds={name: Bound(low=size, high=size) for name, size in self.sizes.items()})


@dataclass(frozen=True)
class Port:
    """The library takes only constant strides. Any other tensor is dense, with its axes in the `order` of memory."""

    layout: Layout
    type: TensorType
    order: tuple[int, ...] | None = None


def type_of(layout: Layout | None, sizes: Sizes) -> TensorType:
    """Without strides. An open size is a Dim."""
    if not isinstance(layout, Layout):
        raise UnsupportedError("it takes or gives something other than a dense CPU tensor")
    shape = evaluate_all(layout.shape, sizes)
    if layout.dtype not in DTYPES or 0 in shape:
        raise UnsupportedError(f"it takes or gives {layout.dtype}{list(shape)}")
    return TensorType(DTYPES[layout.dtype], shape)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default)


def is_free(node: Node) -> bool:
    """Whether the node computes nothing, so that each side that needs it may have its own."""
    return is_view(node) or is_size(node) or node.target in GENERATORS


def items_of(node: Node) -> list[Node]:
    return [user for user in node.users if user.target is operator.getitem]


def reach(nodes: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The nodes and all that steps lead to, in the graph's order. Chains of views are too long for recursion."""
    found = set(nodes)
    waiting = list(found)
    while waiting:
        new = set(step(waiting.pop())) - found
        found |= new
        waiting += new
    return sorted(found)


def readers_of(node: Node) -> list[Node]:
    """Those that read it or a view of it, and are no views themselves."""
    views = reach([node], lambda source: filter(is_view, source.users))
    return [user for view in views for user in view.users if not is_view(user)]


class Converter:
    """Builds one graph. A node that is not in `inside` becomes an input, or a constant if it has a value."""

    def __init__(
        self, setting: Setting, inside: Container[Node], values: Mapping[Node, Callable[[], Constant]]
    ) -> None:
        self.graph = OpenGraph(setting.context, setting.bounds)
        self.setting, self.inside, self.values = setting, inside, values
        self.inputs: dict[Node, Port] = {}
        self.outputs: dict[Node, Port] = {}
        self.converted: dict[Node, Any] = {}

    def __call__(self, node: Node) -> Any:
        if is_size(node):
            return evaluate(node.args[0], self.graph.sizes)
        if node not in self.converted:
            self.converted[node] = self._convert(node) if node in self.inside else self._import(node)
        return self.converted[node]

    def export(self, node: Node) -> None:
        port = self.outputs[node] = self._port(node)
        laid_out, expected = (evaluate_all(each.strides, self.setting.sizes) for each in (port.layout, value_of(node)))
        require(laid_out == expected, "its result has gaps whose size is open")
        self.graph.output(node.name, self._permuted(self(node), port.order))

    def _type(self, layout: Layout | None) -> TensorType:
        return type_of(layout, self.graph.sizes)

    def _port(self, node: Node) -> Port:
        layout = value_of(node)
        declared = self._type(layout)
        shape, strides = declared.shape or (), evaluate_all(layout.strides, self.graph.sizes)
        if not is_open(*shape, *strides):
            return Port(layout, TensorType(declared.dtype, shape, strides))
        strides = evaluate_all(layout.strides, self.setting.sizes)
        moving = [axis for axis, size in enumerate(shape) if size != 1 and strides[axis]]
        outermost = iter(sorted(moving, key=lambda axis: -strides[axis]))
        order = tuple(next(outermost) if axis in moving else axis for axis in range(len(shape)))
        in_memory = TensorType(declared.dtype, tuple(code_of(shape[axis]) for axis in order))
        return Port(layout.dense(order), in_memory, order)

    def _permuted(self, tensor: Tensor, order: Any) -> Tensor:
        return self.graph.op("StaticTranspose", tensor, order=order) if order and sorted(order) != [*order] else tensor

    def _import(self, node: Node) -> Tensor:
        if node in self.values:
            return self.graph.share(self.values[node]())
        port = self.inputs[node] = self._port(node)
        tensor = self.graph.input(node.name, port.type.shape, port.type.dtype)
        return self._permuted(tensor, np.argsort(port.order or ()).tolist())

    def _convert(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self._conform(node, self(node.args[0])[node.args[1]])
        if node.target not in CONVERTERS:
            raise UnsupportedError("rvgraph has no such op")
        only_moves = is_view(node) or node.target in COPIES
        value = value_of(node)
        first = next(filter(None, value), None) if isinstance(value, list) else value
        result = self._type(first)
        tensors = (each for each in node.all_input_nodes if not is_size(each))
        if result.dtype.kind == "b" and any(self._type(value_of(each)).dtype in HALVES for each in tensors):
            raise UnsupportedError("PyTorch rounds the other side of the comparison to 16 bits")
        dtype = np.dtype(np.float32) if result.dtype in HALVES and not only_moves else result.dtype
        call = Call(self.graph, result.shape or (), dtype, {item.args[1] for item in items_of(node)})
        operand: Callable[[Node], Any] = self if only_moves else self._widened
        outputs = CONVERTERS[node.target](call, *map_arg(node.args, operand), **map_arg(node.kwargs, operand))
        return self._conform(node, outputs) if value is first else outputs

    def _widened(self, node: Node) -> Any:
        """Like PyTorch, compute with 16-bit floats in f32."""
        operand = self(node)
        return cast(operand, np.float32) if isinstance(operand, Tensor) and operand.type.dtype in HALVES else operand

    def _conform(self, node: Node, tensor: Tensor | None) -> Tensor:
        if tensor is None:
            raise UnsupportedError(f"its output {node.args[1]} is used")
        expected = self._type(value_of(node))
        if (shape := self.graph.shape_of(tensor)) != expected.shape:
            raise UnsupportedError(f"rvgraph's op gives the shape {shape}, not {expected.shape}")
        return cast(tensor, expected.dtype)
