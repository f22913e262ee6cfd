"""The target, threads, rules and caches that compilations share."""

import os
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from ._library import InvalidError, c_string, check, constant, create, ffi, lib, text

FilePath = str | os.PathLike[str]
CACHES = {"primitives": lib.RVG_CACHE_PRIMITIVES, "weights": lib.RVG_CACHE_WEIGHTS, "programs": lib.RVG_CACHE_PROGRAMS}


class CacheStats(NamedTuple):
    hits: int
    misses: int
    evictions: int
    entries: int
    bytes: int
    limit_bytes: int


def c_limit(what: str, limit: int | None) -> int:
    """The library takes 0 for its default, and keeps nothing within a limit of 1."""
    if limit is not None and not 0 <= limit < 2**63:
        raise InvalidError(f"the limit of {what} is {limit}, which is no number of bytes")
    return 0 if limit is None else max(int(limit), 1)


def c_cache_limits(limits: Mapping[str, int]) -> list[int]:
    if not isinstance(limits, Mapping):
        raise TypeError(f"cache_bytes is a dict with keys among {list(CACHES)}, not {type(limits).__name__}")
    if unknown := [name for name in limits if name not in CACHES]:
        raise InvalidError(f"the cache '{unknown[0]}' is not one of {', '.join(CACHES)}")
    return [c_limit(f"the cache '{name}'", limits.get(name)) for name in sorted(CACHES, key=CACHES.__getitem__)]


def real_path(path: FilePath) -> bytes:
    """It still holds after a change of directory."""
    return os.fsencode(os.path.realpath(path))


class Context:
    """Many threads may compile and run through one context, but none while its rules change.

    `target` is "native", "generic", or an ISA string such as "rv64gcv_zvl256b". By default there is a thread for each
    core, within a cgroup's CPU quota. `cache_bytes` limits the caches "primitives", "weights" and "programs". The
    other options are those of the program.
    """

    def __init__(
        self,
        target: str = "native",
        *,
        threads: int = 0,
        fusion: bool = True,
        fpmath: str = "strict",
        accumulate: str = "f32",
        winograd: bool = True,
        cache_bytes: Mapping[str, int] | None = None,
        cache_folder: FilePath | None = None,
        cache_folder_bytes: int | None = None,
    ) -> None:
        fields = {
            "target": c_string(target),
            "threads": threads,
            "no_fusion": not fusion,
            "fpmath": constant("RVG_FPMATH_", fpmath),
            "accumulation": constant("RVG_ACCUMULATE_", accumulate),
            "no_winograd": not winograd,
            "cache_bytes": c_cache_limits({} if cache_bytes is None else cache_bytes),
        }
        options = ffi.new("rvg_context_options *", fields)
        size = ffi.offsetof("rvg_context_options", "end")
        self.handle = create("rvg_context", lib.rvg_context_release, lib.rvg_context_create_sized, size, options)
        self.revision = 0  # of the rules
        self.pattern_files: set[bytes] = set()
        if cache_folder is not None:
            limit = c_limit("the cache folder", cache_folder_bytes)
            check(lib.rvg_context_use_cache_folder(self.handle, os.fsencode(cache_folder), limit))

    @property
    def target(self) -> str:
        return text(lib.rvg_context_target(self.handle))

    def cache_stats(self) -> dict[str, CacheStats]:
        """Of each cache, by its name."""
        stats = {name: lib.rvg_context_cache_stats(self.handle, code) for name, code in CACHES.items()}
        return {name: CacheStats(*(getattr(stats[name], field) for field in CacheStats._fields)) for name in stats}

    def add_patterns(self, path: FilePath) -> None:
        """Adds every rule of a YAML file, or none. A rule replaces its namesake."""
        self._change_rules(lib.rvg_context_add_patterns(self.handle, os.fsencode(path)))
        self.pattern_files.add(real_path(path))

    def add_pattern_text(self, yaml: str) -> None:
        self._change_rules(lib.rvg_context_add_pattern_text(self.handle, b"<text>", yaml.encode(), len(yaml.encode())))

    def enable_rule(self, name: str, enabled: bool = True) -> None:
        self._change_rules(lib.rvg_context_enable_rule(self.handle, name.encode(), enabled))

    def _change_rules(self, status: int) -> None:
        check(status)
        self.revision += 1


@cache
def default_context() -> Context:
    return Context()
