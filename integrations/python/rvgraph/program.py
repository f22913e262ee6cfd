"""A compiled network: for one set of input shapes, or for all within the bounds of its open dimensions."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._library import Handle, InvalidError, check, ffi, lib, text
from .tensor_type import PACKED, Array, TensorType, address_of, c_shapes, shape_of


def port_types(ports: Handle, port_count: int) -> dict[str, TensorType]:
    types = {text(port.name): TensorType.from_c(port.desc) for port in (ports[i] for i in range(port_count))}
    if len(types) != port_count:
        raise InvalidError("two inputs or two outputs have the same name")
    return types


def state_names(ports: Handle) -> dict[str, str]:
    """The input of each state by its output, in a program's info or an archive's entry."""
    pairs = (ports.states[i] for i in range(ports.state_count))
    return {text(ports.outputs[pair.output].name): text(ports.inputs[pair.input].name) for pair in pairs}


def check_names(given: Mapping[str, object], inputs: Collection[str], *, need_all: bool) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"give a dict with the keys {list(inputs)}, not {type(given).__name__}")
    for name in given:
        if name not in inputs:
            raise InvalidError(f"there is no input '{name}'; the inputs are {list(inputs)}")
    if need_all and len(given) < len(inputs):
        raise InvalidError(f"the inputs {[name for name in inputs if name not in given]} have no values")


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


def pointers(addresses: Iterable[int]) -> Handle:
    return ffi.new("void *[]", [ffi.cast("void *", address) for address in addresses])


class PassedBound(InvalidError):
    """A dimension that the program computes needs a higher bound."""

    def __init__(self, outcome: Handle) -> None:
        super().__init__(text(lib.rvg_last_error()))
        self.name, self.needed = text(outcome.passed.name), int(outcome.needed)


class Port:
    """Moves arrays in and out. A decoder has a hundred ports, so a plain one takes a short way.

    `desc` is the port at the extents of one call. Memory comes with its address.
    """

    def __init__(self, name: str, declared: TensorType) -> None:
        self.name, self.dtype = name, declared.dtype
        self._is_plain = declared.strides is None and declared.dtype.isbuiltin == 1 and declared.dtype not in PACKED

    def source(self, array: Array, desc: Handle) -> tuple[Array, Handle]:
        if self._is_plain and array.dtype == self.dtype and (flags := array.flags).c_contiguous and flags.aligned:
            return array, ffi.from_buffer(array)
        with about_input(self.name):
            memory = TensorType.from_c(desc).to_memory(array)
        return memory, address_of(memory)

    def destination(self, desc: Handle) -> tuple[Array, Handle]:
        if self._is_plain:
            memory = np.empty(shape_of(desc), self.dtype)
            return memory, ffi.from_buffer(memory)
        memory = TensorType.from_c(desc).empty()
        return memory, address_of(memory)

    def result(self, memory: Array, desc: Handle, may_be_short: bool) -> Array:
        if not self._is_plain:
            return TensorType.from_c(desc).from_memory(memory)
        return TensorType.from_c(desc).view(memory.reshape(-1)).copy() if may_be_short else memory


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


class Call:
    """A program's ports at some extents, and their memory."""

    def __init__(self, program: "Program", extents: Handle) -> None:
        self.program, self._extents = program, extents
        self.inputs = ffi.new("rvg_tensor_desc[]", len(program.inputs))
        self.outputs = ffi.new("rvg_tensor_desc[]", len(program.outputs))
        check(lib.rvg_program_port_descs(program.handle, extents, self.inputs, self.outputs))

    def run(self, arrays: Mapping[str, Array], states: Iterable[StateBuffer]) -> dict[str, Array]:
        """Gives the outputs that are not states."""
        program = self.program
        sources, destinations = ffi.new("void *[]", len(self.inputs)), ffi.new("void *[]", len(self.outputs))
        kept, results = [], []
        for state in states:
            sources[state.input] = destinations[state.output] = state.address
        for index, port in program.plain_inputs:
            memory, sources[index] = port.source(arrays[port.name], self.inputs[index])
            kept.append(memory)
        for index, port in program.plain_outputs:
            desc = self.outputs[index]
            memory, destinations[index] = port.destination(desc)
            results.append((port, memory, desc))
        outcome = ffi.new("rvg_outcome *", [self.outputs]) if program.computed_dims else ffi.NULL
        arguments = program.handle, self._extents, sources, destinations, ffi.NULL, ffi.NULL, outcome
        if (status := lib.rvg_program_execute_for_shapes(*arguments)) and outcome and outcome.passed:
            raise PassedBound(outcome)
        check(status)
        return {port.name: port.result(memory, desc, bool(outcome)) for port, memory, desc in results}

    def run_once(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Copies each state in from `arrays`, and gives its new value among the outputs."""
        if not self.program.states:
            return self.run(arrays, ())
        inputs, outputs = list(self.program.inputs), list(self.program.outputs)
        states = self.program.new_state_buffers()
        for state in states:
            state.write(self.inputs[state.input], arrays[inputs[state.input]])
        results = self.run(arrays, states)
        results.update((outputs[state.output], state.view(self.outputs[state.output])) for state in states)
        return {name: results[name] for name in outputs}


class Program:
    """It is immutable, and many threads may run it at once.

    `dims` has the bounds of each open dimension, which is -1 in `inputs` and `outputs`, and `computed_dims` those of
    each that it computes itself. `states` has the input of each state by its output.
    """

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self._info = info = lib.rvg_program_query(handle)
        self.inputs = port_types(info.inputs, info.input_count)
        self.outputs = port_types(info.outputs, info.output_count)
        dims = (lib.rvg_dims_get(info.dims, i) for i in range(lib.rvg_dims_count(info.dims)))
        self.dims = {text(dim.name): (dim.low, dim.high) for dim in dims}
        computed = takewhile(bool, (lib.rvg_dims_get_computed(info.dims, i) for i in count()))
        self.computed_dims = {text(dim.name): (dim.low, dim.high) for dim in computed}
        self.states = state_names(info)
        self.scratchpad_bytes: int = info.scratchpad_bytes
        self.value_inputs = {name: index for index, name in enumerate(self.inputs) if f"{name}_value" in self.dims}
        self.plain_inputs = self._ports(self.inputs, set(self.states.values()))
        self.plain_outputs = self._ports(self.outputs, self.states)

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """An input is copied only if its type or layout differs from its port's, or if it is a state."""
        check_names(inputs, self.inputs, need_all=True)
        arrays = {name: np.asarray(inputs[name]) for name in self.inputs}
        return self.call(c_shapes([array.shape for array in arrays.values()]), arrays).run_once(arrays)

    def execute(
        self, inputs: Collection[int], outputs: Collection[int], extents: Mapping[str, int] | None = None
    ) -> None:
        """Runs on the caller's memory: an address for each port, laid out as the port says."""
        if (len(inputs), len(outputs)) != (len(self.inputs), len(self.outputs)):
            raise InvalidError(f"the program has {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        if set(extents or ()) != set(self.dims):
            raise InvalidError(f"the extents must be those of the open dimensions, {list(self.dims)}")
        sizes = [extents[name] for name in self.dims] if extents else ffi.NULL
        check(lib.rvg_program_execute_at(self.handle, sizes, pointers(inputs), pointers(outputs), ffi.NULL, ffi.NULL))

    def extents_for(self, shapes: Handle, values: Mapping[str, ArrayLike]) -> Handle | None:
        """None unless it takes inputs of these shapes. Of `values`, it reads those that are dimensions."""
        extents, inputs, kept = ffi.new("int64_t[]", len(self.dims)), ffi.new("void *[]", len(self.inputs)), []
        for name, index in self.value_inputs.items():
            if name in values and np.size(values[name]) == 1:
                with about_input(name):
                    kept.append(TensorType(self.inputs[name].dtype, (1,)).to_memory(np.ravel(values[name])))
                inputs[index] = address_of(kept[-1])
        return extents if lib.rvg_program_read_extents(self.handle, shapes, inputs, extents) == lib.RVG_OK else None

    def call(self, shapes: Handle, values: Mapping[str, ArrayLike]) -> Call:
        if (extents := self.extents_for(shapes, values)) is not None:
            return Call(self, extents)
        cause = text(lib.rvg_last_error())
        for (name, port), desc in zip(self.inputs.items(), shapes, strict=True):
            with about_input(name):
                port.with_shape(shape_of(desc))
        raise InvalidError(cause)

    def new_state_buffers(self) -> list[StateBuffer]:
        return [StateBuffer(self._info, index) for index in range(len(self.states))]

    @staticmethod
    def _ports(types: Mapping[str, TensorType], states: Collection[str]) -> list[tuple[int, Port]]:
        return [(index, Port(name, types[name])) for index, name in enumerate(types) if name not in states]
