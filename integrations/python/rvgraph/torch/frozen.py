"""Weights that are compiled in. They are known by their content, since PyTorch does not count every write.

A fused optimiser, batch normalisation, `.data` and NumPy views all leave a tensor's version as it was.
"""

import math
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch.fx import Node

from .._library import ffi, lib
from ..graph import Constant
from .convert import DTYPES, readers_of
from .ops.table import overloads
from .overlap import bytes_spanned
from .symbols import symbols_in, value_of

PRODUCTS, LOOKUPS = set(overloads("mm addmm linear")), set(overloads("embedding index_select"))
FEW_ROWS = 4

copies: WeakValueDictionary[Hashable, Constant] = WeakValueDictionary()


def reads_once(reader: Any) -> bool:
    if reader.target not in PRODUCTS:
        return reader.target in LOOKUPS
    rows = value_of(reader).shape[:-1]
    return not symbols_in(*rows) and math.prod(rows) <= FEW_ROWS


def should_freeze(weight: Node, *, is_hashed: bool) -> bool:
    """A hash reads all of a weight. That is as much as a product of a few rows does, and more than a lookup."""
    layout = value_of(weight)
    if not layout or layout.dtype not in DTYPES or 0 in layout.shape or symbols_in(*layout.shape):
        return False
    return not is_hashed or not all(map(reads_once, readers_of(weight)))


def content_of(weight: torch.Tensor) -> Hashable:
    digest = lib.rvg_digest_of(ffi.cast("void *", weight.data_ptr()), bytes_spanned(weight))
    return digest.low, digest.high, weight.dtype, weight.shape, weight.stride(), weight.is_neg()


def version_of(weight: torch.Tensor) -> Hashable:
    """For a caller who makes only the writes that PyTorch counts. Holding the storage keeps its address unique."""
    return weight.untyped_storage(), weight.data_ptr(), 0 if weight.is_inference() else weight._version


def constant_of(weight: torch.Tensor) -> Constant:
    """The graphs of all shapes share one copy."""
    content = content_of(weight)
    if (constant := copies.get(content)) is None:
        raw = weight.detach().resolve_neg().contiguous().reshape(-1).view(torch.uint8).numpy()
        constant = copies[content] = Constant(raw.view(DTYPES[weight.dtype]).reshape(weight.shape))
    return constant
