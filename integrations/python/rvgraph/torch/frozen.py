"""Weights that are compiled in. They are known by their content, since PyTorch does not count every write.

A fused optimiser, batch normalisation, `.data` and NumPy views all leave a tensor's version as it was.
"""

from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import torch

from .._library import UnsupportedError, ffi, lib
from ..graph import Constant
from .convert import type_of

copies: WeakValueDictionary[Hashable, Constant] = WeakValueDictionary()


def can_freeze(argument: Any) -> bool:
    try:
        type_of(argument)
    except UnsupportedError:
        return False
    return True


def content_of(weight: torch.Tensor) -> Hashable:
    shape, strides = weight.shape, weight.stride()
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    digest = lib.rvg_digest_of(ffi.cast("void *", weight.data_ptr()), span * weight.element_size())
    return digest.low, digest.high, weight.dtype, shape, strides, weight.is_neg()


def version_of(weight: torch.Tensor) -> Hashable:
    """For a caller who makes only the writes that PyTorch counts. Holding the storage keeps its address unique."""
    return weight.untyped_storage(), weight.data_ptr(), 0 if weight.is_inference() else weight._version


def constant_of(weight: torch.Tensor) -> Constant:
    """The graphs of all shapes share one copy."""
    content, declared = content_of(weight), type_of(weight)
    if (constant := copies.get(content)) is None:
        raw = weight.detach().resolve_neg().contiguous().reshape(-1).view(torch.uint8).numpy()
        constant = copies[content] = Constant(raw.view(declared.dtype).reshape(declared.shape))
    return constant
