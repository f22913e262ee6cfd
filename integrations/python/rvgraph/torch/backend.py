"""From Dynamo's graph to ATen graphs: one for inference, or a forward and a backward one."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule

from .ops import CONVERTERS, DECOMPOSITIONS
from .ops.table import overloads
from .options import Options
from .plan import log
from .runner import Runner

BEYOND_CORE = overloads(
    "_native_batch_norm_legit_functional native_batch_norm_backward native_dropout_backward native_group_norm_backward"
)


@cache
def decompositions() -> dict[Any, Any]:
    """All else is broken into the core ATen ops, and the pieces fuse again."""
    table = {**core_aten_decompositions(), **get_decompositions(BEYOND_CORE)}
    return {op: function for op, function in table.items() if op not in CONVERTERS} | DECOMPOSITIONS


def backend(
    module: GraphModule, inputs: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Any:
    if mode:
        log.warning("mode=%r tunes Inductor, and means nothing to rvgraph", mode)
    chosen = Options(**options or {})

    def for_training(aten_module: GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(Runner(aten_module, chosen).run)

    def for_inference(aten_module: GraphModule, _: Sequence[Any]) -> Any:
        facts = torch._guards.TracingContext.get().fw_metadata
        steady = [i for i in facts.static_input_indices if not facts.input_info[i].mutates_data]
        weights = steady if chosen.freeze else []
        return make_boxed_func(Runner(aten_module, chosen, weights, facts.mutated_inp_runtime_indices).run)

    compile_all = aot_autograd(
        fw_compiler=for_training,
        bw_compiler=for_training,
        inference_compiler=for_inference,
        decompositions=decompositions(),
        keep_inference_input_mutations=False,
    )
    return compile_all(module, inputs)
