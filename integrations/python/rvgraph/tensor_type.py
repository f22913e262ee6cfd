"""Logical tensors, and NumPy arrays in the memory layout that they describe."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from struct import Struct, calcsize
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._library import Handle, InvalidError, UnsupportedError, ffi, lib, text

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

NUMPY_TYPES: dict[int, np.dtype[Any]] = {
    lib.RVG_F32: np.dtype(np.float32),
    lib.RVG_F16: np.dtype(np.float16),
    lib.RVG_S64: np.dtype(np.int64),
    lib.RVG_S32: np.dtype(np.int32),
    lib.RVG_S8: np.dtype(np.int8),
    lib.RVG_U8: np.dtype(np.uint8),
    lib.RVG_BOOLEAN: np.dtype(np.bool_),
}
with suppress(ModuleNotFoundError):  # it is optional on riscv64, where it has neither a wheel nor a Debian package
    import ml_dtypes

    NUMPY_TYPES |= {
        lib.RVG_BF16: np.dtype(ml_dtypes.bfloat16),
        lib.RVG_F8_E5M2: np.dtype(ml_dtypes.float8_e5m2),
        lib.RVG_F8_E4M3: np.dtype(ml_dtypes.float8_e4m3fn),
        lib.RVG_S4: np.dtype(ml_dtypes.int4),
        lib.RVG_U4: np.dtype(ml_dtypes.uint4),
    }
LIBRARY_TYPES = {dtype: code for code, dtype in NUMPY_TYPES.items()}
# Two to a byte in the library, one in NumPy.
PACKED = {dtype for code, dtype in NUMPY_TYPES.items() if code in (lib.RVG_S4, lib.RVG_U4)}


def numpy_type(code: int) -> np.dtype[Any]:
    if code not in NUMPY_TYPES:
        raise UnsupportedError(f"NumPy has no {text(lib.rvg_dtype_name(code))} without the package ml_dtypes")
    return NUMPY_TYPES[code]


def library_type(dtype: DTypeLike) -> int:
    if np.dtype(dtype) not in LIBRARY_TYPES:
        raise UnsupportedError(f"{np.dtype(dtype)} is not one of {', '.join(map(str, LIBRARY_TYPES))}")
    return LIBRARY_TYPES[np.dtype(dtype)]


def check_rank(shape: Sequence[int]) -> None:
    if len(shape) > lib.RVG_MAX_RANK:
        raise UnsupportedError(f"the shape {shape} is past the limit of {lib.RVG_MAX_RANK} dimensions")


def shape_of(desc: Handle) -> tuple[int, ...]:
    return tuple(ffi.unpack(desc.dims, desc.rank))


def shape_format(rank: int) -> Struct:
    """An rvg_tensor_desc as its rank and that many dims. cffi's own fields are several times slower."""
    rank_at, dims_at = (ffi.offsetof("rvg_tensor_desc", name) for name in ("rank", "dims"))
    gap, rest = dims_at - rank_at - calcsize("i"), ffi.sizeof("rvg_tensor_desc") - dims_at - calcsize(f"{rank}q")
    return Struct(f"={rank_at}xi{gap}x{rank}q{rest}x")


SHAPE_FORMATS = [shape_format(rank) for rank in range(lib.RVG_MAX_RANK + 1)]


@lru_cache(256)  # many ports have one shape
def packed_shape(shape: Shape) -> bytes:
    check_rank(shape)
    return SHAPE_FORMATS[len(shape)].pack(len(shape), *shape)


def c_shapes(shapes: Sequence[Shape]) -> Handle:
    """Descriptions without types, which match any."""
    return ffi.from_buffer("rvg_tensor_desc[]", bytearray().join(map(packed_shape, shapes)))


def shapes_of(descs: Handle) -> list[Shape]:
    return [fields[1 : 1 + fields[0]] for fields in SHAPE_FORMATS[-1].iter_unpack(ffi.buffer(descs))]


def address_of(array: Array) -> Handle:
    return ffi.cast("void *", array.ctypes.data)


@dataclass(frozen=True)
class TensorType:
    """A dimension of -1, or a shape of None, is open or not known yet. Strides count elements; None means row-major."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None = None

    @staticmethod
    def from_c(desc: Handle) -> "TensorType":
        shape = tuple(-1 if lib.rvg_dim_is_open(dim) else dim for dim in shape_of(desc)) if desc.rank >= 0 else None
        strides = tuple(desc.strides)[: desc.rank] if desc.layout == lib.RVG_LAYOUT_STRIDED else None
        return TensorType(numpy_type(desc.dtype), shape, strides)

    def to_c(self) -> dict[str, Any]:
        check_rank(self.shape or ())
        return {
            "dtype": library_type(self.dtype),
            "rank": lib.RVG_UNKNOWN if self.shape is None else len(self.shape),
            "dims": self.shape or (),
            "layout": lib.RVG_LAYOUT_DENSE if self.strides is None else lib.RVG_LAYOUT_STRIDED,
            "strides": self.strides or (),
        }

    def with_shape(self, shape: Sequence[int]) -> "TensorType":
        """This type with its unknown dimensions settled."""
        shape = tuple(shape)
        if self.shape is not None and (
            len(shape) != len(self.shape) or any(dim not in (-1, n) for dim, n in zip(self.shape, shape, strict=True))
        ):
            raise InvalidError(f"its shape must be {self.shape}, not {shape}")
        return self if shape == self.shape else replace(self, shape=shape, strides=None)

    def empty(self) -> Array:
        """A flat array with room for every element."""
        assert self.shape is not None
        size = math.prod(self.shape)
        if self.strides is not None and size:
            size = 1 + sum((dim - 1) * stride for dim, stride in zip(self.shape, self.strides, strict=True))
        return np.zeros(size + size % 2, self.dtype) if self.dtype in PACKED else np.empty(size, self.dtype)

    def view(self, flat: Array) -> Array:
        assert self.shape is not None
        strides = None if self.strides is None else [stride * self.dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, flat.view(np.uint8), strides=strides)

    def lays_out(self, array: Array) -> bool:
        """Whether the library can read the array where it lies."""
        if array.dtype != self.dtype or self.dtype in PACKED or not array.flags.aligned:
            return False
        if self.strides is None:
            return bool(array.flags.c_contiguous)
        axes = zip(array.shape, array.strides, self.strides, strict=True)
        return all(dim == 1 or actual == stride * array.itemsize for dim, actual, stride in axes)

    def to_memory(self, values: ArrayLike) -> Array:
        """The values as the library reads them. Floats may round, but not overflow; integers must fit."""
        array = np.asarray(values)
        self.with_shape(array.shape)
        if self.lays_out(array):
            return array
        if array.dtype.kind in "cOSU":
            raise InvalidError(f"{array.dtype} does not convert to {self.dtype}")
        flat = self.empty()
        with np.errstate(all="ignore"):
            self.view(flat)[...] = array.astype(self.dtype, copy=False)
        kept = np.asarray if self.dtype.kind in "biu" or self.dtype in PACKED else np.isfinite
        if array.dtype != self.dtype and not np.array_equal(kept(self.view(flat)), kept(array)):
            raise InvalidError(f"it has {array.dtype} values that {self.dtype} cannot hold")
        codes = flat.view(np.uint8)
        return codes[::2] & 15 | codes[1::2] << 4 if self.dtype in PACKED else flat

    def from_memory(self, flat: Array) -> Array:
        """The values that the library wrote into `empty()`."""
        if self.dtype in PACKED:
            pairs = flat.view(np.uint8)[: flat.size // 2]
            flat = np.stack([pairs & 15, pairs >> 4], axis=1).reshape(-1).view(self.dtype)
        return self.view(flat)


def c_descs(types: Sequence[TensorType] | None) -> Handle:
    return ffi.NULL if types is None else ffi.new("rvg_tensor_desc[]", [each.to_c() for each in types])
