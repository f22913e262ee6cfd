"""Networks read from files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from ._library import Handle, check, create, ffi, lib, text
from .context import Context, FilePath, real_path
from .network import Network, SourceNetwork
from .program import Program, port_types
from .report import Report
from .tensor_type import Array, TensorType, c_descs


def load(path: FilePath, context: Context | None = None, *, mmap: bool = False) -> Network:
    """Opens an ONNX file, a oneDNN Graph JSON dump, or a compiled file whose name ends in .rvg.

    `mmap` maps a compiled file, so that processes share its pages. Nothing may then write over it in place.
    """
    return Archive(path, context, mmap=mmap) if Path(path).suffix.lower() == ".rvg" else Model(path, context)


class Model(SourceNetwork):
    def __init__(self, path: FilePath, context: Context | None) -> None:
        self.handle = model = create("rvg_model", lib.rvg_model_close, lib.rvg_model_open, ffi.NULL, os.fsencode(path))
        names = dict(
            enumerate(text(lib.rvg_model_input_name(model, i)) for i in range(lib.rvg_model_input_count(model)))
        )
        super().__init__(context, {names[i]: TensorType.from_c(lib.rvg_model_input_desc(model, i)) for i in names})
        self._shape_inputs = [names[i] for i in names if lib.rvg_model_input_decides_shapes(model, i)]
        data_files = takewhile(bool, (lib.rvg_model_data_file(model, i) for i in count()))
        self._files = [real_path(path), *map(ffi.string, data_files)]

    def _files_needed_beside(self, entries: Sequence[Sequence[TensorType]]) -> Sequence[bytes]:
        return self._files

    def _graph(self, types: Sequence[TensorType], values: Mapping[str, Array]) -> Handle:
        named = dict(zip(self.inputs, types, strict=True))
        memory = {name: replace(named[name], strides=None).to_memory(array) for name, array in values.items()}
        tensors = [
            {"desc": each.to_c(), "data": ffi.cast("void *", memory[name].ctypes.data if name in memory else 0)}
            for name, each in named.items()
        ]
        return create("rvg_graph", lib.rvg_graph_destroy, lib.rvg_model_graph_for_values, self.handle, tensors)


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

    def _files_needed_beside(self, entries: Sequence[Sequence[TensorType]]) -> Sequence[bytes]:
        keeps_all = len(set(map(self._entry, entries))) == lib.rvg_archive_query(self.handle).entry_count
        return [] if keeps_all else [self._file]

    def _entry(self, types: Sequence[TensorType]) -> int:
        entry = ffi.new("size_t *")
        check(lib.rvg_archive_find(self.handle, c_descs(types), len(types), entry))
        return int(entry[0])

    def _compile(self, types: Sequence[TensorType], values: Mapping[str, Array]) -> Program:
        arguments = self.handle, self.context.handle, self._entry(types)
        return Program(create("rvg_program", lib.rvg_program_destroy, lib.rvg_archive_load, *arguments))

    def _explain(self, types: Sequence[TensorType]) -> Report:
        return Report(partial(lib.rvg_explain_archive, self.handle, self.context.handle, self._entry(types)))

    def _add_entry(self, builder: Handle, types: Sequence[TensorType]) -> None:
        check(lib.rvg_archive_add_entry(builder, self.handle, self._entry(types)))
