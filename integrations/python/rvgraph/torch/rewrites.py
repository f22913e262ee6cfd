"""Changes to an ATen graph that undo what PyTorch did before any backend saw it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Graph as FxGraph
from torch.fx import Node

from .convert import Setting
from .ops.table import overloads
from .resize import resize_operands
from .symbols import ATTENTION, VALUE, Formula, Layout, Sizes, evaluate_all, sizes_argument, symbols_in, value_of

aten = torch.ops.aten
RESHAPES = set(overloads("view _unsafe_view"))


def insert(before: Node, layout: Layout, target: Any, *arguments: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, arguments)
    node.meta[VALUE] = layout
    return node


def shape(node: Any) -> tuple[Formula, ...]:
    return value_of(node).shape if isinstance(value_of(node), Layout) else ()


def unflatten_product(result: Any) -> None:
    """PyTorch merges a linear layer's batch and length into rows, and an open length cannot be merged."""
    product = result.args[0]
    if product.target not in overloads("mm addmm") or product.kwargs or len(product.users) > 1:
        return
    *bias, rows, weights = product.args
    if rows.target not in RESHAPES or any(len(shape(each)) != 1 for each in bias):
        return
    x = rows.args[0]
    if symbols_in(*shape(x)[1:-1]) and (*shape(x)[:-1], *shape(product)[1:]) == shape(result):
        layout = value_of(weights)
        flipped = replace(layout, shape=layout.shape[::-1], strides=layout.strides[::-1])
        transposed = insert(result, flipped, aten.permute.default, weights, [1, 0])
        result.replace_all_uses_with(insert(result, value_of(result), aten.linear.default, x, transposed, *bias))


def unflatten_products(graph: FxGraph) -> None:
    for node in graph.nodes:
        if node.target in RESHAPES:
            unflatten_product(node)
    graph.eliminate_dead_code()


def nonempty_operands(concatenation: Any, _: Setting) -> tuple[Any, ...] | None:
    """A cache begins as an empty tensor, and rvgraph takes none of those."""
    parts, *axis = concatenation.args
    kept = [each for each in parts if 0 not in shape(each)]
    return (kept, *axis) if len(kept) < len(parts) else None


def repeated_heads(node: Any) -> Node | None:
    """The [batch, heads, repeats, tokens, size] of which keys or values are a copy, if the repeats are one memory."""
    if node.target not in RESHAPES or node.args[0].target is not aten.clone.default:
        return None
    source: Node = node.args[0].args[0]
    whole, merged = shape(source), shape(node)
    only_heads_merge = len(whole) == 5 and (whole[0], *whole[3:]) == (merged[0], *merged[2:])
    return source if only_heads_merge and value_of(source).strides[2] == 0 else None


def grouped_operands(attention: Any, _: Setting) -> tuple[Any, ...] | None:
    """Models repeat the heads of keys and values for grouped queries. rvgraph reads each head once instead."""
    keys, values = map(repeated_heads, attention.args[1:3])
    if not keys or not values or shape(keys)[1] != shape(values)[1]:
        return None

    def first_repeat(source: Node) -> Node:
        whole = value_of(source)
        layout = Layout(whole.dtype, whole.shape[:2] + whole.shape[3:], whole.strides[:2] + whole.strides[3:])
        return insert(attention, layout, aten.select.int, source, 2, 0)

    return attention.args[0], first_repeat(keys), first_repeat(values), *attention.args[3:]


def draw_mask(sizes: Sizes, shape: list[Formula], strides: list[Formula], kept: float) -> torch.Tensor:
    """With the random numbers that eager mode's dropout would draw."""
    geometry = evaluate_all(shape, sizes), evaluate_all(strides, sizes)
    mask = torch.empty_strided(*geometry, dtype=torch.bool, device="cpu")
    return mask.bernoulli_(kept) if kept else mask.zero_()


def draw_seed() -> torch.Tensor:
    return torch.randint(2**63 - 1, (), device="cpu")


def dropout_operands(dropout: Any, setting: Setting) -> tuple[Any, ...] | None:
    """Either way the draw is from PyTorch's generator, so that its seed and its saved states decide the mask."""
    x, probability, is_training = dropout.args
    if not (mask := value_of(dropout)[1]) or is_training is False or isinstance(probability, Node):
        return None
    if setting.fast_dropout:
        return x, probability, True, insert(dropout, Layout(torch.int64, (), ()), draw_seed)
    sizes = sizes_argument(dropout.graph)
    return x, probability, True, insert(dropout, mask, draw_mask, sizes, mask.shape, mask.strides, 1 - probability)


BETTER_OPERANDS: dict[Any, Callable[[Node, Setting], tuple[Any, ...] | None]] = {
    aten.cat.default: nonempty_operands,
    aten.index.Tensor: resize_operands,
    ATTENTION: grouped_operands,
    aten.native_dropout.default: dropout_operands,
}


def offer_better_operands(graph: FxGraph, setting: Setting, is_supported: Callable[[Node], bool]) -> None:
    """PyTorch cannot run a node in its new form, so one that rvgraph declines gets its old one back."""
    for node in graph.nodes:
        if node.target in BETTER_OPERANDS and (operands := BETTER_OPERANDS[node.target](node, setting)):
            original, node.args = node.args, operands
            if not is_supported(node):
                node.args = original
    graph.eliminate_dead_code()
