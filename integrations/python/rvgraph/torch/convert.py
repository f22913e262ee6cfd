"""Turning nodes of a static ATen graph into ops of an rvgraph graph."""

import operator
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .._library import UnsupportedError, lib
from ..context import Context
from ..graph import Constant, Graph, Tensor
from ..tensor_type import NUMPY_TYPES, TensorType
from .ops import CONVERTERS, COPIES, GENERATORS, Call, cast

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


def type_of(tensor: Any) -> TensorType:
    """Of a real or fake tensor, with its strides."""
    if not isinstance(tensor, torch.Tensor) or tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise UnsupportedError("it takes or gives something other than a dense CPU tensor")
    if tensor.dtype not in DTYPES or not all(isinstance(dim, int) and dim > 0 for dim in tensor.shape):
        raise UnsupportedError(f"it takes or gives {tensor.dtype}{list(tensor.shape)}")
    return TensorType(DTYPES[tensor.dtype], tuple(tensor.shape), tensor.stride())


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default)


def is_free(node: Node) -> bool:
    """Whether the node computes nothing, so that each side that needs it may have its own."""
    return is_view(node) or node.target in GENERATORS


class Converter:
    """Builds one graph. A node that is not in `inside` becomes an input, or a constant if it has a value."""

    def __init__(
        self, context: Context, inside: Container[Node], values: Mapping[Node, Callable[[], Constant]]
    ) -> None:
        self.graph = Graph(context)
        self.inside, self.values = inside, values
        self.inputs: list[Node] = []
        self.converted: dict[Node, Any] = {}

    def __call__(self, node: Node) -> Any:
        if node not in self.converted:
            self.converted[node] = self._convert(node) if node in self.inside else self._import(node)
        return self.converted[node]

    def _import(self, node: Node) -> Tensor:
        declared = type_of(node.meta.get("val"))
        if node in self.values:
            return self.graph.share(self.values[node]())
        self.inputs.append(node)
        return self.graph.input(node.name, declared.shape, declared.dtype)

    def _convert(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self._conform(node, self(node.args[0])[node.args[1]])
        if node.target not in CONVERTERS:
            raise UnsupportedError("rvgraph has no such op")
        operand: Callable[[Node], Any] = self if is_view(node) or node.target in COPIES else self._widened
        value = node.meta.get("val")
        first = next(each for each in value if each is not None) if isinstance(value, tuple | list) else value
        result = type_of(first)
        if result.dtype.kind == "b" and any(
            type_of(each.meta.get("val")).dtype in HALVES for each in node.all_input_nodes
        ):
            raise UnsupportedError("PyTorch rounds the other side of the comparison to 16 bits")
        call = Call(self.graph, result.shape or (), np.dtype(np.float32) if result.dtype in HALVES else result.dtype)
        outputs = CONVERTERS[node.target](call, *map_arg(node.args, operand), **map_arg(node.kwargs, operand))
        return self._conform(node, outputs) if value is first else outputs

    def _widened(self, node: Node) -> Tensor:
        """Like PyTorch, compute with 16-bit floats in f32."""
        tensor: Tensor = self(node)
        return cast(tensor, np.float32) if tensor.type.dtype in HALVES else tensor

    def _conform(self, node: Node, tensor: Tensor | None) -> Tensor:
        if tensor is None:
            raise UnsupportedError(f"its output {node.args[1]} is used")
        expected = type_of(node.meta.get("val"))
        if tensor.type.shape != expected.shape:
            raise UnsupportedError(f"rvgraph's op gives the shape {tensor.type.shape}, not {expected.shape}")
        return cast(tensor, expected.dtype)
