"""A compiled network: for one set of input shapes, or for all within the bounds of its open dimensions."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import count, takewhile

import numpy as np
from numpy.typing import ArrayLike

from ._library import Handle, InvalidError, check, ffi, lib, text
from .call import Call, Port, StateBuffer, about_input, converted
from .tensor_type import PACKED, Array, Shape, TensorType, c_shapes, shapes_of

KEPT_PORTS = 2048  # in all the calls that a program remembers, which then take about a megabyte
from_buffer = ffi.from_buffer  # its pointers keep their arrays alive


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


def arrays_for(names: Collection[str], given: Mapping[str, ArrayLike]) -> tuple[dict[str, Array], tuple[Shape, ...]]:
    """The values and the shapes of these inputs, which must be all that is given."""
    if type(given) is not dict or len(given) != len(names):
        check_names(given, names, need_all=True)
    arrays, shapes = {}, []
    for name in names:
        if name not in given:
            check_names(given, names, need_all=True)
        arrays[name] = array = np.asarray(given[name])
        shapes.append(array.shape)
    return arrays, tuple(shapes)


def stateless_ports(types: Mapping[str, TensorType], states: Collection[str]) -> list[Port]:
    return [
        Port(place, name, each.dtype, each.strides is None and each.dtype not in PACKED)
        for place, (name, each) in enumerate(types.items())
        if name not in states
    ]


class PassedBound(InvalidError):
    """A dimension that the program computes needs a higher bound."""

    def __init__(self, outcome: Handle) -> None:
        super().__init__(text(lib.rvg_last_error()))
        self.name, self.needed = text(outcome.passed.name), int(outcome.needed)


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
        self._stateless_inputs = stateless_ports(self.inputs, set(self.states.values()))
        self._stateless_outputs = stateless_ports(self.outputs, self.states)
        self._converted_outputs = [port for port in self._stateless_outputs if self.computed_dims or not port.is_plain]
        self._calls: dict[Hashable, Call] = {}

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """An input is copied only if its type or layout differs from its port's, or if it is a state."""
        arrays, shapes = arrays_for(self.inputs, inputs)
        return self.run_once(self.call(shapes, arrays), arrays)

    def execute(
        self, inputs: Collection[int], outputs: Collection[int], extents: Mapping[str, int] | None = None
    ) -> None:
        """Runs on the caller's memory: an address for each port, laid out as the port says."""
        if (len(inputs), len(outputs)) != (len(self.inputs), len(self.outputs)):
            raise InvalidError(f"the program has {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        if (extents or {}).keys() != self.dims.keys():
            raise InvalidError(f"the extents must be those of the open dimensions, {list(self.dims)}")
        sizes = [extents[name] for name in self.dims] if extents else ffi.NULL
        addresses = ffi.new("uintptr_t[]", [*inputs, *outputs])
        pointers = ffi.cast("void **", addresses)
        check(lib.rvg_program_execute_at(self.handle, sizes, pointers, pointers + len(inputs), ffi.NULL, ffi.NULL))

    def find_call(self, shapes: tuple[Shape, ...], values: Mapping[str, ArrayLike]) -> Call | None:
        """None unless it takes inputs of these shapes. Of `values`, it reads those that are dimensions."""
        sizes = self._sizes_among(values) if self.value_inputs else {}
        key = (shapes, *((index, size.item()) for index, size in sizes.items())) if sizes else shapes
        if (call := self._calls.get(key)) is not None:
            return call
        extents, inputs = ffi.new("int64_t[]", len(self.dims)), ffi.new("void *[]", len(self.inputs))
        for index, size in sizes.items():
            inputs[index] = from_buffer(size)
        if lib.rvg_program_read_extents(self.handle, c_shapes(shapes), inputs, extents) != lib.RVG_OK:
            return None
        call = Call(self.handle, self._info, extents)
        if len(self._calls) * (len(self.inputs) + len(self.outputs)) >= KEPT_PORTS:
            self._calls.clear()
        if not self.computed_dims:  # else running it changes it
            self._calls[key] = call
        return call

    def call(self, shapes: tuple[Shape, ...], values: Mapping[str, ArrayLike]) -> Call:
        if (call := self.find_call(shapes, values)) is not None:
            return call
        cause = text(lib.rvg_last_error())
        for (name, port), shape in zip(self.inputs.items(), shapes, strict=True):
            with about_input(name):
                port.with_shape(shape)
        raise InvalidError(cause)

    def run_call(self, call: Call, arrays: Mapping[str, Array], states: Iterable[StateBuffer]) -> dict[str, Array]:
        """Gives the outputs that are not states. A decoder has a hundred ports, so plain ones take a short way."""
        sources, destinations, results = [None] * len(self.inputs), [None] * len(self.outputs), {}
        for state in states:
            sources[state.input] = destinations[state.output] = state.address
        for port in self._stateless_inputs:
            array = arrays[port.name]
            is_ready = (
                port.is_plain and array.dtype == port.dtype and (flags := array.flags).c_contiguous and flags.aligned
            )
            sources[port.place] = from_buffer(array) if is_ready else port.source(array, call)
        shapes, empty = call.output_shapes, np.empty
        for port in self._stateless_outputs:
            array = empty(shapes[port.place], port.dtype) if port.is_plain else port.destination(call)
            results[port.name], destinations[port.place] = array, from_buffer(array)
        if self.computed_dims:
            self._execute_for_shapes(call, sources, destinations)
        elif status := lib.rvg_program_execute_at(self.handle, call.extents, sources, destinations, ffi.NULL, ffi.NULL):
            check(status)
        for port in self._converted_outputs:
            results[port.name] = port.result(results[port.name], call)
        return results

    def run_once(self, call: Call, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Copies each state in from `arrays`, and gives its new value among the outputs."""
        if not self.states:
            return self.run_call(call, arrays, ())
        inputs, outputs, states = list(self.inputs), list(self.outputs), self.new_state_buffers()
        for state in states:
            state.write(call.inputs[state.input], arrays[inputs[state.input]])
        results = self.run_call(call, arrays, states)
        results.update((outputs[state.output], state.view(call.outputs[state.output])) for state in states)
        return {name: results[name] for name in outputs}

    def new_state_buffers(self) -> list[StateBuffer]:
        return [StateBuffer(self._info, index) for index in range(len(self.states))]

    def _sizes_among(self, values: Mapping[str, ArrayLike]) -> dict[int, Array]:
        """The inputs that are dimensions, by their positions and in their types."""
        sizes = {}
        for name, index in self.value_inputs.items():
            if name in values and (size := np.array(values[name])).size == 1:
                sizes[index] = converted(name, size, self.inputs[name].dtype)
        return sizes

    def _execute_for_shapes(self, call: Call, sources: list[Handle], destinations: list[Handle]) -> None:
        """Gives the call's outputs the shapes that were computed."""
        outcome = ffi.new("rvg_outcome *", [call.outputs])
        arguments = self.handle, call.extents, sources, destinations, ffi.NULL, ffi.NULL, outcome
        if (status := lib.rvg_program_execute_for_shapes(*arguments)) and outcome.passed:
            raise PassedBound(outcome)
        check(status)
        call.output_shapes = shapes_of(call.outputs)
