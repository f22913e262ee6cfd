"""Cutting an ATen graph into stages that rvgraph and PyTorch run in turn."""

import copy
import inspect
import logging
import operator
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.fx import Graph as FxGraph
from torch.fx import GraphModule, Node

from .._library import InvalidError, UnsupportedError
from ..graph import Graph
from .convert import Converter, Setting, is_free, is_view, items_of, reach, readers_of
from .frozen import constant_of
from .ops import UPDATES
from .rewrites import offer_better_operands
from .stage import Stage
from .symbols import is_size, sizes_argument, value_of

log = logging.getLogger("rvgraph.torch")


@dataclass
class Coverage:
    """What became of one graph's ops, by name."""

    taken: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)
    graphs: list[Graph] = field(default_factory=list)  # one for each of rvgraph's stages


def is_op(node: Node) -> bool:
    return node.op == "call_function" and node.target is not operator.getitem and not is_size(node)


def name_of(node: Node) -> str:
    return node.target.__name__ if inspect.isfunction(node.target) else str(node.target)


def why_unsupported(node: Node, setting: Setting) -> str | None:
    """Asks the library about a graph of this node alone."""
    convert = Converter(setting, {node, *items_of(node)}, {})
    try:
        for output in items_of(node) or [node]:
            convert.graph.output(output.name, convert(output))
        return convert.graph.why_unsupported()
    except (InvalidError, UnsupportedError) as error:
        return str(error)


def is_supported(node: Node, setting: Setting) -> bool:
    """Raises UnsupportedError for an op that rvgraph takes at fixed sizes only. A view is cheap to leave instead."""
    if not (reason := why_unsupported(node, setting)):
        return True
    if setting != setting.fixed() and not is_view(node) and not why_unsupported(node, setting.fixed()):
        raise UnsupportedError(f"{node.target}: {reason}")
    log.info("%s stays with PyTorch: %s", name_of(node), reason)
    return False


def claim(graph: FxGraph, setting: Setting) -> set[Node]:
    taken = (node for node in graph.nodes if is_size(node) or (is_op(node) and is_supported(node, setting)))
    return {each for node in taken for each in (node, *items_of(node))}


def number_stages(graph: FxGraph, claimed: set[Node]) -> dict[Node, int]:
    """Each node's earliest stage: odd ones are rvgraph's. PyTorch's ops keep their order, for their random numbers."""
    stages: dict[Node, int] = {}
    latest_of_pytorch = 0
    for node in graph.nodes:
        stage = max((stages[source] for source in node.all_input_nodes), default=0)
        if node in claimed:
            stages[node] = stage if is_free(node) else stage | 1
        else:
            stages[node] = latest_of_pytorch = max(stage + stage % 2, latest_of_pytorch)
    return stages


def cache_updates(graph: FxGraph, mutated: Sequence[int]) -> dict[Node, Node]:
    """The arguments that the graph overwrites in part, by their new values. Those are its first results."""
    arguments, output = graph.find_nodes(op="placeholder"), graph.find_nodes(op="output")[0]
    results = list(output.args[0])
    return {
        new: arguments[position]
        for position, new in zip(mutated, results, strict=False)
        if getattr(new, "target", None) in UPDATES
        and new.args[0] is arguments[position]
        and value_of(new) == value_of(arguments[position])
        and results.count(new) == readers_of(new).count(output) == 1  # any other result must be a new tensor
    }


class Planner:
    """Writes the graph again, with one call for each of rvgraph's stages.

    A view is made on whichever side reads it. So only fresh tensors pass between the sides, and PyTorch's aliasing
    and strides stay as they were.
    """

    def __init__(
        self, source: FxGraph, setting: Setting, frozen: Mapping[int, torch.Tensor], mutated: Sequence[int]
    ) -> None:
        self.source, self.setting = source, setting
        self.claimed = claim(source, setting)
        self.free = {node for node in self.claimed if is_free(node)}
        placeholders = source.find_nodes(op="placeholder")
        self.constants = {placeholders[index]: partial(constant_of, weight) for index, weight in frozen.items()}
        self.updates = cache_updates(source, mutated)
        self.graph = FxGraph()
        self.copies: dict[Node, Node] = {}
        self.left: set[Node] = set()
        self.coverage = Coverage()

    def copy(self, node: Node) -> Node:
        if node not in self.copies:
            for each in reach([node], lambda user: (n for n in user.all_input_nodes if n not in self.copies)):
                self.copies[each] = self.graph.node_copy(each, self.copies.__getitem__)
                self.left.add(each)
        return self.copies[node]

    def is_read_outside(self, node: Node, stage: set[Node]) -> bool:
        views = reach([node], lambda source: self.free.intersection(source.users))
        return any(user not in stage and user not in self.free for view in views for user in view.users)

    def add_states(self, convert: Converter, members: set[Node]) -> dict[int, int]:
        """AOT Autograd copies each new value over its argument, which costs nothing if they are the same tensor."""
        states = {}
        for index, new in enumerate(convert.outputs):
            old = self.updates.get(new)
            if old and convert.inputs[old].order is None and not self.is_read_outside(old, members):
                convert.graph.pair_as_state(index, convert(old))
                states[index] = list(convert.inputs).index(old)
        return states

    def call_stage(self, nodes: list[Node]) -> None:
        members = set(nodes)
        needed = reach(nodes, lambda user: self.free.intersection(user.all_input_nodes))
        convert = Converter(self.setting, set(needed), self.constants)
        for node in needed:
            convert(node)
        for node in nodes:
            if self.is_read_outside(node, members):
                convert.export(node)
        states = self.add_states(convert, members)
        stage = Stage(convert.graph, [*convert.inputs.values()], [*convert.outputs.values()], states)
        self.coverage.graphs.append(convert.graph)
        arguments = sizes_argument(self.source), *convert.inputs
        call = self.graph.call_function(stage.run, tuple(map(self.copy, arguments)))
        for index, node in enumerate(convert.outputs):
            self.copies[node] = self.graph.call_function(operator.getitem, (call, index))

    def write(self) -> FxGraph:
        stages: dict[int, list[Node]] = defaultdict(list)
        for node, stage in number_stages(self.source, self.claimed).items():
            if node not in self.free:
                stages[stage].append(node)
        for stage, nodes in sorted(stages.items()):
            if stage % 2:
                self.call_stage(nodes)
            else:
                for node in nodes:
                    self.copy(node)
        return self.graph


def offload(
    module: GraphModule, setting: Setting, frozen: Mapping[int, torch.Tensor], mutated: Sequence[int]
) -> tuple[GraphModule, Coverage]:
    """`frozen` has the values of the arguments that become constants, by position."""
    source = copy.deepcopy(module.graph)
    offer_better_operands(source, setting, partial(is_supported, setting=setting))
    planner = Planner(source, setting, frozen, mutated)
    planned, coverage = GraphModule(module, planner.write()), planner.coverage
    for node in filter(is_op, source.nodes):
        (coverage.left if node in planner.left else coverage.taken)[name_of(node)] += 1
    log.info("took %d ops in %d stages, and left %s", coverage.taken.total(), len(coverage.graphs), dict(coverage.left))
    return planned, coverage
