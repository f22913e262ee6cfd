"""From Dynamo's graph to static ATen graphs, one for each set of input shapes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from .._library import lib
from ..context import Context
from ..recent import Recent, lock_that_fork_awaits
from .frozen import can_freeze, content_of, version_of
from .ops import CONVERTERS
from .plan import Coverage, log, offload

aten = torch.ops.aten
BEYOND_CORE = [aten._native_batch_norm_legit_functional, aten.native_batch_norm_backward, aten.native_dropout_backward]
tracing = lock_that_fork_awaits()  # make_fx patches torch.nn.Module for the whole process while it runs


@cache
def shared_context(threads: int) -> Context:
    """PyTorch's count of threads takes no notice of a cgroup's CPU quota."""
    return Context(threads=min(threads, lib.rvg_default_threads()))


@dataclass
class Options:
    """The `options` of torch.compile."""

    context: Context = field(default_factory=lambda: shared_context(torch.get_num_threads()))
    freeze: bool = False
    check_frozen: bool = True
    on_compile: Callable[[Coverage], object] | None = None


@cache
def decompositions() -> dict[Any, Any]:
    """All else is broken into the core ATen ops, and the pieces fuse again."""
    table = {**core_aten_decompositions(), **get_decompositions(BEYOND_CORE)}
    return {op: function for op, function in table.items() if op not in CONVERTERS}


def signature(argument: Any) -> Hashable:
    return (argument.shape, argument.stride()) if isinstance(argument, torch.Tensor) else argument


class Specialiser:
    """Runs an ATen graph, whose shapes may be symbolic, through a plan made for the arguments' own shapes."""

    def __init__(self, module: GraphModule, options: Options, weights: Sequence[int]) -> None:
        self.module, self.options, self.weights = module, options, weights
        self.plans: Recent[Recent[GraphModule]] = Recent(1)  # for the weights' latest values, and each set of shapes

    def run(self, *arguments: Any) -> Any:
        frozen = {i: arguments[i] for i in self.weights if can_freeze(arguments[i])}
        state_of = content_of if self.options.check_frozen else version_of
        plans = self.plans.get(tuple(map(state_of, frozen.values())), Recent)
        key = self.options.context.revision, *map(signature, arguments)
        return plans.get(key, lambda: self.plan(arguments, frozen))(*arguments)

    def plan(self, arguments: Sequence[Any], frozen: Mapping[int, torch.Tensor]) -> GraphModule:
        detached = [each.detach() if isinstance(each, torch.Tensor) else each for each in arguments]
        with tracing, torch.no_grad(), torch.autocast("cpu", enabled=False):
            static = make_fx(self.module, tracing_mode="fake", _allow_non_fake_inputs=True)(*detached)
        planned, coverage = offload(static, self.options.context, frozen)
        if self.options.on_compile:
            self.options.on_compile(coverage)
        return planned


def backend(
    module: GraphModule, inputs: Sequence[Any], options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Any:
    if mode:
        log.warning("mode=%r tunes Inductor, and means nothing to rvgraph", mode)
    chosen = Options(**options or {})

    def for_training(aten_module: GraphModule, _: Sequence[Any]) -> Any:
        return make_boxed_func(Specialiser(aten_module, chosen, []).run)

    def for_inference(aten_module: GraphModule, _: Sequence[Any]) -> Any:
        facts = torch._guards.TracingContext.get().fw_metadata
        steady = [i for i in facts.static_input_indices if not facts.input_info[i].mutates_data]
        weights = steady if chosen.freeze else []
        return make_boxed_func(Specialiser(aten_module, chosen, weights).run)

    compile_all = aot_autograd(
        fw_compiler=for_training,
        bw_compiler=for_training,
        inference_compiler=for_inference,
        decompositions=decompositions(),
        keep_inference_input_mutations=False,
    )
    return compile_all(module, inputs)
