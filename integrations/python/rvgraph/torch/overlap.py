"""Arguments that lie in the same memory. PyTorch looks for those only in the call that it traces."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch


def bytes_spanned(tensor: torch.Tensor) -> int:
    """From its first element through its last."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def overlapping(arguments: Sequence[Any], tensors: Iterable[int]) -> set[int]:
    """The positions, among `tensors`, of those whose span meets another's."""
    found, furthest_end, furthest = set(), 0, 0
    for start, position in sorted((arguments[i].data_ptr(), i) for i in tensors):
        if start < furthest_end:
            found |= {position, furthest}
        if (end := start + bytes_spanned(arguments[position])) > furthest_end:
            furthest_end, furthest = end, position
    return found


def with_caches_apart(arguments: Sequence[Any], tensors: Iterable[int], caches: Collection[int]) -> list[Any]:
    """The graph takes its other arguments for unchanged, so a cache that overlaps one is updated in a copy."""
    apart = list(arguments)
    for position in overlapping(arguments, tensors).intersection(caches):
        cache = arguments[position]
        apart[position] = cache.new_empty_strided(cache.shape, cache.stride()).copy_(cache)
    return apart
