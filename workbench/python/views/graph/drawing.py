"""A scene as DOT. Its boxes are b0, b1 ..., its outlines o0 ..., its edges e0 ... and stubs s0 ...

The browser adds colours, marks and metrics after the layout. So a pass that changes only the
insides of kernels gives the same DOT as the one before it, and nothing moves.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import graphviz

from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.views.dot import label
from tensorglass.workbench.views.graph.groups import Group, Item, nodes_of
from tensorglass.workbench.views.graph.nodes import Node
from tensorglass.workbench.views.graph.scene import Edge, Scene
from tensorglass.workbench.views.graph.wording import changes_in, marks, shape_of

LONGEST_LINE = 36
FONT = {"fontname": "Helvetica", "fontsize": "11"}

Captions = Mapping[Item, Sequence[str]]  # more lines for some boxes


def dot_of(scene: Scene, is_static: bool = False, captions: Captions | None = None) -> str:
    """A static drawing gets no marks afterwards, so it spells them out."""
    graph = graphviz.Digraph(
        graph_attr={**FONT, "ranksep": "0.26", "nodesep": "0.26", "pad": "0.2", "labeljust": "l"},
        node_attr={**FONT, "shape": "box", "height": "0.3", "width": "0.9", "margin": "0.14,0.04"},
        edge_attr={"arrowsize": "0.55"},
    )
    # The limits on Graphviz's searches cost a little tidiness, and bound the time.
    graph.attr(bgcolor="transparent", newrank="true", nslimit="6", mclimit="0.5")
    _Writer(scene, is_static, captions or {}).write(graph)
    return str(graph.source)


class _Writer:
    def __init__(self, scene: Scene, is_static: bool, captions: Captions) -> None:
        self.scene = scene
        self.captions = captions
        self.is_static = is_static
        self.numbers = {box: number for number, box in enumerate(scene.boxes)}
        self.outlines = {group: number for number, group in enumerate(scene.outlines)}
        self.cut_from = Counter(edge.tail for edge in scene.edges if edge.is_cut)
        self.cut_into: defaultdict[Item, list[Edge]] = defaultdict(list)
        for edge in scene.edges:
            if edge.is_cut:
                self.cut_into[edge.head].append(edge)

    def write(self, graph: graphviz.Digraph) -> None:
        self.fill(graph, self.scene.tree.root)
        for number, edge in enumerate(self.scene.edges):
            if not edge.is_cut:
                tail, head = f"b{self.numbers[edge.tail]}", f"b{self.numbers[edge.head]}"
                weight = "4" if edge.is_fused else "1"
                style = self.style_of("edge", "removed" * edge.is_removed)
                graph.edge(tail, head, id=f"e{number}", weight=weight, **style)
        for number in map(self.numbers.__getitem__, self.cut_into):
            graph.edge(f"s{number}", f"b{number}", **self.style_of("lead", ""))
        for above, below in _alignments(self.scene):
            graph.edge(f"b{self.numbers[above]}", f"b{self.numbers[below]}", style="invis")

    def fill(self, graph: graphviz.Digraph, group: Group) -> None:
        for child in group.children:
            if isinstance(child, Group) and child in self.outlines:
                self.outline(graph, child)
            else:
                self.box(graph, child)

    def outline(self, graph: graphviz.Digraph, group: Group) -> None:
        name = f"o{self.outlines[group]}"
        heading = " · ".join(filter(None, [self.module_of(group), _title(group)]))
        if self.is_static:
            heading = f"{marks({group.change: 1}, with_counts=False)} {_clipped(heading)}"
        else:
            heading = f"     {_clipped(heading)}"  # leaves room for the button that closes it
        with graph.subgraph(name=f"cluster_{name}") as cluster:
            cluster.attr(id=name, label=label(heading), fontsize="10", style="rounded", margin="9")
            cluster.attr(**self.style_of(group.kind, group.change))
            self.fill(cluster, group)

    def box(self, graph: graphviz.Digraph, item: Item) -> None:
        number = self.numbers[item]
        title = _title(item)
        if self.is_static:
            title = f"{title} {marks(changes_in(item), isinstance(item, Group))}".strip()
        lines = [title, " · ".join(filter(None, [self.module_of(item), _summary(item)]))]
        if item in self.cut_from:
            lines.append(f"to {counted(self.cut_from[item], 'stub')} ↓")
        lines += self.captions.get(item, ())
        shape = {"shape": "box3d"} if item.kind == "repeat" else {"style": "rounded"}
        style = self.style_of(item.kind, item.change)
        if isinstance(item, Group):
            margin = "0.34,0.09" if item.kind == "repeat" else "0.22,0.05"
            style |= {"fontname": "Helvetica-Bold", "margin": margin}
        graph.node(f"b{number}", label(*map(_clipped, lines)), id=f"b{number}", **shape, **style)
        if edges := self.cut_into.get(item):
            first, *others = (value.name for edge in edges for value in edge.values)
            text = f"↑ {_clipped(first)}" + (f" and {len(others)} more" if others else "")
            size = {"height": "0.2", "width": "0", "margin": "0.04,0.02", "fontsize": "10"}
            style = self.style_of("stub", "")
            graph.node(f"s{number}", label(text), id=f"s{number}", **size, **style)

    def module_of(self, item: Item) -> str:
        return _clipped(self.scene.tree.modules.get(item, "").rpartition(" / ")[2], 22)

    def style_of(self, kind: str, change: str) -> dict[str, str]:
        return {"class": f"tg-{kind} tg-{change}" if change and self.is_static else f"tg-{kind}"}


def _alignments(scene: Scene) -> Iterator[tuple[Item, Item]]:
    """Pairs of boxes of which the first should lie above the second, though no edge says so.

    An operator that reads only weights could rise above its group's inputs, and take the group's
    outline with it. Graphviz would then set the group beside its predecessor, not below it.
    """
    drawn = [edge for edge in scene.edges if not edge.is_cut]
    tails = defaultdict(list)
    for edge in drawn:
        tails[edge.head].append(edge.tail)
    parents, fed = scene.tree.parents, set(tails)
    for head, sources in tails.items():
        group = parents[head]
        outside = [tail for tail in sources if parents[tail] is not group]
        loose = [tail for tail in sources if parents[tail] is group and tail not in fed]
        if outside and group is not scene.tree.root:
            yield from ((outside[0], each) for each in loose)


def _title(item: Item) -> str:
    if isinstance(item, Node):
        return item.title
    return f"{item.label}  \N{MULTIPLICATION SIGN}{item.copies}" if item.copies > 1 else item.label


def _summary(item: Item) -> str:
    if isinstance(item, Node):
        shapes = " ".join(shape_of(value) for value in item.results)
        return shapes if item.binding else f"{item.kind} {shapes}"
    operators = [node for node in nodes_of(item) if node.binding and node.change != "removed"]
    return counted(len(operators), "operator")


def _clipped(text: str, limit: int = LONGEST_LINE) -> str:
    """Names differ most at their ends, so the middle goes."""
    return text if len(text) <= limit else f"{text[: limit // 2 - 1]}…{text[-(limit // 2) :]}"
