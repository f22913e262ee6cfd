"""PyTorch breaks a nearest resize into aranges and an index op before any backend sees it. This finds it again."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .ops.table import overloads

INDEX_ARITHMETIC = set(overloads("arange.start_step add.Tensor mul.Tensor _to_copy unsqueeze"))
MOST_OPS = 8


def evaluate(node: Node, ops_left: int = MOST_OPS) -> Any:
    """Raises LookupError unless the node is a short computation on numbers alone."""
    if node.target not in INDEX_ARITHMETIC or not ops_left or not callable(node.target):
        raise LookupError(node)
    return node.target(*map_arg(node.args, lambda operand: evaluate(operand, ops_left - 1)), **node.kwargs)


def resize_indices(node: Node) -> list[list[int]] | None:
    """For each spatial axis, the inputs that the node picks along it; None if the node is no resize."""
    if node.target is not torch.ops.aten.index.Tensor:
        return None
    arguments: Any = node.args
    x, (batch_and_channels, spatial) = arguments[0], (arguments[1][:2], arguments[1][2:])
    if any(batch_and_channels) or not spatial or not all(spatial) or len(spatial) != x.meta["val"].dim() - 2:
        return None
    try:
        tables = [evaluate(index) for index in spatial]
    except LookupError:
        return None
    for axis, table in enumerate(tables):
        if table.dtype != torch.int64 or table.shape != (table.numel(), *[1] * (len(tables) - 1 - axis)):
            return None
    return [table.flatten().tolist() for table in tables]
