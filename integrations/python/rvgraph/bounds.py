"""The bounds of a network's named dimensions: those that the user gave, and those that follow from the shapes seen."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from ._library import Handle, InvalidError, UnsupportedError, ffi, lib

log = logging.getLogger("rvgraph")
Result = TypeVar("Result")


class Bound(NamedTuple):
    origin: int = lib.RVG_BOUNDS_NONE
    low: int = 0
    high: int = 0


Bounds: TypeAlias = tuple[Bound, ...]  # one for each named dimension


def c_bounds(bounds: Bounds) -> Handle:
    return ffi.new("rvg_bounds[]", bounds)


def from_c_bounds(bounds: Handle) -> Bounds:
    return tuple(Bound(each.origin, each.low, each.high) for each in bounds)


def first_that_works(attempts: Sequence[Bounds], use: Callable[[Bounds], Result], refusals: Counter[int]) -> Result:
    """Tries the bounds from widest to narrowest. `refusals` counts, by place, the calls that needed narrower ones.

    A refusal may hold for all shapes or only for these, so such an attempt is repeated, but ever more rarely.
    """
    for place, bounds in enumerate(attempts[:-1]):
        if refusals[place].bit_count() <= 1:
            try:
                result = use(bounds)
            except (InvalidError, UnsupportedError) as error:
                log.info("not every dimension can be open: %s", error)
            else:
                del refusals[place]
                return result
        refusals[place] += 1
    return use(attempts[-1])
