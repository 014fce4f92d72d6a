"""Lay the graph from before a pass over the one from after it, and mark the difference."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache

from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.values import Constant, Value
from tensorglass.workbench.views.graph.nodes import Node, Unit, nodes_in, producers_in


def overlay(before: Sequence[Unit], after: Sequence[Unit]) -> list[Unit]:
    """The units of `after`, marked, with the removed nodes in their old places."""
    successors = _match(list(nodes_in(before)), list(nodes_in(after)))
    _mark(before, after, successors)

    # A removed node keeps its old edges, so that it is seen where it stood.
    old_producers = producers_in(before)
    removed_before: defaultdict[Node | None, list[Unit]] = defaultdict(list)
    waiting: list[Unit] = []
    for node in nodes_in(before):
        reader = successors.get(node, node)
        if reader is node:
            node.change = "removed"
            waiting.append(Unit([node]))
        else:
            removed_before[reader], waiting = waiting, []
        for arg in dict.fromkeys(node.args):
            source = old_producers.get(arg.name) if isinstance(arg, Value) else None
            if source and (reader is node or source not in successors):
                reader.sources.append((successors.get(source, source), arg))

    merged = []
    for unit in after:
        merged += [gone for node in unit.nodes for gone in removed_before.get(node, ())]
        merged.append(unit)
    return merged + waiting


def _match(old: list[Node], new: list[Node]) -> dict[Node, Node]:
    """What each old node has become: first by its name, then, as renaming is no change, without."""

    def operator(node: Node) -> str:
        return node.title if node.binding else node.kind

    keys: list[Callable[[Node], Hashable]] = [
        lambda node: (operator(node), node.name),
        lambda node: (operator(node), node.results[0].type, node.origins),
    ]
    successors = {}
    for key in keys:
        candidates = defaultdict(list)
        for node in reversed(new):
            candidates[key(node)].append(node)
        for node in old:
            if alike := candidates.get(key(node)):
                successors[node] = alike.pop()
        taken = set(successors.values())
        old = [node for node in old if node not in successors]
        new = [node for node in new if node not in taken]
    return successors


def _mark(before: Sequence[Unit], after: Sequence[Unit], successors: dict[Node, Node]) -> None:
    earlier = {new: old for old, new in successors.items()}
    old_sizes = {unit.nodes[-1]: len(unit.nodes) for unit in before}
    callees = {id(node.callee): node.callee for node in nodes_in([*before, *after])}

    @cache
    def differ(old: int, new: int) -> bool:
        """Many calls share a kernel, and comparing two kernels is costly."""
        pair: tuple[Function | None, Function | None] = callees[old], callees[new]
        return old != new and pair[0] != pair[1]

    for unit in after:
        for node in unit.nodes:
            if node not in earlier:
                node.change = "added"
            elif _is_altered(earlier[node], node):
                node.change = "changed"
        last = unit.nodes[-1]
        was = earlier.get(last)
        has_new_code = was is not None and differ(id(was.callee), id(last.callee))
        if len(unit.nodes) == 1:
            last.change = "changed" if has_new_code else last.change
        elif was is None or old_sizes.get(was) != len(unit.nodes):
            unit.change = "added"
        elif has_new_code:
            unit.change = "changed"


def _is_altered(old: Node, new: Node) -> bool:
    """Whether its attributes, its type or its weights differ. New neighbours do not count."""
    if old.binding is None or new.binding is None or old.binding is new.binding:
        return False

    def weights(node: Node) -> list[Hashable]:
        return [(arg.name, arg.type) for arg in node.args if isinstance(arg, Constant)]

    is_same = old.binding.attrs is new.binding.attrs or old.binding.attrs == new.binding.attrs
    return not is_same or old.results[0].type != new.results[0].type or weights(old) != weights(new)
