"""PyTorch's symbolic sizes as plain formulas.

Only this module touches a SymInt, since even comparing one would add a guard to Dynamo's graph.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Graph as FxGraph
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._library import UnsupportedError
from .dims import Size, larger, smaller

Formula: TypeAlias = int | float | str | tuple[Any, ...]  # a number, a symbol, or a function's name and its operands
Sizes: TypeAlias = Mapping[str, Size]  # of each symbol

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Min": lambda *sizes: reduce(smaller, sizes),
    "Max": lambda *sizes: reduce(larger, sizes),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    **dict.fromkeys(["Pow", "PowByNatural", "FloatPow"], operator.pow),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    "OpaqueUnaryFn_sqrt": math.sqrt,
    "ToFloat": float,
    "TruncToInt": int,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
}
VALUE = "rvgraph_value"  # the key in a node's meta
LARGEST_SIZE = 2**31 - 1
ATTENTION = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default


@dataclass(frozen=True)
class Layout:
    """Of a dense CPU tensor."""

    dtype: torch.dtype
    shape: tuple[Formula, ...]
    strides: tuple[Formula, ...]

    def dense(self, order: Sequence[int]) -> "Layout":
        """With no gaps, and the axes in this order, outermost first. An axis of one element keeps its stride."""
        strides = list(self.strides)
        for place, axis in enumerate(order):
            if self.shape[axis] != 1:
                strides[axis] = ("Mul", *(self.shape[inner] for inner in order[place + 1 :]))
        return Layout(self.dtype, self.shape, tuple(strides))


class Symbol(NamedTuple):
    """Where a call has its value, and the limits that Dynamo's guards keep it within."""

    argument: int
    axis: int | None  # None where the argument is the number itself
    low: int
    high: int

    def read(self, arguments: Sequence[Any]) -> int:
        return int(arguments[self.argument] if self.axis is None else arguments[self.argument].size(self.axis))


def formula_of(number: Any) -> Formula:
    """A function that is not in the table counts as a symbol, which then has no value."""
    if isinstance(number, int | float):
        return number
    expression = number.node.expr if isinstance(number, torch.SymInt | torch.SymFloat) else number
    if expression.is_Integer or expression.is_Float:
        return int(expression) if expression.is_Integer else float(expression)
    function = type(expression).__name__
    return (function, *map(formula_of, expression.args)) if function in FUNCTIONS else str(expression)


def symbols_in(*formulas: Formula) -> set[str]:
    inner = (symbols_in(*each[1:]) for each in formulas if isinstance(each, tuple))
    return {each for each in formulas if isinstance(each, str)}.union(*inner)


def evaluate(formula: Formula, sizes: Sizes) -> Any:
    if isinstance(formula, tuple):
        return FUNCTIONS[formula[0]](*[evaluate(operand, sizes) for operand in formula[1:]])
    if not isinstance(formula, str):
        return formula
    if formula not in sizes:
        raise UnsupportedError(f"the size {formula} does not follow from the graph's arguments")
    return sizes[formula]


def evaluate_all(formulas: Sequence[Formula], sizes: Sizes) -> tuple[Any, ...]:
    return tuple([evaluate(each, sizes) for each in formulas])


def describe(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [describe(each) for each in value]
    if isinstance(value, torch.Tensor) and value.device.type == "cpu" and value.layout == torch.strided:
        return Layout(value.dtype, tuple(map(formula_of, value.shape)), tuple(map(formula_of, value.stride())))
    return None


def value_of(node: Any) -> Any:
    """A Layout, a list of values, or None for anything else."""
    return node.meta.get(VALUE)


def is_size(node: Node) -> bool:
    return node.target is evaluate


def tie_attention_sizes(graph: FxGraph) -> None:
    """Dynamo gives each tensor of a cache its own symbols, and tracing attention does not notice which must agree."""
    for node in graph.find_nodes(op="call_function", target=ATTENTION):
        q, k, v = (each.meta["val"].shape for each in node.args[:3])
        pairs = [(q[0], k[0]), (q[3], k[3]), *zip(k[:3], v, strict=False)]
        if mask := node.kwargs.get("attn_mask"):
            pairs += zip(reversed(mask.meta["val"].shape), [k[2], *q[2::-1]], strict=False)
        for a, b in pairs:
            if not free_unbacked_symbols((a, b)):
                bool(a == b)  # the guard makes them one formula


def find_symbols(graph: FxGraph) -> dict[str, Symbol]:
    symbols: dict[str, Symbol] = {}
    for argument, node in enumerate(graph.find_nodes(op="placeholder")):
        value = node.meta.get("val")
        for axis, size in enumerate(value.shape) if describe(value) else [(None, value)]:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                limits = size.node.shape_env.bound_sympy(size.node.expr)
                low, high = int(max(limits.lower, 1)), int(min(limits.upper, LARGEST_SIZE))
                symbols.setdefault(str(size.node.expr), Symbol(argument, axis, low, high))
    return symbols


def take_symbols(graph: FxGraph) -> dict[str, Symbol]:
    """Gives each node its value, and the graph a last argument with the symbols' sizes.

    Each size that the graph computes is then read from those, so no tensor has to exist for its shape's sake.
    """
    tie_attention_sizes(graph)
    symbols = find_symbols(graph)
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        sizes = graph.placeholder("rvgraph_sizes")
    for node in graph.nodes:
        value = node.meta.get("val")
        node.meta[VALUE] = describe(value)
        if isinstance(value, torch.SymInt | torch.SymFloat) and symbols_in(formula_of(value)) <= symbols.keys():
            with graph.inserting_after(sizes if node.op == "placeholder" else node):
                node.replace_all_uses_with(graph.call_function(evaluate, (formula_of(value), sizes)))
    graph.eliminate_dead_code()
    return symbols


def sizes_argument(graph: FxGraph) -> Node:
    return graph.find_nodes(op="placeholder")[-1]
