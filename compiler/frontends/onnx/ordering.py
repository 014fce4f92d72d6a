"""Putting nodes in an order in which each comes after those that it reads."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from onnx import GraphProto, NodeProto

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span

_REMEDY = "The model is invalid; export it again."


def names_read(node: NodeProto) -> list[str]:
    """Its inputs, and whatever the graphs in its attributes take from around them."""
    graphs = (attribute.g for attribute in node.attribute if attribute.HasField("g"))
    return [*filter(None, node.input), *(name for graph in graphs for name in free_names(graph))]


def free_names(graph: GraphProto) -> list[str]:
    own = {info.name for info in graph.input} | {tensor.name for tensor in graph.initializer}
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in names_read(node)]
    return [name for name in (*read, *(info.name for info in graph.output)) if name not in own]


def execution_order(
    nodes: Sequence[NodeProto], spans: Sequence[Span], given: Iterable[str]
) -> list[int]:
    """The nodes' positions, in the file's own order wherever that is possible."""
    producers: dict[str, int | None] = dict.fromkeys(given)
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise DiagnosticError(f'"{name}" is defined twice.', spans[position], _REMEDY)
            producers[name] = position

    waiting_for: list[set[int]] = [set() for _ in nodes]
    readers: defaultdict[int, set[int]] = defaultdict(set)
    for position, node in enumerate(nodes):
        for name in names_read(node):
            if name not in producers:
                cause = f'"{name}" is read, but nothing defines it.'
                raise DiagnosticError(cause, spans[position], _REMEDY)
            if (producer := producers[name]) is not None:
                waiting_for[position].add(producer)
                readers[producer].add(position)

    ready = [position for position, pending in enumerate(waiting_for) if not pending]
    order = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            waiting_for[reader].remove(done)
            if not waiting_for[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        cause = "The graph has a cycle: this node depends on its own result."
        raise DiagnosticError(cause, spans[_node_on_cycle(waiting_for)], _REMEDY)
    return order


def _node_on_cycle(waiting_for: Sequence[set[int]]) -> int:
    """Every stuck node waits for another, so following them must come round."""
    position = next(position for position, pending in enumerate(waiting_for) if pending)
    seen = set()
    while position not in seen:
        seen.add(position)
        position = min(waiting_for[position])
    return position
