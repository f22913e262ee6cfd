"""PyTorch breaks a nearest resize into aranges and an index op before any backend sees it. This finds it again."""

from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .._library import UnsupportedError
from .convert import Setting
from .ops.table import overloads
from .symbols import evaluate, is_size, symbols_in, value_of

INDEX_ARITHMETIC = {
    *overloads("arange.start_step scalar_tensor add.Tensor mul.Tensor true_divide.Tensor _to_copy unsqueeze"),
    torch.ops.prims.convert_element_type.default,
}
MOST_OPS = 12


def compute(node: Node, setting: Setting, symbols: set[str], ops_left: int = MOST_OPS) -> Any:
    """Raises LookupError unless the node is a short computation on numbers alone. `symbols` gets those it reads."""
    if is_size(node):
        symbols |= symbols_in(node.args[0])
        return evaluate(node.args[0], setting.sizes)
    if node.target not in INDEX_ARITHMETIC or not ops_left or not callable(node.target):
        raise LookupError(node)
    operands = map_arg(node.args, lambda operand: compute(operand, setting, symbols, ops_left - 1))
    return node.target(*operands, **node.kwargs)


def resize_operands(node: Any, setting: Setting) -> tuple[Any, ...] | None:
    """The last has, for each spatial axis, the inputs that the node picks along it. None if the node is no resize."""
    x, (batch_and_channels, spatial) = node.args[0], (node.args[1][:2], node.args[1][2:])
    if any(batch_and_channels) or not spatial or not all(spatial) or not value_of(x):
        return None
    symbols: set[str] = set()
    try:
        tables = [compute(index, setting, symbols) for index in spatial]
    except LookupError:
        return None
    for axis, table in enumerate(tables):
        if table.dtype != torch.int64 or table.shape != (table.numel(), *[1] * (len(value_of(x).shape) - 3 - axis)):
            return None
    if any(setting.bounds[name].low < setting.bounds[name].high for name in symbols):
        raise UnsupportedError("a resized axis cannot be open")
    return x, None, [table.flatten().tolist() for table in tables]
