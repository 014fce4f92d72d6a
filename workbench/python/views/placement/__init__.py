"""The Placement view: where each value lives, why, and what is copied.

It plans again from what PlanDevices was given, with the pass itself, since a trace keeps only
modules. The graph is that of views/graph. Its twin is ui/src/views/placement/answers.ts.
"""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.passes.placement.place_operators import PlaceOperators
from tensorglass.compiler.passes.placement.plan_devices import PlanDevices
from tensorglass.compiler.placement.recording import Copy
from tensorglass.compiler.placement.solver import Solver
from tensorglass.compiler.target.backends import BACKENDS
from tensorglass.runtime.core.devices import DEVICE_KINDS, GLOBAL
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.workbench.session.lines import lines_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.dot import picture
from tensorglass.workbench.views.graph import STATIC_STYLE, wording
from tensorglass.workbench.views.graph.drawing import dot_of
from tensorglass.workbench.views.graph.groups import Item, nodes_of
from tensorglass.workbench.views.graph.nodes import Node
from tensorglass.workbench.views.graph.scene import Scene, scene_of
from tensorglass.workbench.views.placement import reasons
from tensorglass.workbench.views.placement.sheets import Sheet, plan_of, runs_in, sheet_of
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.whatif.changes import go_to, made_branch

CPUS_OFFERED = 3
STATIC_COPIES = 20
OFFLINE_FUNCTIONS = 8
OFFLINE_VALUES = 100  # an exported file explains, and steps through, programs up to this size


def _static(session: Session, state: State) -> str:
    try:
        sheet = sheet_of(session, state["branch"], 0, state["function"], is_solving=False)
        scene = scene_of(sheet.tree, sheet.overview, (), ())
        dot = dot_of(scene, is_static=True, captions=_captions(sheet, scene))
        drawn = picture(dot, f"The devices of {sheet.function.name}", STATIC_STYLE)
    except Error as error:
        return f"<p>{escape(str(error))}</p>"
    plan = sheet.plan
    said = [str(plan.error)] if plan.error else [_total(plan.copies), *plan.copies[:STATIC_COPIES]]
    return f"<pre>{escape(chr(10).join(map(str, said)))}</pre>{drawn}"


def _offline(session: Session) -> Iterator[Question]:
    for branch, trace in enumerate(session.branches):
        for run in range(len(runs_in(trace))):
            first = sheet_of(session, branch, run, None, is_solving=False)
            is_small = len(first.plan.problem.values) <= OFFLINE_VALUES
            for function in [None, *first.functions[1:OFFLINE_FUNCTIONS]]:
                at = {"branch": branch, "run": run, "function": function}
                for is_solving in (False, True) if is_small else (False,):
                    yield "draw", {**at, "solving": is_solving, "opened": [], "closed": []}
                if is_small:
                    values = sheet_of(session, branch, run, function, False).places()
                    yield from (("why", {**at, "value": value}) for value in values)
                    counts = range(len(first.plan.steps) + 1)
                    yield from (("stage", {**at, "done": done}) for done in counts)


VIEW = View(name="placement", title="Placement", static=_static, offline=_offline)


@VIEW.answers
def draw(
    session: Session,
    branch: int,
    run: int,
    function: str | None = None,
    solving: bool = False,
    opened: Sequence[str] = (),
    closed: Sequence[str] = (),
) -> JSON:
    """The plan's result or, if `solving`, its input, on which the solver's steps are shown."""
    sheet = sheet_of(session, branch, run, function, solving)
    scene, plan = scene_of(sheet.tree, sheet.overview, opened, set(closed)), sheet.plan
    numbers = {box: number for number, box in enumerate(scene.boxes)}
    return {
        "dot": dot_of(scene, captions=_captions(sheet, scene)),
        "function": sheet.function.name,
        "functions": sheet.functions,
        "boxes": [_describe(session, sheet, scene, box) for box in scene.boxes],
        "outlines": [_describe(session, sheet, scene, group) for group in scene.outlines],
        "edges": [
            {
                "tail": numbers[edge.tail],
                "head": numbers[edge.head],
                "values": [{"name": v.name, "type": str(v.type)} for v in list(edge.values)[:4]],
                "isCut": edge.is_cut,
            }
            for edge in scene.edges
        ],
        "lines": [
            [line.text, line.defines, session.origins.ids(line.origins), line.key]
            for line in lines_of(sheet.function, sheet.module, is_final=False)
        ],
        "places": {name: reasons.fields_of(place) for name, place in sheet.places().items()},
        "copies": [] if plan.error else [_describe_copy(session, each) for each in plan.copies],
        "total": "No plan: there is a conflict" if plan.error else _total(plan.copies),
        "isLowered": run > 0 and bool(plan.source.kernels),
        "conflict": reasons.conflict_of(session, plan),
        "steps": len(plan.steps),
    }


@VIEW.answers
def why(session: Session, branch: int, run: int, function: str | None, value: str) -> JSON:
    return reasons.reasons_for(session, sheet_of(session, branch, run, function, False), value)


@VIEW.answers
def stage(session: Session, branch: int, run: int, function: str | None, done: int) -> JSON:
    """What the solver knew after that many steps, and the last of them."""
    sheet = sheet_of(session, branch, run, function, is_solving=True)
    steps, solver = sheet.plan.steps[: max(0, done)], Solver(len(sheet.plan.problem.owners))
    solver.replay(steps)
    return {
        "places": {name: reasons.fields_of(place) for name, place in sheet.places(solver).items()},
        "step": reasons.describe_step(session, sheet.plan, steps[-1]) if steps else None,
    }


@VIEW.performs
def choices(session: Session) -> JSON:
    """The devices on offer, each with its scopes. The user may register more at any time."""
    return {
        str(kind(number)): list(dict.fromkeys([GLOBAL, *kind.scopes]))
        for kind in DEVICE_KINDS.values()
        if kind.name in BACKENDS
        for number in range(CPUS_OFFERED if kind.name == "cpu" else 1)
    }


@VIEW.performs
def preview(session: Session, branch: int, selection: JSON, device: str, scope: str) -> JSON:
    """What `place` would come to. This only plans, so it answers at once."""
    trace, names = session.trace(branch), _selected(session, branch, selection)
    place = VirtualDevice(device, memory_scope=scope)
    placed = PlaceOperators(place, names)(trace.unplaced)
    plan = PlanDevices(trace.targets.including(place.device_type)).plan(placed, trace.context)
    return plan.error.cause if plan.error else f"would make {_total(plan.copies)}"


@VIEW.performs
def place(session: Session, branch: int, selection: JSON, device: str, scope: str) -> JSON:
    names, wanted = _selected(session, branch, selection), VirtualDevice(device, None, scope)
    return go_to(session, made_branch(session, branch, "placing", names, str(wanted)), False)


def _selected(session: Session, branch: int, selection: JSON) -> tuple[str, ...]:
    """The values of the program, before planning, that a selection in any view stands for."""
    plan_of(session, branch, 0)  # refuses a branch that never got there
    keys, spans = set(selection["nodes"]), set(map(session.origins.span, selection["origins"]))

    def chosen(function: GraphFunction) -> Iterator[str]:
        values = [*function.params, *function.producers()]
        related = {v for b in function.bindings if spans & set(b.origins) for v in b.results}
        named = ((f"{function.name}/{value.name}", value) for value in values)
        return (key for key, value in named if key in keys or value in related)

    graphs = session.trace(branch).unplaced.graphs
    names = tuple(key for function in graphs if not function.is_fused for key in chosen(function))
    if not names:
        raise BadValueError("No operator is selected.", remedy="Click one, or a module.")
    return names


def _bytes(copies: Iterable[Copy]) -> str:
    size: Dim = as_dim(sum(copy.nbytes for copy in copies))
    return f"{size:,} B" if isinstance(size, int) else f"{size} B"


def _total(copies: Sequence[Copy]) -> str:
    if not copies:
        return "no copies"
    return f"{len(copies):,} {'copy' if len(copies) == 1 else 'copies'}, {_bytes(copies)}"


def _copied_in(sheet: Sheet, item: Item) -> str:
    inside = [sheet.copies[n.name] for n in nodes_of(item) if n.binding and n.name in sheet.copies]
    return "" if not inside else _bytes(inside) if isinstance(item, Node) else _total(inside)


def _captions(sheet: Sheet, scene: Scene) -> dict[Item, list[str]]:
    """The browser puts badges in the place of the last line, so it only has to be as wide."""
    places, captions = sheet.places(), {}
    for box in scene.boxes:
        found = {reasons.fields_of(places[n.name]) for n in nodes_of(box) if n.name in places}
        shown = "   ".join(f"{device}  / {scope or 'open'}" for device, scope in sorted(found)[:2])
        captions[box] = list(filter(None, [_copied_in(sheet, box), shown or "function"]))
    return captions


def _describe(session: Session, sheet: Sheet, scene: Scene, item: Item) -> JSON:
    nodes = nodes_of(item)
    described: JSON = {
        "id": item.id,
        "parent": scene.tree.parents[item].id,
        "kind": item.kind,
        "heading": wording.heading_of(item),
        "change": "",
        "changes": {},
        "values": [] if item in scene.open else [node.name for node in nodes],
        "isCopy": item.kind == "operator" and nodes[0].name in sheet.copies,
    }
    if item not in scene.open:
        described["origins"] = session.origins.ids(span for node in nodes for span in node.origins)
    if isinstance(item, Node):
        described["node"] = f"{sheet.function.name}/{item.name}"
    return described


def _describe_copy(session: Session, copy: Copy) -> JSON:
    return {
        "node": f"{copy.function}/{copy.name}",
        "value": copy.value if copy.function == "main" else f"{copy.value} in {copy.function}",
        "route": f"{copy.src} \N{RIGHTWARDS ARROW} {copy.dst}",
        "size": _bytes([copy]),
        "reason": copy.reason,
        "origins": session.origins.ids(copy.origins),
    }
