"""A cache that threads share, and that a forked child may go on using."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock, RLock
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

Value = TypeVar("Value")


def lock_that_fork_awaits() -> RLock:
    """A child must not inherit a lock that a thread of its parent held."""
    lock = RLock()
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


bookkeeping = lock_that_fork_awaits()  # held for moments, and never while a value is made
makers: WeakValueDictionary[Hashable, Lock] = WeakValueDictionary()


class Recent(Generic[Value]):
    """Keeps the values that were used last. A thread waits only for one that makes the very value it wants.

    `items` has the keys and values, the latest first. It is replaced and never changed, so reading it takes no lock.
    """

    def __init__(self, capacity: int = 32) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._capacity = capacity
        self.items: tuple[tuple[Any, Value], ...] = ()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if (value := self.find(key)) is not None:
            return value
        with bookkeeping:  # a child has its own locks, since it lacks the threads that hold its parent's
            turn = makers.setdefault((os.getpid(), self, key), Lock())
        with turn:
            if (value := self.find(key)) is None:
                self._keep(key, value := make())
        return value

    def discard(self, key: Hashable) -> None:
        with bookkeeping:
            dropped = self._values.pop(key, None)
            self._publish()
        del dropped

    def find(self, key: Hashable) -> Value | None:
        with bookkeeping:
            if (value := self._values.get(key)) is not None and value is not self.items[0][1]:
                self._values.move_to_end(key)
                self._publish()
            return value

    def _keep(self, key: Hashable, value: Value) -> None:
        with bookkeeping:
            self._values[key] = value
            dropped = self._values.popitem(last=False) if len(self._values) > self._capacity else None
            self._publish()
        del dropped  # outside the lock, since it may free much memory

    def _publish(self) -> None:
        self.items = tuple(reversed(self._values.items()))
