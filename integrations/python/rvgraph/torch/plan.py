"""Cutting a static ATen graph into stages that rvgraph and PyTorch run in turn."""

import logging
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.fx import Graph as FxGraph
from torch.fx import GraphModule, Node

from .._library import InvalidError, UnsupportedError
from ..context import Context
from ..graph import Graph
from ..program import Program
from ..recent import Recent
from .convert import Converter, is_free, type_of
from .frozen import constant_of
from .resize import resize_indices

log = logging.getLogger("rvgraph.torch")


@dataclass
class Coverage:
    """What became of one graph's ops, by name."""

    taken: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)
    graphs: list[Graph] = field(default_factory=list)  # one for each of rvgraph's stages


class Stage(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Reads tensors where they lie, and gives new ones with the strides that PyTorch's own would have."""

    def __init__(self, graph: Graph, outputs: Sequence[Node]) -> None:
        super().__init__()
        self.network = graph
        self.dtypes = [node.meta["val"].dtype for node in outputs]
        self.outputs = [type_of(node.meta["val"]) for node in outputs]
        self.programs: Recent[Program] = Recent()

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        inputs = tuple(tensor.resolve_neg() for tensor in inputs)  # z.conj().imag keeps its sign in a flag
        key = tuple(tensor.stride() for tensor in inputs)
        program = self.programs.get(key, lambda: self.network.compile_for([*map(type_of, inputs)], self.outputs))
        outputs = [
            torch.empty_strided(port.shape, port.strides, dtype=dtype, device="cpu")
            for port, dtype in zip(self.outputs, self.dtypes, strict=True)
        ]
        program.execute([tensor.data_ptr() for tensor in inputs], [tensor.data_ptr() for tensor in outputs])
        return outputs


def items_of(node: Node) -> list[Node]:
    return [user for user in node.users if user.target is operator.getitem]


def reach(nodes: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The nodes and all that steps lead to, in the graph's order. Chains of views are too long for recursion."""
    found = set(nodes)
    waiting = list(found)
    while waiting:
        new = set(step(waiting.pop())) - found
        found |= new
        waiting += new
    return sorted(found)


def is_supported(node: Node, context: Context) -> bool:
    """Asks the library about a graph of this node alone."""
    convert = Converter(context, {node, *items_of(node)}, {})
    try:
        for output in items_of(node) or [node]:
            convert.graph.output(output.name, convert(output))
        reason = convert.graph.why_unsupported()
    except (InvalidError, UnsupportedError) as error:
        reason = str(error)
    if reason:
        log.info("%s stays with PyTorch: %s", node.target, reason)
    return not reason


def restore_resizes(graph: FxGraph, context: Context) -> None:
    """PyTorch cannot run a node in its new form, so one that rvgraph declines gets its old one back."""
    for node in graph.nodes:
        if picks := resize_indices(node):
            arguments, node.args = node.args, (node.args[0], None, picks)
            if not is_supported(node, context):
                node.args = arguments


def claim(graph: FxGraph, context: Context) -> set[Node]:
    calls = [node for node in graph.nodes if node.op == "call_function" and node.target is not operator.getitem]
    return {each for node in calls if is_supported(node, context) for each in (node, *items_of(node))}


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


class Planner:
    """Writes the graph again, with one call for each of rvgraph's stages.

    A view is made on whichever side reads it. So only fresh tensors pass between the sides, and PyTorch's aliasing
    and strides stay as they were.
    """

    def __init__(self, module: GraphModule, context: Context, frozen: Mapping[int, torch.Tensor]) -> None:
        self.module, self.context = module, context
        self.claimed = claim(module.graph, context)
        self.free = {node for node in self.claimed if is_free(node)}
        placeholders = module.graph.find_nodes(op="placeholder")
        self.constants = {placeholders[index]: partial(constant_of, weight) for index, weight in frozen.items()}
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

    def call_stage(self, nodes: list[Node]) -> None:
        members = set(nodes)
        needed = reach(nodes, lambda user: self.free.intersection(user.all_input_nodes))
        convert = Converter(self.context, set(needed), self.constants)
        for node in needed:
            convert(node)
        outputs = [node for node in nodes if self.is_read_outside(node, members)]
        for node in outputs:
            convert.graph.output(node.name, convert(node))
        name = f"rvgraph_stage_{len(self.coverage.graphs)}"
        self.module.add_module(name, Stage(convert.graph, outputs))
        self.coverage.graphs.append(convert.graph)
        call = self.graph.call_module(name, tuple(map(self.copy, convert.inputs)))
        for index, node in enumerate(outputs):
            self.copies[node] = self.graph.call_function(operator.getitem, (call, index))

    def write(self) -> GraphModule:
        stages: dict[int, list[Node]] = defaultdict(list)
        for node, stage in number_stages(self.module.graph, self.claimed).items():
            if node not in self.free:
                stages[stage].append(node)
        for stage, nodes in sorted(stages.items()):
            if stage % 2:
                self.call_stage(nodes)
            else:
                for node in nodes:
                    self.copy(node)
        return GraphModule(self.module, self.graph)


def offload(module: GraphModule, context: Context, frozen: Mapping[int, torch.Tensor]) -> tuple[GraphModule, Coverage]:
    """`frozen` has the values of the arguments that become constants, by position."""
    restore_resizes(module.graph, context)
    module.graph.eliminate_dead_code()
    planner = Planner(module, context, frozen)
    planned, coverage = planner.write(), planner.coverage
    for node in module.graph.nodes:
        if node.op == "call_function" and node.target is not operator.getitem:
            (coverage.left if node in planner.left else coverage.taken)[str(node.target)] += 1
    log.info("took %d ops in %d stages, and left %s", coverage.taken.total(), len(coverage.graphs), dict(coverage.left))
    return planned, coverage
