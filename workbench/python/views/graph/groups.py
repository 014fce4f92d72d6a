"""The tree of groups: modules, repeats, fused groups, and parts where a list would be too long."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tensorglass.compiler.passes.fusion.grouping import ANCHORS, kind_of
from tensorglass.runtime.core.once import cached_property
from tensorglass.workbench.views.graph.nodes import Change, Node, Unit, nodes_in
from tensorglass.workbench.views.graph.places import Level, Place, Places

MAX_CHILDREN = 80  # a group with more is divided into parts
SMALLEST_PART = 40  # operators of the original program
MOST_PARTS = 16
MOST_LOOSE_ENDS = 8  # with more inputs or outputs than this, each stays beside its operator


@dataclass(eq=False)
class Group:
    id: str  # the same at every step
    kind: Literal["module", "repeat", "part", "fused"]
    label: str
    children: list[Group | Node] = field(default_factory=list, repr=False)
    copies: int = 1
    change: Change = ""

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for child in self.children for node in nodes_of(child)]

    def groups(self) -> Iterator[Group]:
        """This and all the groups inside it, the shallowest first."""
        found = [self]
        for group in found:
            found += (child for child in group.children if isinstance(child, Group))
        return iter(found)


Item = Group | Node


def nodes_of(item: Item) -> list[Node]:
    return item.nodes if isinstance(item, Group) else [item]


class Tree:
    def __init__(self, units: Sequence[Unit], places: Places) -> None:
        self.root = Group("", "module", "")
        self.nodes = list(nodes_in(units))  # each after its sources
        self.places = _place_nodes(self.nodes, places)
        self.modules: dict[Item, str] = {}  # for what is all that a module holds: the module's name
        self._positions: dict[Item, int] = {}
        self._groups: dict[tuple[Level, ...], Group] = {(): self.root}
        for unit in units:
            self._add(unit)
        self._tidy(self.root)
        self.groups = {group.id: group for group in self.root.groups()}
        self.parents = {child: each for each in self.groups.values() for child in each.children}

    def around(self, item: Item) -> list[Group]:
        """The groups that hold an item, the root first."""
        found = []
        while item in self.parents:
            item = self.parents[item]
            found.append(item)
        return found[::-1]

    def _add(self, unit: Unit) -> None:
        last = unit.nodes[-1]
        # A fused group may span several modules. It goes to that of its costliest operator.
        anchors = (n for n in unit.nodes if n.binding and kind_of(n.binding) in ANCHORS)
        place = self.places[next(anchors, last) if len(unit.nodes) > 1 else last]
        item: Item = last
        if len(unit.nodes) > 1 and last.callee:
            item = Group(f"fused {last.name}", "fused", last.callee.name, [*unit.nodes])
            item.change = unit.change
        self._positions[item] = place.position
        self._group_at(place.path, place.position).children.append(item)

    def _group_at(self, path: tuple[Level, ...], position: int) -> Group:
        if path not in self._groups:
            parent, level = self._group_at(path[:-1], position), path[-1]
            group = Group(f"{parent.id}/{level.label}", level.kind, level.label)
            group.copies = level.copies
            parent.children.append(group)
            self._groups[path], self._positions[group] = group, position
        return self._groups[path]

    def _tidy(self, group: Group, is_copy: bool = False) -> Item:
        """A box around one thing says nothing, so that thing takes its place and its name."""
        group.children = [
            self._tidy(child, group.kind == "repeat") if isinstance(child, Group) else child
            for child in group.children
        ]
        if len(group.children) > 1 or group is self.root:
            self._divide(group)
            return group
        [only] = group.children
        if is_copy and only.kind == "fused":
            return group  # or all the layers of a repeat would spring open as they are fused
        if isinstance(only, Group) and only.kind != "fused":
            only.label = f"{group.label} / {only.label}"
        else:
            self.modules[only] = " / ".join(filter(None, [group.label, self.modules.get(only)]))
        return only

    def _divide(self, group: Group) -> None:
        """Cut by place in the original program, so that a part keeps its operators at each step."""
        if len(group.children) <= MAX_CHILDREN:
            return
        positions = [self._positions.get(child, 0) for child in group.children]
        if max(positions) // SMALLEST_PART == min(positions) // SMALLEST_PART:
            positions = list(range(len(positions)))  # a pass has made many operators out of a few
        size = SMALLEST_PART
        while max(positions) // size - min(positions) // size > MOST_PARTS:
            size *= MOST_PARTS
        members = defaultdict(list)
        for child, position in zip(group.children, positions, strict=True):
            members[position // size].append(child)
        group.children = []
        stem = f"{group.label}." if group.kind == "part" else "part "
        for count, (number, children) in enumerate(sorted(members.items()), 1):
            part = Group(f"{group.id}/#{number}", "part", f"{stem}{count}", children)
            self._divide(part)
            first, last = part.children[0], part.children[-1]
            if isinstance(first, Group) and isinstance(last, Group) and first.kind == "module":
                part.label = f"{first.label} … {last.label}"
            group.children.append(part if len(children) > 1 else first)


def _place_nodes(nodes: Sequence[Node], places: Places) -> dict[Node, Place]:
    placed = {}
    latest = Place()
    for node in nodes:
        if node.binding:
            # One that came from nowhere stays beside the operator before it.
            latest = placed[node] = places.of(node.binding) or latest
    first_readers = {source: node for node in reversed(nodes) for source, _ in node.sources}
    for kind, end in (("input", Place()), ("output", Place((), latest.position))):
        ends = [node for node in nodes if node.kind == kind]
        for node in ends:
            neighbour = node.sources[0][0] if node.sources else first_readers.get(node, node)
            placed[node] = placed.get(neighbour, end) if len(ends) > MOST_LOOSE_ENDS else end
    return placed
