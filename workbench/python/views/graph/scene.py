"""What is on show: which groups are open, and which edges are drawn.

The time that a layout takes grows quickly with the number of boxes, and with the length of edges,
since Graphviz puts a hidden node on each rank that an edge crosses. Both are bounded here.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from tensorglass.compiler.ir.values import Operand
from tensorglass.workbench.views.graph.groups import Group, Item, Tree, nodes_of
from tensorglass.workbench.views.graph.nodes import Node

MAX_BOXES = 200
OVERVIEW_BOXES = 20  # modules start open for as long as there are no more than this
MAX_EDGES = 400
MAX_TOTAL_LENGTH = 1500  # lengths are in ranks
LONG = 24
WIDELY_READ = 4  # a value that is read on this many ranks, as an attention mask is


@dataclass(eq=False)
class Edge:
    tail: Item
    head: Item
    values: dict[Operand, Node] = field(default_factory=dict)  # each with its producer
    is_removed: bool = True
    is_cut: bool = False  # drawn as a stub beside its head

    @property
    def is_fused(self) -> bool:
        return not any(producer.is_stored for producer in self.values.values())


@dataclass
class Scene:
    tree: Tree
    open: set[Group]
    boxes: list[Item]  # nodes and closed groups
    edges: list[Edge]
    refused: list[Group]  # asked to be open, but there is no room

    @property
    def outlines(self) -> list[Group]:
        return [each for each in self.tree.groups.values() if each in self.open][1:]


def overview_of(tree: Tree) -> set[str]:
    """The groups that start open: as many levels of modules as can be taken in at a glance."""
    found: set[str] = set()
    level, boxes = [tree.root], 1
    while level:
        boxes += sum(len(group.children) - 1 for group in level)
        if boxes > OVERVIEW_BOXES:
            break
        found.update(group.id for group in level)
        children = (child for group in level for child in group.children)
        level = [each for each in children if isinstance(each, Group) and each.kind == "module"]
    return found


def scene_of(
    tree: Tree, overview: Collection[str], opened: Sequence[str], closed: Collection[str]
) -> Scene:
    """Opening a group opens those around it, unless closed. If room is short, the latest win."""
    open_ = {tree.root}
    room = MAX_BOXES - len(tree.root.children)

    def try_to_open(groups: list[Group]) -> bool:
        nonlocal room
        needed = sum(len(group.children) - 1 for group in groups if group not in open_)
        if needed > room:
            return False
        room -= needed
        open_.update(groups)
        return True

    refused = []
    for group in filter(None, map(tree.groups.get, reversed(opened))):
        chain = [*tree.around(group), group]
        if not any(each.id in closed for each in chain) and not try_to_open(chain):
            refused.append(group)
    for group in tree.groups.values():
        starts_open = group.kind == "fused" or group.id in overview
        if starts_open and group.id not in closed and tree.parents.get(group) in open_:
            try_to_open([group])

    box_of = {
        node: child
        for group in open_
        for child in group.children
        if child not in open_
        for node in nodes_of(child)
    }
    boxes = list(dict.fromkeys(box_of[node] for node in tree.nodes))
    edges = _edges_between(tree.nodes, box_of)
    _cut_long_edges(list(dict.fromkeys(box_of[n] for n in reversed(tree.nodes)))[::-1], edges)
    return Scene(tree, open_, boxes, edges, refused)


def _edges_between(nodes: Sequence[Node], box_of: dict[Node, Item]) -> list[Edge]:
    edges: dict[tuple[Item, Item], Edge] = {}
    for node in nodes:
        for source, value in node.sources:
            ends = box_of[source], box_of[node]
            if ends[0] is ends[1]:
                continue
            edge = edges.setdefault(ends, Edge(*ends))
            is_removed = "removed" in (source.change, node.change)
            if edge.is_removed and not is_removed:
                edge.is_removed, edge.values = False, {}
            if is_removed == edge.is_removed:
                edge.values[value] = source
    return list(edges.values())


def _cut_long_edges(boxes: Sequence[Item], edges: Sequence[Edge]) -> None:
    ranks = _ranks(boxes, edges)
    read_on = Counter(tail for tail, _ in {(edge.tail, ranks[edge.head]) for edge in edges})
    lengths = {edge: abs(ranks[edge.head] - ranks[edge.tail]) for edge in edges}
    attached: set[Item] = set()
    total = 0
    for count, edge in enumerate(sorted(edges, key=lengths.__getitem__)):
        length = lengths[edge]
        is_fan = edge.tail in attached and read_on[edge.tail] >= WIDELY_READ and length > 1
        is_over_budget = count >= MAX_EDGES or total + length > MAX_TOTAL_LENGTH
        edge.is_cut = length > LONG or is_fan or is_over_budget
        if not edge.is_cut:
            total += length
            attached.add(edge.tail)


def _ranks(boxes: Sequence[Item], edges: Sequence[Edge]) -> dict[Item, int]:
    """About where Graphviz will put each box. Edges that lead backwards are ignored."""
    order = {box: position for position, box in enumerate(boxes)}
    above, below = defaultdict(list), defaultdict(list)
    for edge in edges:
        if order[edge.tail] < order[edge.head]:
            above[edge.head].append(edge.tail)
            below[edge.tail].append(edge.head)
    ranks: dict[Item, int] = {}
    for box in boxes:
        ranks[box] = max((ranks[tail] + 1 for tail in above[box]), default=0)
    for box in reversed(boxes):
        if below[box] and len(below[box]) >= len(above[box]):
            ranks[box] = min(ranks[head] for head in below[box]) - 1
    return ranks
