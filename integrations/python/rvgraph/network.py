"""What graphs and loaded models have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._library import Handle, InvalidError, check, create, ffi, lib
from .context import Context, FilePath, default_context
from .program import Program, about_input, check_names
from .recent import Recent
from .report import Report, written_by
from .tensor_type import Array, TensorType, c_descs

Shapes: TypeAlias = Mapping[str, Sequence[int]]


class Network(ABC):
    """`shapes` maps names of inputs to their shapes, and is needed for those with unknown dimensions."""

    def __init__(self, context: Context | None, inputs: dict[str, TensorType]) -> None:
        self.context = context or default_context()
        self.inputs = inputs
        self._programs: Recent[Program] = Recent()
        self._shape_inputs: list[str] = []  # whose values decide shapes

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Gives the outputs by name. Each new set of shapes is compiled on first use."""
        check_names(inputs, self.inputs, need_all=True)
        arrays = {name: np.asarray(values) for name, values in inputs.items()}
        return self._program({name: array.shape for name, array in arrays.items()}, arrays).run(arrays)

    def compile(self, shapes: Shapes | None = None) -> Program:
        return self._program(shapes, {})

    def explain(self, shapes: Shapes | None = None) -> Report:
        return self._explain(self._types(shapes))

    def save(self, path: FilePath, *shapes: Shapes) -> None:
        """Compiles for the context's target into a .rvg file, with an entry for each set of shapes."""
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
        archive = create("rvg_archive", lib.rvg_archive_close, lib.rvg_archive_build, builder)
        check(lib.rvg_archive_save(archive, os.fsencode(path)))

    def _types(self, shapes: Shapes | None) -> tuple[TensorType, ...]:
        check_names(shapes or {}, self.inputs, need_all=False)
        types = dict(self.inputs)
        for name, shape in (shapes or {}).items():
            with about_input(name):
                types[name] = types[name].with_shape(shape)
        return tuple(types.values())

    def _program(self, shapes: Shapes | None, arrays: Mapping[str, Array]) -> Program:
        types = self._types(shapes)
        values = {name: arrays[name] for name in self._shape_inputs if name in arrays}
        key = self.context.revision, types, *(tuple(array.flat) for array in values.values())
        return self._programs.get(key, lambda: self._compile(types, values))

    def _files_needed_beside(self, entries: Sequence[Sequence[TensorType]]) -> Sequence[bytes]:
        """The files that it was read from, unless these entries hold all that they do."""
        return []

    @abstractmethod
    def _compile(self, types: Sequence[TensorType], values: Mapping[str, Array]) -> Program: ...

    @abstractmethod
    def _explain(self, types: Sequence[TensorType]) -> Report: ...

    @abstractmethod
    def _add_entry(self, builder: Handle, types: Sequence[TensorType]) -> None: ...


class SourceNetwork(Network):
    """A network that gives a graph for each set of input types."""

    @abstractmethod
    def _graph(self, types: Sequence[TensorType], values: Mapping[str, Array]) -> Handle: ...

    def suggest_patterns(self, shapes: Shapes | None = None) -> str:
        """As `rvgraph patterns suggest`: YAML for the rules that would save the most traffic."""
        return written_by(partial(lib.rvg_suggest_patterns, self.context.handle, self._graph(self._types(shapes), {})))

    def _compile(self, types: Sequence[TensorType], values: Mapping[str, Array]) -> Program:
        return self._compile_graph(self._graph(types, values), None, None)

    def _compile_graph(
        self, graph: Handle, inputs: Sequence[TensorType] | None, outputs: Sequence[TensorType] | None
    ) -> Program:
        arguments = self.context.handle, graph, c_descs(inputs), c_descs(outputs)
        return Program(create("rvg_program", lib.rvg_program_destroy, lib.rvg_graph_compile, *arguments))

    def _partition(self, graph: Handle) -> Handle:
        return create("rvg_partitions", lib.rvg_partitions_destroy, lib.rvg_graph_partition, self.context.handle, graph)

    def _explain(self, types: Sequence[TensorType]) -> Report:
        return Report(partial(lib.rvg_explain, self._partition(self._graph(types, {}))))

    def _add_entry(self, builder: Handle, types: Sequence[TensorType]) -> None:
        check(lib.rvg_archive_add_graph(builder, self._graph(types, {}), ffi.NULL, ffi.NULL))
