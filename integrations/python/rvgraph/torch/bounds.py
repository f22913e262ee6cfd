"""Choosing the bounds of a graph's symbols. Room costs only address space, and passing a bound costs a compilation."""

import math
from collections.abc import Collection, Mapping

from torch.fx import Graph as FxGraph

from ..bounds import Bound, Bounds
from .symbols import ATTENTION, Layout, Sizes, Symbol, evaluate_all, symbols_in, value_of

GENEROUS_BOUND, GENEROUS_BYTES = 4096, 256 << 20
TENSORS_ALIVE = 4  # a guess at how many times the largest tensor the scratchpad holds


def open_tensors(graph: FxGraph, sizes: Sizes, names: Collection[str]) -> tuple[list[Layout], set[Layout]]:
    """The ports that follow these symbols, each of which may be staged, and all tensors that do."""

    def is_open(value: object) -> bool:
        used = symbols_in(*value.shape) if isinstance(value, Layout) else set()
        return not used.isdisjoint(names) and used <= sizes.keys()

    ports = *graph.find_nodes(op="placeholder"), *graph.find_nodes(op="output")[0].all_input_nodes
    values = [value_of(node) for node in graph.nodes]
    for node in graph.find_nodes(op="call_function", target=ATTENTION):
        q, k = map(value_of, node.args[:2])
        values.append(Layout(q.dtype, (*q.shape[:3], k.shape[2]), ()))  # the scores
    return list(filter(is_open, map(value_of, ports))), set(filter(is_open, values))


def bytes_of(layout: Layout, sizes: Sizes) -> int:
    return int(math.prod(evaluate_all(layout.shape, sizes)) * layout.dtype.itemsize)


def generous_bounds(graph: FxGraph, symbols: Mapping[str, Symbol], sizes: Sizes, names: Collection[str]) -> Bounds:
    """Opens the named symbols to at least twice their sizes, and further by one factor while that is cheap."""

    def widened(name: str, factor: int) -> Bound:
        size, symbol = sizes[name], symbols[name]
        if name not in names or not symbol.low <= size <= symbol.high:
            return Bound(low=size, high=size)
        return Bound(low=symbol.low, high=min(max(2 * size, min(factor * size, GENEROUS_BOUND)), symbol.high))

    def memory(factor: int) -> int:
        highs = {name: widened(name, factor).high for name in sizes}
        largest = max((bytes_of(each, highs) for each in tensors), default=0)
        return sum(bytes_of(each, highs) for each in ports) + TENSORS_ALIVE * largest

    (ports, tensors), factor = open_tensors(graph, sizes, names), GENEROUS_BOUND
    while factor > 2 and memory(factor) > GENEROUS_BYTES:
        factor //= 2
    return tuple(widened(name, factor) for name in sizes)
