"""What graphs and loaded models have in common."""

import difflib
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from ._library import Error, Handle, InvalidError, UnsupportedError, check, create, ffi, lib
from .bounds import Bound, Bounds, Result, first_that_works, log
from .call import Call, about_input
from .context import Context, FilePath, default_context
from .program import PassedBound, Program, arrays_for, check_names
from .recent import Recent, bookkeeping
from .report import Report, written_by
from .session import Session
from .tensor_type import Array, Shape, TensorType, c_descs

Shapes: TypeAlias = Mapping[str, Sequence[int]]
Types: TypeAlias = Sequence[TensorType]  # one for each input
Values: TypeAlias = Mapping[str, Array]  # of the inputs that decide shapes
Decisions: TypeAlias = tuple[tuple[str, tuple[Any, ...]], ...]  # the same, as a key


class Occasion(NamedTuple):
    """The call for which a program was compiled."""

    revision: int  # of the context's rules
    values: Decisions
    shapes: tuple[Shape, ...]

    def allows(self, program: Program, revision: int, values: Decisions) -> bool:
        """Whether nothing but its sizes could keep this one's program from serving another call."""
        return self.revision == revision and (
            self.values == values or all(name in program.value_inputs for name, _ in set(self.values) ^ set(values))
        )


class Network(ABC):
    """`shapes` maps names of inputs to their shapes, and fixes the dimensions that they have.

    `axis_names` has the name of each axis of each input, or None for one of a fixed size. `states` has the input of
    each state by its output.
    """

    def __init__(self, context: Context | None, inputs: dict[str, TensorType]) -> None:
        self.context = context or default_context()
        self.inputs = inputs
        self.axis_names: dict[str, tuple[str | None, ...]] = {}
        self.states: dict[str, str] = {}
        self._shape_inputs: list[str] = []  # whose values decide shapes
        self._forget_programs()

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Gives the outputs by name. It compiles on first use, and again when a size passes its bounds."""
        if (network := self._taking(inputs)) is not self:
            return network.run(inputs)
        arrays, shapes = arrays_for(self.inputs, inputs)
        return self.growing(self._run, shapes, arrays)

    def growing(self, run: Callable[..., Result], *arguments: Any) -> Result:
        """Runs again for as long as a computed dimension passes a bound that can be raised."""
        while True:
            programs = self._running
            try:
                return run(*arguments)
            except PassedBound as passed:
                with bookkeeping:
                    if self._widen_computed(passed):
                        self._forget_programs()
                    if self._running is programs:  # else this thread or another has made room
                        raise InvalidError(str(passed)) from None

    def session(self) -> Session:
        """Runs the network with states that last from call to call."""
        return Session(self)

    def call(self, shapes: tuple[Shape, ...], arrays: Mapping[str, Array]) -> tuple[Program, Call]:
        """Finds or compiles a program for inputs of these shapes."""
        revision, decisions = self.context.revision, self._decisions(arrays) if self._shape_inputs else ()
        running = self._running.items
        for occasion, program in running:
            if occasion.allows(program, revision, decisions) and (call := program.find_call(shapes, arrays)):
                if program is not running[0][1]:
                    self._running.find(occasion)
                return program, call
        wanted, values = Occasion(revision, decisions, shapes), {name: arrays[name] for name, _ in decisions}
        program = self._running.get(wanted, partial(self._compile_successor, wanted, values))
        return program, program.call(shapes, arrays)

    def compile(self, shapes: Shapes | None = None) -> Program:
        if (network := self._taking(shapes)) is not self:
            return network.compile(shapes)
        types = self._types(shapes)
        return self._planned.get((self.context.revision, types), partial(self._compile_planned, types))

    def explain(self, shapes: Shapes | None = None) -> Report:
        network = self._taking(shapes)
        return network._explain(network._types(shapes))

    def save(self, path: FilePath, *shapes: Shapes) -> None:
        """Compiles for the context's target into a .rvg file, with an entry for each set of shapes."""
        if shapes and (network := self._taking(shapes[0])) is not self:
            network.save(path, *shapes)
            return
        entries = [self._types(entry) for entry in shapes or [{}]]
        for needed in *self._files_needed_beside(entries), *self.context.pattern_files:
            if lib.rvg_is_same_file(os.fsencode(path), needed):
                raise InvalidError(f"saving to {path} would replace {os.fsdecode(needed)}, which it is made from")
        context = self.context.handle
        builder = create(
            "rvg_archive_builder", lib.rvg_archive_builder_destroy, lib.rvg_archive_builder_create, context
        )
        for types in entries:
            self._add_entry(builder, types)
        check(lib.rvg_archive_builder_save(builder, os.fsencode(path)))

    def _run(self, shapes: tuple[Shape, ...], arrays: Mapping[str, Array]) -> dict[str, Array]:
        program, call = self.call(shapes, arrays)
        return program.run_once(call, arrays)

    def _decisions(self, arrays: Mapping[str, Array]) -> Decisions:
        return tuple((name, tuple(arrays[name].ravel().tolist())) for name in self._shape_inputs if name in arrays)

    def _taking(self, given: Mapping[str, object] | None) -> "Network":
        """The network in which the defaults that are given are inputs."""
        return self

    def _types(self, shapes: Shapes | None) -> tuple[TensorType, ...]:
        check_names(shapes or {}, self.inputs, need_all=False)
        types = dict(self.inputs)
        for name, shape in (shapes or {}).items():
            with about_input(name):
                types[name] = types[name].with_shape(shape)
        return tuple(types.values())

    def _forget_programs(self) -> None:
        self._running: Recent[Program] = Recent()  # by their occasions
        self._planned: Recent[Program] = Recent()  # that `compile` gave

    def _compile_successor(self, occasion: Occasion, values: Values) -> Program:
        """It replaces the programs whose own shapes it takes too."""
        program = self._compile(self._types(dict(zip(self.inputs, occasion.shapes, strict=True))), values)
        log.info("compiled with the open dimensions %s", program.dims)
        for old, _ in self._running.items:
            if occasion.allows(program, old.revision, old.values) and program.find_call(old.shapes, dict(old.values)):
                self._running.discard(old)
        return program

    def _widen_computed(self, passed: PassedBound) -> bool:
        return False

    def _files_needed_beside(self, entries: Sequence[Types]) -> Sequence[bytes]:
        """The files that it was read from, unless these entries hold all that they do."""
        return []

    @abstractmethod
    def _compile(self, types: Types, values: Values) -> Program:
        """For a call with these inputs, and for those that are likely to follow."""

    @abstractmethod
    def _compile_planned(self, types: Types) -> Program: ...

    @abstractmethod
    def _explain(self, types: Types) -> Report: ...

    @abstractmethod
    def _add_entry(self, builder: Handle, types: Types) -> None: ...


class SourceNetwork(Network):
    """A network that gives a graph for each set of input types and bounds."""

    def __init__(self, context: Context | None, inputs: dict[str, TensorType]) -> None:
        super().__init__(context, inputs)
        self._bounds: dict[str, Bound] = {}  # of each named dimension

    @property
    def dims(self) -> dict[str, tuple[int, int] | None]:
        """The bounds of each named dimension so far."""
        return {name: (bound.low, bound.high) if bound.origin else None for name, bound in self._bounds.items()}

    def bound(self, name: str, low: int, high: int | None = None) -> None:
        """Bounds a named dimension for good, or without `high` fixes it."""
        if name not in self._bounds:
            nearest = difflib.get_close_matches(name, self._bounds, 1, 0)
            raise InvalidError(
                f"unknown dimension '{name}'; " + (f"the nearest is '{nearest[0]}'" if nearest else "it has none")
            )
        high = low if high is None else high
        if not 0 <= low <= high < 2**31:
            raise InvalidError(f"dimension '{name}' cannot go from {low} to {high}")
        self._bounds[name] = Bound(lib.RVG_BOUNDS_GIVEN, low, high)
        self._forget_programs()

    def add_state(self, output: str, input: str) -> None:
        """Makes the two ports one buffer, which a `session` keeps. A * in both names stands for the same text."""
        self.states[output] = input
        self._forget_programs()

    def suggest_patterns(self, shapes: Shapes | None = None) -> str:
        """As `rvgraph patterns suggest`: YAML for the rules that would save the most traffic."""
        suggest = partial(lib.rvg_suggest_patterns, self.context.handle)
        return self._use_planned(self._types(shapes), lambda graph: written_by(partial(suggest, graph)))

    @abstractmethod
    def _build(self, types: Types, values: Values, bounds: Bounds | None) -> Handle:
        """Without bounds, a dimension that has no size stays unknown."""

    @abstractmethod
    def _widened(self, types: Types, values: Values, bounds: Bounds) -> Bounds: ...

    @abstractmethod
    def _with_defaults(self, types: Types, bounds: Bounds) -> Bounds: ...

    @abstractmethod
    def _attempts(self, types: Types, values: Values, bounds: Bounds) -> list[Bounds]:
        """These bounds, and narrower ones for when they are refused."""

    def _forget_programs(self) -> None:
        super()._forget_programs()
        self._refusals: Counter[int] = Counter()

    def _graph(self, types: Types, values: Values, bounds: Bounds | None) -> Handle:
        graph = self._build(types, values, bounds)
        for output, state_input in self.states.items():
            check(lib.rvg_graph_add_named_states(graph, output.encode(), state_input.encode()))
        return graph

    def _compile(self, types: Types, values: Values) -> Program:
        with bookkeeping:
            bounds = self._widened(types, values, tuple(self._bounds.values()))
            self._bounds = dict(zip(self._bounds, bounds, strict=True))

        def compile_if_it_serves(bounds: Bounds) -> Program:
            """Bounds grow one by one, so together they may need far more memory than any call did.

            And within them, a program may still need a slice to fit that the model would clamp.
            """
            program = self._compile_graph(self._graph(types, values, bounds))
            if program.dims and program.scratchpad_bytes > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"):
                raise UnsupportedError("the upper bounds need more memory than the machine has")
            program.call(tuple(each.shape or () for each in types), values)
            return program

        return first_that_works(self._attempts(types, values, bounds), compile_if_it_serves, self._refusals)

    def _use_planned(self, types: Types, use: Callable[[Handle], Result]) -> Result:
        """As the program does: with the given bounds, and default ones where there is no size."""
        given = tuple(each if each.origin == lib.RVG_BOUNDS_GIVEN else Bound() for each in self._bounds.values())
        attempts = self._attempts(types, {}, self._with_defaults(types, given))
        return first_that_works(attempts, lambda bounds: use(self._graph(types, {}, bounds)), Counter())

    def _compile_planned(self, types: Types) -> Program:
        return self._use_planned(types, self._compile_graph)

    def _compile_graph(self, graph: Handle, inputs: Types | None = None, outputs: Types | None = None) -> Program:
        arguments = self.context.handle, graph, c_descs(inputs), c_descs(outputs)
        return Program(create("rvg_program", lib.rvg_program_destroy, lib.rvg_graph_compile, *arguments))

    def _partition(self, graph: Handle) -> Handle:
        return create("rvg_partitions", lib.rvg_partitions_destroy, lib.rvg_graph_partition, self.context.handle, graph)

    def _explain(self, types: Types) -> Report:
        def unless_refused_open(graph: Handle) -> Handle:
            if lib.rvg_dims_count(lib.rvg_graph_dims(graph)):
                self._compile_graph(graph)
            return graph

        try:
            graph = self._use_planned(types, unless_refused_open)
        except Error as error:
            log.info("not every dimension can be open: %s", error)
            graph = self._graph(types, {}, None)
        return Report(partial(lib.rvg_explain, self._partition(graph)))

    def _add_entry(self, builder: Handle, types: Types) -> None:
        self._use_planned(types, lambda graph: check(lib.rvg_archive_add_graph(builder, graph, ffi.NULL, ffi.NULL)))
