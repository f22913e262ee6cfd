"""Running an ATen graph at any sizes, through as few plans as can serve them."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from ..bounds import Bounds, first_that_works
from ..recent import Recent
from .bounds import generous_bounds
from .convert import Setting
from .frozen import content_of, should_freeze, version_of
from .options import Options
from .overlap import with_caches_apart
from .plan import Coverage, cache_updates, offload
from .rewrites import unflatten_products
from .symbols import Sizes, symbols_in, take_symbols, value_of


class Plan(NamedTuple):
    bounds: Bounds
    module: GraphModule
    coverage: Coverage

    def serves(self, sizes: Collection[int]) -> bool:
        return all(bound.low <= size <= bound.high for bound, size in zip(self.bounds, sizes, strict=True))


class Runner:
    """`weights` and `mutated` are positions of arguments: those to freeze, and those that the graph overwrites."""

    def __init__(
        self, module: GraphModule, options: Options, weights: Sequence[int] = (), mutated: Sequence[int] = ()
    ) -> None:
        self.module, self.options, self.mutated = GraphModule(module, copy.deepcopy(module.graph)), options, mutated
        graph = self.module.graph
        self.symbols = take_symbols(graph)
        unflatten_products(graph)
        arguments = graph.find_nodes(op="placeholder")
        self.weights = [i for i in weights if should_freeze(arguments[i], is_hashed=options.check_frozen)]
        self.tensors = [i for i, argument in enumerate(arguments) if value_of(argument)]
        self.caches = [arguments.index(cache) for cache in cache_updates(graph, mutated).values()]
        # A state's strides must be constants.
        caches = [value_of(arguments[i]) for i in self.caches]
        self.openable = self.symbols.keys() - symbols_in(*(n for each in caches for n in each.shape + each.strides))
        self.first_sizes: Sizes | None = None
        self.refusals: Counter[int] = Counter()
        self.plans: Recent[Recent[Plan]] = Recent(1)  # for the latest rules and weights, by the sizes that they met

    def run(self, *arguments: Any) -> Any:
        sizes = {name: symbol.read(arguments) for name, symbol in self.symbols.items()}
        apart = with_caches_apart(arguments, self.tensors, self.caches) if self.caches else arguments
        return self.plan_for(sizes, arguments).module.forward(*apart, sizes)

    def plan_for(self, sizes: Sizes, arguments: Sequence[Any]) -> Plan:
        state_of = content_of if self.options.check_frozen else version_of
        plans = self.plans.get((self.options.context.revision, *(state_of(arguments[i]) for i in self.weights)), Recent)
        for key, plan in plans.items:
            if plan.serves(sizes.values()):
                plans.find(key)  # it becomes the latest
                return plan
        return plans.get(tuple(sizes.values()), lambda: self.replace_plans(plans, sizes, arguments))

    def replace_plans(self, plans: Recent[Plan], sizes: Sizes, arguments: Sequence[Any]) -> Plan:
        """Makes a plan, and drops those for which it can stand in."""
        new = self.make_plan(sizes, {i: arguments[i] for i in self.weights})
        for key, old in plans.items:
            if new.serves([bound.low for bound in old.bounds]) and new.serves([bound.high for bound in old.bounds]):
                plans.discard(key)
        return new

    def make_plan(self, sizes: Sizes, frozen: dict[int, torch.Tensor]) -> Plan:
        """Opens all symbols, or else those that have changed so far, or else none."""
        options = self.options

        def plan_within(bounds: Bounds) -> Plan:
            setting = Setting(options.context, dict(zip(sizes, bounds, strict=True)), sizes, options.fast_dropout)
            return Plan(bounds, *offload(self.module, setting, frozen, self.mutated))

        first = self.first_sizes = self.first_sizes or sizes
        changed = {name for name in self.openable if sizes[name] != first[name]}
        attempts = dict.fromkeys(
            generous_bounds(self.module.graph, self.symbols, sizes, names) for names in (self.openable, changed, set())
        )
        plan = first_that_works(list(attempts), plan_within, self.refusals)
        if options.on_compile:
            options.on_compile(plan.coverage)
        return plan
