"""The `options` of torch.compile."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import torch

from .._library import lib
from ..context import Context
from .plan import Coverage


@cache
def shared_context(threads: int) -> Context:
    """PyTorch's count of threads takes no notice of a cgroup's CPU quota."""
    return Context(threads=min(threads, lib.rvg_default_threads()))


@dataclass
class Options:
    context: Context = field(default_factory=lambda: shared_context(torch.get_num_threads()))
    freeze: bool = False
    check_frozen: bool = True
    fast_dropout: bool = False
    on_compile: Callable[[Coverage], object] | None = None
