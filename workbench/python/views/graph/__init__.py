"""The Graph view. Each step towards a drawing has a module:

nodes      the operators of a function, also those that fusion has hidden
changes    what the pass added, removed and changed
places     the module of the model that each operator belongs to
groups     the tree of modules, repeats, parts and fused groups
scene      the groups that are open, and the edges that are drawn
drawing    DOT
"""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import islice, pairwise

from tensorglass.compiler.arith.dims import Dim, symbols_of
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.runtime.core.errors import Error, UnknownNameError
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.dot import picture
from tensorglass.workbench.views.graph import wording
from tensorglass.workbench.views.graph.drawing import dot_of
from tensorglass.workbench.views.graph.groups import Group, Item, nodes_of
from tensorglass.workbench.views.graph.metrics import METRICS, as_number
from tensorglass.workbench.views.graph.nodes import Node
from tensorglass.workbench.views.graph.scene import MAX_BOXES, Edge, Scene, scene_of
from tensorglass.workbench.views.graph.snapshot import Snapshot, snapshot_of
from tensorglass.workbench.views.registry import JSON, Question, View

TIME = "time"  # the one metric that comes from a profile, and not from the node alone
MOST_VALUES_EXPLAINED = 4  # of one edge between groups
# An exported file opens this many groups at each step, and searches graphs up to this size.
OFFLINE_GROUPS = 24
OFFLINE_NODES = 2000

STATIC_STYLE = """
svg { background: #fff } .edge path { stroke: #888 } .edge polygon { fill: #888; stroke: #888 }
.node :is(path, polygon, polyline), .cluster path { stroke: #aaa } .tg-stub polygon { stroke: none }
.node text:first-of-type { font-weight: bold } .tg-fused.cluster path { stroke: #1976d2 }
.node text + text, .cluster text, .tg-stub.node text { fill: #666; font: 10px Helvetica, Arial }
.node:is(.tg-module, .tg-repeat, .tg-part) :is(path, polygon) { fill: #f0f0f0 }
.tg-added.node path { stroke: #388e3c; stroke-width: 2 }
.tg-removed:is(.node, .edge) path { stroke: #d32f2f; stroke-dasharray: 4 3 }
"""


def _static(session: Session, state: State) -> str:
    try:
        snapshot = snapshot_of(session, state["branch"], state["step"], state["function"])
        dot = dot_of(scene_of(snapshot.tree, snapshot.overview, (), ()), is_static=True)
        return picture(dot, f"The graph of {snapshot.function}", STATIC_STYLE)
    except Error as error:
        return f"<p>{escape(str(error))}</p>"


def _offline(session: Session) -> Iterator[Question]:
    for branch, trace in enumerate(session.branches):
        metrics = _titles() if session.measurements else METRICS
        for step in range(max(1, len(trace.steps))):
            if not session.module(branch, step).graphs:
                continue
            _, *others = snapshot_of(session, branch, step, None).functions
            for function in [None, *others[:OFFLINE_GROUPS]]:
                at = {"branch": branch, "step": step, "function": function}
                snapshot = snapshot_of(session, branch, step, function)
                yield "draw", {**at, "opened": [], "closed": []}
                if len(snapshot.tree.nodes) <= OFFLINE_NODES:
                    yield "index", at
                    yield from (("measure", {**at, "metric": name}) for name in metrics)
                    for group in islice(_worth_opening(snapshot), OFFLINE_GROUPS):
                        yield "draw", {**at, "opened": [group.id], "closed": []}


def _worth_opening(snapshot: Snapshot) -> Iterator[Group]:
    """The groups that start closed, the outermost first. One copy stands for a whole repeat."""
    tree = snapshot.tree
    for group in tree.groups.values():
        chain = [*tree.around(group), group]
        is_copy = any(a.kind == "repeat" and b is not a.children[0] for a, b in pairwise(chain))
        starts_open = group is tree.root or group.kind == "fused" or group.id in snapshot.overview
        if not is_copy and not starts_open:
            yield group


VIEW = View(name="graph", title="Graph", static=_static, offline=_offline)


@VIEW.answers
def draw(
    session: Session,
    branch: int,
    step: int,
    function: str | None = None,
    opened: Sequence[str] = (),
    closed: Sequence[str] = (),
) -> JSON:
    """DOT, and what each of its parts stands for. Its twin is ui/src/views/graph/answers.ts."""
    snapshot = snapshot_of(session, branch, step, function)
    scene = scene_of(snapshot.tree, snapshot.overview, opened, set(closed))
    numbers = {box: number for number, box in enumerate(scene.boxes)}
    notice = (
        f"At most {MAX_BOXES} boxes are drawn at once, so {scene.refused[0].label} is closed."
        if scene.refused
        else ""
    )
    return {
        "dot": dot_of(scene),
        "function": snapshot.function,
        "functions": snapshot.functions,
        "metrics": _titles(),
        "boxes": [_describe(session, snapshot, scene, box) for box in scene.boxes],
        "outlines": [_describe(session, snapshot, scene, group) for group in scene.outlines],
        "edges": [_describe_edge(snapshot, edge, numbers) for edge in scene.edges],
        "summary": wording.summary_of(snapshot.tree.root),
        "notice": notice,
    }


@VIEW.answers
def index(session: Session, branch: int, step: int, function: str | None = None) -> JSON:
    """Every node, then every group, for finding one that is out of sight."""
    snapshot = snapshot_of(session, branch, step, function)
    tree = snapshot.tree

    def entry(item: Item) -> JSON:
        if isinstance(item, Group):
            return [item.id, tree.parents[item].id, item.label, "", []]
        words = [item.name, item.title, tree.modules.get(item, "")]
        words += (span.node for span in item.origins)
        words += (arg.name for arg in item.args if isinstance(arg, Constant))
        text = " ".join(filter(None, dict.fromkeys(words)))
        origins = session.origins.ids(item.origins)
        return [item.id, tree.parents[item].id, text, _key(snapshot, item), origins]

    items: list[Item] = [*tree.nodes, *tree.groups.values()]
    return [entry(item) for item in items if item is not tree.root]


@VIEW.answers
def measure(
    session: Session, branch: int, step: int, metric: str, function: str | None = None
) -> JSON:
    """A metric's amount for each node and group that has any."""
    if metric not in _titles():
        known = ", ".join(_titles())
        raise UnknownNameError(f"There is no metric {metric!r}.", remedy=f"Metrics: {known}.")
    snapshot = snapshot_of(session, branch, step, function)
    tree = snapshot.tree
    present = [node for node in tree.nodes if node.binding and node.change != "removed"]
    exact: dict[Node, Dim]
    if metric == TIME:
        from tensorglass.workbench.views.profile.overlay import times_of  # which imports from here

        times = times_of(session, branch, snapshot.function, present)
        exact = {node: round(1000 * microseconds) for node, microseconds in times.items()}
    else:
        exact = {node: METRICS[metric].measure(node) for node in present}
    amounts = {node: as_number(amount) for node, amount in exact.items()}
    items: list[Item] = [*present, *tree.groups.values()]
    sums = {item.id: sum(amounts.get(node, 0) for node in nodes_of(item)) for item in items}
    return {
        "amounts": {id: amount for id, amount in sums.items() if amount},
        "unit": "ns" if metric == TIME else METRICS[metric].unit,
        "symbols": [var.name for var in symbols_of(exact.values())],
    }


def _titles() -> dict[str, str]:
    return {name: each.title for name, each in METRICS.items()} | {TIME: "Measured time"}


def _key(snapshot: Snapshot, node: Node) -> str:
    return f"{snapshot.function}/{node.name}"


def _describe(session: Session, snapshot: Snapshot, scene: Scene, item: Item) -> JSON:
    nodes = nodes_of(item)
    is_open = item in scene.open
    is_linked = not is_open or item.kind == "fused"
    spans = (span for node in nodes for span in node.origins)
    described: JSON = {
        "id": item.id,
        "parent": scene.tree.parents[item].id,
        "kind": item.kind,
        "heading": wording.heading_of(item),
        "facts": wording.facts_of(item, snapshot),
        "change": item.change,
        "changes": wording.changes_in(item) if isinstance(item, Group) and not is_open else {},
    }
    if is_linked:
        described["origins"] = session.origins.ids(spans)
    if isinstance(item, Node) or item.kind == "fused":
        described["node"] = _key(snapshot, nodes[-1])
    return described


def _describe_edge(snapshot: Snapshot, edge: Edge, numbers: dict[Item, int]) -> JSON:
    def describe(value: Operand, producer: Node) -> JSON:
        described = {"name": value.name, "type": str(value.type)}
        if edge.is_removed:
            return described | {"reason": "This pass removed the edge."}
        if snapshot.fusion and value.name in snapshot.fusion:
            if not producer.is_stored:
                described["action"] = "forbid"
            elif value.name in snapshot.forbidden:
                described["action"] = "allow"
        return described | {"reason": wording.reason_for(value, producer, snapshot)}

    values = islice(edge.values.items(), MOST_VALUES_EXPLAINED)
    return {
        "tail": numbers[edge.tail],
        "head": numbers[edge.head],
        "values": [describe(value, producer) for value, producer in values],
        "count": len(edge.values),
        "isFused": edge.is_fused,
        "isRemoved": edge.is_removed,
        "isCut": edge.is_cut,
    }
