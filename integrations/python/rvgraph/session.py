"""State that lasts from one call to the next."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ._library import Handle, InvalidError
from .call import Call, StateBuffer, converted
from .program import Program, check_names
from .tensor_type import Array, Shape, shape_of

if TYPE_CHECKING:
    from .network import Network


def matches(pattern: str, name: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*", 1))), name, re.DOTALL) is not None


class Session:
    """Keeps a network's states in buffers of its own, which grow with the bounds. It serves one thread at a time."""

    def __init__(self, network: Network) -> None:
        if not network.states:
            raise InvalidError("the network has no state; see add_state")
        self._network = network
        self._places = {name: index for index, name in enumerate(network.inputs)}
        self.reset()

    def reset(self) -> None:
        """Forgets the states. The next call starts with zeros, and with a length of 0 where that is open."""
        self._program: Program | None = None  # of the latest call
        self._call: Call | None = None
        self._has_run = False  # then the states are its outputs, and before that its inputs
        self._buffers: dict[str, StateBuffer] = {}  # by the input's name
        self._needed: set[str] = set()  # the other inputs

    @property
    def states(self) -> dict[str, Array]:
        """Views of the current values, by the input's name. The next call changes them."""
        return {name: buffer.view(self._desc(buffer)) for name, buffer in self._buffers.items()}

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Takes and gives the ports that are not states. A state that is among `inputs` is set to that value."""
        check_names(inputs, self._places, need_all=False)
        arrays = {name: np.asarray(values) for name, values in inputs.items()}
        for name in arrays.keys() - self._needed:
            if self._is_state(name):
                arrays[name] = self._new_value(name, arrays[name])
        return self._network.growing(self._run, arrays)

    def _run(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        program, call = self._next_call(self._call, arrays) if self._call else self._first_call(arrays)
        self._program, self._call, self._has_run = program, call, False
        for name in arrays.keys() - self._needed:
            self._buffers[name].write(call.inputs[self._places[name]], arrays[name])
        outputs = program.run_call(call, arrays, self._buffers.values())
        self._has_run = True
        return outputs

    def _is_state(self, name: str) -> bool:
        return any(matches(pattern, name) for pattern in self._network.states.values())

    def _new_value(self, name: str, values: Array) -> Array:
        """It is made before any state changes, since it may be refused, or be a view of another state."""
        return converted(name, values, self._network.inputs[name].dtype).copy()

    def _desc(self, buffer: StateBuffer) -> Handle:
        assert self._call
        return self._call.outputs[buffer.output] if self._has_run else self._call.inputs[buffer.input]

    def _check_needed(self, arrays: Mapping[str, Array]) -> None:
        if missing := self._needed - arrays.keys():
            raise InvalidError(f"the inputs {sorted(missing)} have no values")

    def _first_call(self, arrays: Mapping[str, Array]) -> tuple[Program, Call]:
        network = self._network
        self._needed = {name for name in network.inputs if not self._is_state(name)}
        self._check_needed(arrays)
        program, call = network.call(self._first_shapes(arrays), arrays)
        self._needed = network.inputs.keys() - program.states.values()
        self._check_needed(arrays)
        self._buffers = self._new_buffers(program)
        for buffer in self._buffers.values():
            buffer.view(call.inputs[buffer.input])[...] = 0
        return program, call

    def _first_shapes(self, arrays: Mapping[str, Array]) -> tuple[Shape, ...]:
        """A state's axis takes the size of its namesakes. Of those that are left, its length is 0."""
        axes = self._network.axis_names
        sizes = {dim: size for name in arrays for dim, size in zip(axes[name], arrays[name].shape, strict=False) if dim}

        def first_shape(name: str) -> Shape:
            if (declared := self._network.inputs[name].shape) is None:
                raise InvalidError(f"the state '{name}' has no declared shape; give its first value")
            unsized = [dim for dim in axes[name] if dim and dim not in sizes]
            lengths = [dim for dim in unsized if "past" in dim.lower() or len(unsized) == 1]
            if unsized and not lengths:
                raise InvalidError(f"any of {unsized} may be the length of the state '{name}'; give its first value")
            known = sizes | dict.fromkeys(lengths, 0)
            return tuple(known.get(dim, -1) if dim else size for dim, size in zip(axes[name], declared, strict=True))

        return tuple(arrays[name].shape if name in arrays else first_shape(name) for name in self._places)

    def _next_call(self, last: Call, arrays: Mapping[str, Array]) -> tuple[Program, Call]:
        self._check_needed(arrays)
        shapes: list[Shape] = [()] * len(self._places)
        for buffer in self._buffers.values():
            shapes[buffer.input] = last.output_shapes[buffer.output] if self._has_run else shape_of(self._desc(buffer))
        for name, array in arrays.items():
            shapes[self._places[name]] = array.shape
        program, call = self._network.call(tuple(shapes), arrays)
        if program is not self._program:
            self._move_states(program, call, arrays.keys())
        return program, call

    def _move_states(self, program: Program, call: Call, overwritten: Collection[str]) -> None:
        """New buffers take memory only as they are filled, so no more than one state exists twice."""
        for name, buffer in self._new_buffers(program).items():
            if name not in overwritten:
                old = self._buffers[name]
                buffer.write(call.inputs[buffer.input], old.view(self._desc(old)))
            self._buffers[name] = buffer

    def _new_buffers(self, program: Program) -> dict[str, StateBuffer]:
        buffers = dict(zip(program.states.values(), program.new_state_buffers(), strict=True))
        if self._buffers and buffers.keys() != self._buffers.keys():
            raise InvalidError("the network's states have changed; reset the session")
        return buffers
