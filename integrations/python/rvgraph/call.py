"""A program's ports at the extents of one call, and the arrays that go in and out of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._library import Handle, InvalidError, check, ffi, lib, text
from .tensor_type import Array, TensorType, address_of, shapes_of


@contextmanager
def about_input(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise InvalidError(f"input '{name}': {error}") from None


def converted(name: str, values: Array, dtype: np.dtype[Any]) -> Array:
    """The values of an input, in its type."""
    if values.dtype == dtype:
        return values
    with about_input(name):
        return TensorType(dtype, values.shape).to_memory(values).reshape(values.shape)


def owning_pointer(array: Array) -> Handle:
    """It keeps the array alive. Unlike from_buffer, it takes any strides."""
    return ffi.gc(address_of(array), lambda _: array)


class Call:
    """`inputs` and `outputs` describe the ports. A program keeps its calls, so they do not refer to it."""

    def __init__(self, program: Handle, info: Handle, extents: Handle) -> None:
        self.extents = extents
        self.inputs = ffi.new("rvg_tensor_desc[]", info.input_count)
        self.outputs = ffi.new("rvg_tensor_desc[]", info.output_count)
        check(lib.rvg_program_port_descs(program, extents, self.inputs, self.outputs))
        self.output_shapes = shapes_of(self.outputs)


@dataclass(frozen=True, slots=True)
class Port:
    """Moves arrays in and out, in any layout. A plain port is one that NumPy would lay out alike."""

    place: int
    name: str
    dtype: np.dtype[Any]
    is_plain: bool

    def source(self, array: Array, call: Call) -> Handle:
        with about_input(self.name):
            return owning_pointer(TensorType.from_c(call.inputs[self.place]).to_memory(array))

    def destination(self, call: Call) -> Array:
        return TensorType.from_c(call.outputs[self.place]).empty()

    def result(self, memory: Array, call: Call) -> Array:
        written = TensorType.from_c(call.outputs[self.place])
        if not self.is_plain:
            return written.from_memory(memory)
        return memory if memory.shape == written.shape else written.view(memory.reshape(-1)).copy()


class StateBuffer:
    """The memory of one state, with room for the program's upper bounds."""

    def __init__(self, info: Handle, index: int) -> None:
        self.input, self.output = info.states[index].input, info.states[index].output
        self._name = text(info.inputs[self.input].name)
        descs = info.inputs[self.input].desc, info.outputs[self.output].desc
        self._memory = np.empty(max(lib.rvg_desc_bytes(ffi.addressof(desc)) for desc in descs), np.uint8)
        self.address = address_of(self._memory)

    def view(self, desc: Handle) -> Array:
        return TensorType.from_c(desc).view(self._memory)

    def write(self, desc: Handle, values: Array) -> None:
        view = self.view(desc)
        view[...] = converted(self._name, values, view.dtype)
