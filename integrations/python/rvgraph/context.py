"""The target, threads, rules and caches that compilations share."""

import os
from functools import cache

from ._library import c_string, check, constant, create, ffi, lib, text

FilePath = str | os.PathLike[str]


def real_path(path: FilePath) -> bytes:
    """It still holds after a change of directory."""
    return os.fsencode(os.path.realpath(path))


class Context:
    """Many threads may compile and run through one context, but none while its rules change.

    `target` is "native", "generic", or an ISA string such as "rv64gcv_zvl256b". By default there is a thread for each
    core, within a cgroup's CPU quota. The other options are those of the program.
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
        cache_folder: FilePath | None = None,
    ) -> None:
        fields = {
            "target": c_string(target),
            "threads": threads,
            "no_fusion": not fusion,
            "fpmath": constant("RVG_FPMATH_", fpmath),
            "accumulation": constant("RVG_ACCUMULATE_", accumulate),
            "no_winograd": not winograd,
        }
        options = ffi.new("rvg_context_options *", fields)
        self.handle = create("rvg_context", lib.rvg_context_release, lib.rvg_context_create, options)
        self.revision = 0  # of the rules
        self.pattern_files: set[bytes] = set()
        if cache_folder is not None:
            check(lib.rvg_context_use_cache_folder(self.handle, os.fsencode(cache_folder), 0))

    @property
    def target(self) -> str:
        return text(lib.rvg_context_target(self.handle))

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
