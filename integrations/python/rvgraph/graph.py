"""Networks built op by op."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._library import Handle, InvalidError, c_string, check, create, ffi, lib, text
from .bounds import Bound, Bounds, c_bounds, from_c_bounds
from .context import Context
from .network import SourceNetwork, Types, Values
from .program import Program
from .tensor_type import TensorType, address_of, c_descs

Attribute: TypeAlias = int | float | str | Sequence[int] | Sequence[float]
FLOAT_LISTS = {"scales"}  # which may be written with integers


@dataclass(frozen=True)
class Tensor:
    graph: "Graph" = field(repr=False)
    id: int
    type: TensorType


class Constant:
    """A copy of some values, which many graphs may share. float64 becomes float32."""

    def __init__(self, values: ArrayLike, dtype: DTypeLike | None = None) -> None:
        array = np.asarray(values)
        if dtype is None:
            dtype = np.float32 if array.dtype == np.float64 else array.dtype.newbyteorder("=")
        declared = TensorType(np.dtype(dtype), array.shape)
        self.desc, memory = c_descs([declared]), declared.to_memory(array)
        source = address_of(memory)
        self.data = create("rvg_data", lib.rvg_data_release, lib.rvg_data_create, ffi.NULL, source, memory.nbytes)


def c_attribute(name: str, value: Any, keep: list[Handle]) -> dict[str, Any]:
    """`keep` gets the memory that the result points to."""

    def kept(memory: Handle) -> Handle:
        keep.append(memory)
        return memory

    count = 1
    if isinstance(value, str):
        kind, member = lib.RVG_ATTR_STRING, {"string": kept(c_string(value))}
    elif isinstance(value, Integral | np.bool_):
        kind, member = lib.RVG_ATTR_INT, {"integer": int(value)}
    elif isinstance(value, Real):
        kind, member = lib.RVG_ATTR_FLOAT, {"real": float(value)}
    elif name not in FLOAT_LISTS and all(isinstance(item, Integral) for item in value):
        kind, member, count = lib.RVG_ATTR_INTS, {"integers": kept(ffi.new("int64_t[]", list(value)))}, len(value)
    else:
        kind, member, count = lib.RVG_ATTR_FLOATS, {"reals": kept(ffi.new("float[]", list(value)))}, len(value)
    return {"name": kept(c_string(name)), "type": kind, "count": count, "value": member}


def axis_name(input_name: str, axis: int, dim: int | str) -> str | None:
    return dim if isinstance(dim, str) else f"{input_name}_axis{axis}" if dim == -1 else None


def add_dim(graph: Handle, name: str, bound: Bound, size: int) -> int:
    if size >= 0 and not bound.low <= size <= bound.high:
        raise InvalidError(f"dimension '{name}' is {size}, outside its bounds of {bound.low} to {bound.high}")
    dim = ffi.new("int64_t *")
    check(lib.rvg_dims_add(lib.rvg_graph_dims(graph), name.encode(), bound.low, bound.high, dim))
    return int(dim[0])


class Graph(SourceNetwork):
    """Kinds of ops and their attributes are oneDNN Graph's; docs/ops.md lists them."""

    def __init__(self, context: Context | None = None) -> None:
        super().__init__(context, {})
        self.handle = create("rvg_graph", lib.rvg_graph_destroy, lib.rvg_graph_create, ffi.NULL)
        self._output_count = 0
        self._shared: list[Constant] = []  # kept, so that later graphs can find them

    def input(self, name: str, shape: Sequence[int | str] | None, dtype: DTypeLike = np.float32) -> Tensor:
        """A string is an open dimension, which inputs may share. -1 is one of its own, named as in "x_axis0"."""
        if name in self.inputs:
            raise InvalidError(f"there is already an input '{name}'")
        axes = () if shape is None else tuple(shape)
        if not all(isinstance(dim, Integral) or (isinstance(dim, str) and dim) for dim in axes):
            raise InvalidError(f"input '{name}': {shape} is not a shape; write -1 or a name for an open dimension")
        sizes = None if shape is None else tuple(-1 if isinstance(dim, str) else dim for dim in shape)
        declared, ids = TensorType(np.dtype(dtype), sizes), ffi.new("rvg_id[1]")
        check(lib.rvg_graph_add_input(self.handle, name.encode(), c_descs([declared]), ids))
        self.inputs[name] = declared
        self.axis_names[name] = tuple(axis_name(name, axis, dim) for axis, dim in enumerate(axes))
        self._bounds |= {dim: Bound() for dim in self.axis_names[name] if dim and dim not in self._bounds}
        return self._tensor(ids[0])

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """Copies the values. float64 becomes float32."""
        return self.share(Constant(values, dtype))

    def share(self, constant: Constant) -> Tensor:
        ids = ffi.new("rvg_id[1]")
        check(lib.rvg_graph_add_constant(self.handle, ffi.NULL, constant.desc, constant.data, ids))
        self._shared.append(constant)
        return self._tensor(ids[0])

    def op(self, kind: str, *inputs: Tensor | ArrayLike, dtype: DTypeLike | None = None, **attrs: Attribute) -> Tensor:
        """Adds an op with one output. Inputs that are not tensors become constants; `dtype` is a cast's."""
        return self.op_with_outputs(kind, inputs, [dtype], attrs)[0]

    def op_with_outputs(
        self,
        kind: str,
        inputs: Sequence[Tensor | ArrayLike],
        dtypes: Sequence[DTypeLike | None],
        attrs: Mapping[str, Attribute],
    ) -> list[Tensor]:
        """Adds an op with an output for each of `dtypes`, in which None leaves the type to inference."""
        keep: list[Handle] = []
        descs = [{"rank": -1} if dtype is None else TensorType(np.dtype(dtype), None).to_c() for dtype in dtypes]
        fields = {
            "kind": c_string(kind),
            "inputs": ffi.new("rvg_id[]", [self._id(each) for each in inputs]),
            "input_count": len(inputs),
            "attrs": ffi.new("rvg_attr[]", [c_attribute(name, value, keep) for name, value in attrs.items()]),
            "attr_count": len(attrs),
            "output_descs": ffi.new("rvg_tensor_desc[]", descs),
            "output_count": len(dtypes),
        }
        ids = ffi.new("rvg_id[]", len(dtypes) or 1)
        check(lib.rvg_graph_add_op(self.handle, ffi.new("rvg_op_desc *", fields), ids))
        return [self._tensor(each) for each in ids]

    def output(self, name: str, tensor: Tensor) -> None:
        check(lib.rvg_graph_add_output(self.handle, name.encode(), self._id(tensor)))
        self._output_count += 1
        self._forget_programs()

    def why_unsupported(self) -> str | None:
        """The reason of the first partition that the context's target cannot run."""
        partitions = self._partition(self.handle)
        infos = (lib.rvg_partitions_get(partitions, i) for i in range(lib.rvg_partitions_count(partitions)))
        return next((text(info.reason) for info in infos if not info.supported), None)

    def compile_for(self, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> Program:
        """Compiles for the caller's own strides, given for each port in order."""
        if (len(inputs), len(outputs)) != (len(self.inputs), self._output_count):
            raise InvalidError(f"the graph has {len(self.inputs)} inputs and {self._output_count} outputs")
        return self._compile_graph(self.handle, inputs, outputs)

    def _tensor(self, tensor_id: int) -> Tensor:
        self._forget_programs()
        return Tensor(self, tensor_id, TensorType.from_c(lib.rvg_graph_tensor_desc(self.handle, tensor_id)))

    def _id(self, value: Tensor | ArrayLike) -> int:
        tensor = value if isinstance(value, Tensor) else self.constant(value)
        if tensor.graph is not self:
            raise InvalidError("the tensor belongs to another graph")
        return tensor.id

    def _copy(self, graph: Handle, inputs: Handle) -> Handle:
        return create("rvg_graph", lib.rvg_graph_destroy, lib.rvg_graph_copy, graph, inputs)

    def _sizes(self, types: Types) -> list[int]:
        """Of each named dimension; -1 where no input tells."""
        sizes = dict.fromkeys(self._bounds, -1)
        for (name, axes), given in zip(self.axis_names.items(), types, strict=True):
            for dim, size in zip(axes, given.shape or (), strict=False):
                if dim and size >= 0:
                    if sizes[dim] not in (-1, size):
                        raise InvalidError(f"input '{name}': dimension '{dim}' is {size}, but elsewhere {sizes[dim]}")
                    sizes[dim] = size
        return list(sizes.values())

    def _build(self, types: Types, values: Values, bounds: Bounds | None) -> Handle:
        graph, dims = self._copy(self.handle, ffi.NULL), dict(zip(self._bounds, self._sizes(types), strict=True))
        for (name, size), bound in zip(dims.items(), bounds or (), strict=False):
            if bound.origin:
                dims[name] = add_dim(graph, name, bound, size)
        descs = c_descs(types)
        for desc, axes in zip(descs, self.axis_names.values(), strict=True):
            for axis, dim in enumerate(axes):
                if dim:
                    desc.dims[axis] = dims[dim]
        return self._copy(graph, descs)

    def _widened(self, types: Types, values: Values, bounds: Bounds) -> Bounds:
        lib.rvg_widen_bounds(changed := c_bounds(bounds), self._sizes(types), len(bounds))
        return from_c_bounds(changed)

    def _with_defaults(self, types: Types, bounds: Bounds) -> Bounds:
        return bounds

    def _attempts(self, types: Types, values: Values, bounds: Bounds) -> list[Bounds]:
        fixed = tuple(
            bound._replace(low=size, high=size) if bound.low <= size <= bound.high else bound
            for bound, size in zip(bounds, self._sizes(types), strict=True)
        )
        return list(dict.fromkeys([bounds, fixed]))
