"""The C library, and its statuses as exceptions. cffi releases the GIL during every call."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

Handle: TypeAlias = Any  # a pointer or struct of cffi's

ffi = import_module("._declarations", __package__).ffi
lib = ffi.dlopen(str(Path(__file__).with_name("librvgraph.so")))


class Error(Exception):
    """The library refused or failed; the message says what, where and why."""


class InvalidError(Error, ValueError):
    """An argument, graph or file is malformed."""


class UnsupportedError(Error, NotImplementedError):
    """It is well formed, but not implemented for the target, or past a limit."""


class OutOfMemoryError(Error, MemoryError):
    pass


class OperatingSystemError(Error, OSError):
    pass


ERRORS = {
    lib.RVG_INVALID: InvalidError,
    lib.RVG_UNSUPPORTED: UnsupportedError,
    lib.RVG_OUT_OF_MEMORY: OutOfMemoryError,
    lib.RVG_SYSTEM_ERROR: OperatingSystemError,
}


def text(pointer: Handle) -> str:
    return str(ffi.string(pointer), errors="backslashreplace")


def c_string(value: str) -> Handle:
    return ffi.new("char[]", value.encode())


def check(status: int) -> None:
    if status != lib.RVG_OK:
        raise ERRORS[status](text(lib.rvg_last_error()))


def create(kind: str, destroy: Callable[[Handle], None], function: Callable[..., int], *arguments: Any) -> Handle:
    """Calls a function whose last argument receives a new `kind`, which is destroyed with its last reference."""
    result = ffi.new(f"{kind} **")
    check(function(*arguments, result))
    return ffi.gc(result[0], destroy)


def constant(prefix: str, word: str) -> int:
    """The enumerator that a word of the user's stands for."""
    choices = [name.removeprefix(prefix).lower() for name in dir(lib) if name.startswith(prefix)]
    if word.lower() not in choices:
        raise InvalidError(f"'{word}' is not one of {', '.join(choices)}")
    return int(getattr(lib, prefix + word.upper()))


def library_version() -> str:
    return text(lib.rvg_version())


def onnxruntime_provider_path() -> str:
    """The library to give to onnxruntime.register_execution_provider_library."""
    return str(Path(__file__).with_name("librvgraph_onnxruntime.so"))
