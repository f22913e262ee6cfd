"""Running one of rvgraph's graphs on PyTorch's tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import torch

from ..graph import Graph
from ..program import Program
from ..recent import Recent
from .convert import Port
from .symbols import Sizes, evaluate_all

Strides: TypeAlias = tuple[tuple[int, ...] | None, ...]  # of each input; None where its port is dense


def readable(tensor: torch.Tensor, order: Sequence[int] | None) -> torch.Tensor:
    """The tensor itself, unless the library cannot read it where it lies.

    z.conj().imag keeps its sign in a flag, and a tensor from a buffer or a mapped file may begin at any byte.
    """
    if order is not None:
        tensor = tensor.permute(order).contiguous()
    return tensor.clone() if tensor.is_neg() or tensor.data_ptr() % tensor.element_size() else tensor


class Stage:
    """Gives new tensors, with the strides that PyTorch's own would have, or an input that it has updated in place.

    `states` has the position of each such input by that of its output.
    """

    def __init__(self, graph: Graph, inputs: list[Port], outputs: list[Port], states: Mapping[int, int]) -> None:
        self.graph, self.inputs, self.outputs, self.states = graph, inputs, outputs, states
        self.programs: Recent[Program] = Recent()
        self.layouts = list(dict.fromkeys(port.layout for port in outputs))  # a decoder's many caches share one
        self.layout_of_output = [self.layouts.index(port.layout) for port in outputs]
        self.program(tuple(port.type.strides for port in inputs))  # so that a refusal comes while planning

    def program(self, strides: Strides) -> Program:
        def compile_for_strides() -> Program:
            inputs = [replace(port.type, strides=given) for port, given in zip(self.inputs, strides, strict=True)]
            outputs = [inputs[self.states[i]] if i in self.states else port.type for i, port in enumerate(self.outputs)]
            return self.graph.compile_for(inputs, outputs)

        return self.programs.get(strides, compile_for_strides)

    def run(self, sizes: Sizes, *tensors: torch.Tensor) -> list[torch.Tensor]:
        inputs = [readable(tensor, port.order) for tensor, port in zip(tensors, self.inputs, strict=True)]
        strides = [
            tensor.stride() if port.order is None else None for tensor, port in zip(inputs, self.inputs, strict=True)
        ]
        program = self.program(tuple(strides))
        geometries = [(evaluate_all(each.shape, sizes), evaluate_all(each.strides, sizes)) for each in self.layouts]
        outputs = [
            inputs[self.states[index]]
            if index in self.states
            else torch.empty_strided(*geometries[place], dtype=self.layouts[place].dtype, device="cpu")
            for index, place in enumerate(self.layout_of_output)
        ]
        extents = {name: sizes[name] for name in program.dims}
        program.execute([tensor.data_ptr() for tensor in inputs], [tensor.data_ptr() for tensor in outputs], extents)
        return outputs
