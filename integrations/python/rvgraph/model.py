"""Networks read from files."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from ._library import Handle, check, create, ffi, lib, text
from .bounds import Bound, Bounds, c_bounds, from_c_bounds
from .context import Context, FilePath, real_path
from .network import Network, SourceNetwork, Types, Values
from .program import PassedBound, Program, check_names, port_types, state_names
from .recent import Recent
from .report import Report
from .tensor_type import TensorType, address_of, c_descs, shape_of


def load(path: FilePath, context: Context | None = None, *, mmap: bool = False) -> Network:
    """Opens an ONNX file, a oneDNN Graph JSON dump, or a compiled file whose name ends in .rvg.

    `mmap` maps a compiled file, so that processes share its pages. Nothing may then write over it in place.
    """
    return Archive(path, context, mmap=mmap) if Path(path).suffix.lower() == ".rvg" else Model(path, context)


class Model(SourceNetwork):
    """`defaults` names the inputs that have a default. They are constants unless they are given."""

    def __init__(self, path: FilePath, context: Context | None) -> None:
        model = create("rvg_model", lib.rvg_model_close, lib.rvg_model_open, ffi.NULL, os.fsencode(path))
        data_files = takewhile(bool, (lib.rvg_model_data_file(model, i) for i in count()))
        self._files = [real_path(path), *map(ffi.string, data_files)]
        self._describe(model, context)

    def overriding(self, *defaults: str) -> "Model":
        """The model with these defaults as inputs. It shares the weights, and begins with these states and bounds."""
        check_names(dict.fromkeys(defaults), self.defaults, need_all=False)
        names = [ffi.new("char[]", name.encode()) for name in defaults]
        handle = create(
            "rvg_model", lib.rvg_model_close, lib.rvg_model_override_defaults, self.handle, names, len(names)
        )
        model = copy(self)
        model._describe(handle, self.context)
        model.states |= self.states
        model._bounds |= self._bounds
        return model

    def bound_computed(self, name: str, low: int, high: int) -> None:
        """Bounds for good a dimension that the model computes. A program's `computed_dims` has their names."""
        check(lib.rvg_model_bound_computed(self.handle, name.encode(), low, high))
        self._forget_programs()

    def _widen_computed(self, passed: PassedBound) -> bool:
        return bool(lib.rvg_model_widen_computed(self.handle, passed.name.encode(), passed.needed) == lib.RVG_OK)

    def _taking(self, given: Mapping[str, object] | None) -> Network:
        if not self.defaults or not isinstance(given, Mapping) or self.defaults.isdisjoint(given):
            return self
        names = self.defaults.intersection(given)
        return self._overriding.get(names, partial(self.overriding, *names))

    def _forget_programs(self) -> None:
        super()._forget_programs()
        self._overriding: Recent[Model] = Recent()  # by the defaults that were given

    def _describe(self, model: Handle, context: Context | None) -> None:
        self.handle = model
        names = dict(
            enumerate(text(lib.rvg_model_input_name(model, i)) for i in range(lib.rvg_model_input_count(model)))
        )
        super().__init__(context, {names[i]: TensorType.from_c(lib.rvg_model_input_desc(model, i)) for i in names})
        self._shape_inputs = [names[i] for i in names if lib.rvg_model_input_decides_shapes(model, i)]
        dims = [text(lib.rvg_model_dim_name(model, i)) for i in range(lib.rvg_model_dim_count(model))]
        self._bounds = dict.fromkeys(dims, Bound())
        for index, name in names.items():
            axes = (lib.rvg_model_input_dim(model, index, axis) for axis in range(len(self.inputs[name].shape or ())))
            self.axis_names[name] = tuple(dims[dim] if dim >= 0 else None for dim in axes)
        self.defaults = frozenset(map(text, takewhile(bool, (lib.rvg_model_default_name(model, i) for i in count()))))

    def _files_needed_beside(self, entries: Sequence[Types]) -> Sequence[bytes]:
        return self._files

    def _tensors(self, types: Types, values: Values) -> Handle:
        tensors, memory = ffi.new("rvg_tensor[]", [{"desc": each.to_c()} for each in types]), []
        for tensor, name, declared in zip(tensors, self.inputs, types, strict=True):
            if name in values:
                memory.append(replace(declared, strides=None).to_memory(values[name]))
                tensor.data = address_of(memory[-1])
        return ffi.gc(tensors, lambda _: memory.clear())  # which keeps the memory as long as the tensors

    def _build(self, types: Types, values: Values, bounds: Bounds | None) -> Handle:
        arguments = self.handle, self._tensors(types, values), ffi.NULL if bounds is None else c_bounds(bounds)
        return create("rvg_graph", lib.rvg_graph_destroy, lib.rvg_model_graph_for_bounds, *arguments)

    def _widened(self, types: Types, values: Values, bounds: Bounds) -> Bounds:
        check(lib.rvg_model_widen_bounds(self.handle, self._tensors(types, values), changed := c_bounds(bounds)))
        return from_c_bounds(changed)

    def _with_defaults(self, types: Types, bounds: Bounds) -> Bounds:
        check(lib.rvg_model_default_bounds(self.handle, self._tensors(types, {}), changed := c_bounds(bounds)))
        return from_c_bounds(changed)

    def _attempts(self, types: Types, values: Values, bounds: Bounds) -> list[Bounds]:
        attempts, tensors, narrowed = [bounds], self._tensors(types, values), c_bounds(bounds)
        while lib.rvg_model_narrow_bounds(self.handle, tensors, narrowed):
            attempts.append(from_c_bounds(narrowed))
        return attempts


def axis_name(dims: Handle, dim: int) -> str | None:
    formatted = lib.rvg_dims_format(dims, dim)
    return text(formatted.text) if lib.rvg_dim_is_open(dim) else None


class Archive(Network):
    def __init__(self, path: FilePath, context: Context | None, *, mmap: bool = False) -> None:
        arguments = ffi.NULL, os.fsencode(path), lib.RVG_OPEN_MAP if mmap else 0
        self.handle = create("rvg_archive", lib.rvg_archive_close, lib.rvg_archive_open, *arguments)
        self._file = real_path(path)
        info = lib.rvg_archive_query(self.handle)
        entries = [port_types(entry.inputs, entry.input_count) for entry in info.entries[0 : info.entry_count]]
        inputs = {
            name: first if all(entry.get(name) == first for entry in entries) else TensorType(first.dtype, None)
            for name, first in entries[0].items()
        }
        super().__init__(context, inputs)
        first = info.entries[0]
        self.states = state_names(first)
        for index, name in enumerate(inputs):
            self.axis_names[name] = tuple(axis_name(first.dims, dim) for dim in shape_of(first.inputs[index].desc))

    def _files_needed_beside(self, entries: Sequence[Types]) -> Sequence[bytes]:
        keeps_all = len(set(map(self._entry, entries))) == lib.rvg_archive_query(self.handle).entry_count
        return [] if keeps_all else [self._file]

    def _entry(self, types: Types) -> int:
        entry = ffi.new("size_t *")
        check(lib.rvg_archive_find(self.handle, c_descs(types), len(types), entry))
        return int(entry[0])

    def _compile(self, types: Types, values: Values) -> Program:
        return self._compile_planned(types)

    def _compile_planned(self, types: Types) -> Program:
        arguments = self.handle, self.context.handle, self._entry(types)
        return Program(create("rvg_program", lib.rvg_program_destroy, lib.rvg_archive_load, *arguments))

    def _explain(self, types: Types) -> Report:
        return Report(partial(lib.rvg_explain_archive, self.handle, self.context.handle, self._entry(types)))

    def _add_entry(self, builder: Handle, types: Types) -> None:
        check(lib.rvg_archive_add_entry(builder, self.handle, self._entry(types)))
