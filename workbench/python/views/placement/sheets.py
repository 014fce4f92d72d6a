"""One function as one run of PlanDevices saw it or left it, ready to be drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from tensorglass.compiler import ops
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.passes.placement.plan_devices import PlanDevices
from tensorglass.compiler.placement.planning import DevicePlan
from tensorglass.compiler.placement.problem import Arrow
from tensorglass.compiler.placement.recording import Copy
from tensorglass.compiler.placement.solver import Solver
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.graph.groups import Tree
from tensorglass.workbench.views.graph.nodes import connect, units_of
from tensorglass.workbench.views.graph.places import Place, Places
from tensorglass.workbench.views.graph.scene import overview_of

KEPT = 6  # plans, and sheets
FEW_COPIES = 6  # up to this many, the groups around each start open


@dataclass
class Sheet:
    plan: DevicePlan
    module: IRModule  # what the pass was given, or what it made
    function: GraphFunction
    copies: dict[str, Copy]  # those on show, by name
    tree: Tree
    overview: set[str]

    @property
    def functions(self) -> list[str]:
        return _drawable(self.module)

    def places(self, solver: Solver | None = None) -> dict[str, VirtualDevice]:
        """That of each value that has one, as far as a solver has got. By default, at the end."""
        solver = solver or self.plan.solver
        found = {
            value: solver.place(domain)
            for (function, value), domain in self.plan.problem.values.items()
            if function == self.function.name and not isinstance(domain, Arrow)
        }
        return found | {name: copy.dst for name, copy in self.copies.items()}


def runs_in(trace: Trace) -> list[tuple[PlanDevices, IRModule]]:
    """Each PlanDevices that has begun, with the module that it was given."""
    runs = []
    has_failed = trace.failure is not None and trace.failure.name == PlanDevices.info.name
    for each, steps in trace.plan:
        if isinstance(each, PlanDevices) and (steps or has_failed):
            runs.append((each, trace.module_after(steps.start - 1 if steps.start else None)))
            if not steps:
                break
    return runs


def plan_of(session: Session, branch: int, run: int) -> DevicePlan:
    cached = session.remember("placement plans", lambda: lru_cache(KEPT)(_plan))
    return cached(session.trace(branch), run)


def sheet_of(
    session: Session, branch: int, run: int, function: str | None, is_solving: bool
) -> Sheet:
    """A conflict leaves nothing but the input to show."""
    plan = plan_of(session, branch, run)
    cached: Callable[..., Sheet] = session.remember("sheets", lambda: lru_cache(KEPT)(_sheet))
    return cached(plan, function, is_solving or plan.error is not None)


def _plan(trace: Trace, run: int) -> DevicePlan:
    runs = runs_in(trace)
    if not 0 <= run < len(runs):
        raise UnknownNameError("PlanDevices has not run on this branch.")
    planner, module = runs[run]
    return planner.plan(module, trace.context)


def _drawable(module: IRModule) -> list[str]:
    names = [function.name for function in module.graphs if not function.is_fused]
    return sorted(names, key=lambda name: name != "main")


def _sheet(plan: DevicePlan, name: str | None, shows_input: bool) -> Sheet:
    module = plan.source if shows_input else plan.module
    if not (names := _drawable(module)):
        raise UnknownNameError("The module has no ordinary graph function to place.")
    function = module[name if name is not None and name in names else names[0]]
    assert isinstance(function, GraphFunction)
    units = units_of([module], function.name)
    connect(units)
    places = _CopiesBetween(function)
    tree = Tree(units, places)
    overview = overview_of(tree) if places.has_modules else set()
    copies = {} if shows_input else {c.name: c for c in plan.copies if c.function == function.name}
    for node in tree.nodes if len(copies) <= FEW_COPIES else ():
        if node.name in copies:
            overview.update(group.id for group in tree.around(node))
    return Sheet(plan, module, function, copies, tree, overview)


class _CopiesBetween(Places):
    """A copy is drawn between the modules that it connects, and not inside the second."""

    def __init__(self, function: GraphFunction) -> None:
        bindings = [each for each in function.bindings if each.results]
        super().__init__([each for each in bindings if each.op is not ops.device_copy])
        self.producers, self.consumers = function.producers(), function.consumers()

    def of(self, binding: Binding) -> Place | None:
        if binding.op is not ops.device_copy:
            return super().of(binding)
        source = self.producers.get(binding.args[0])
        ends = [*self.consumers[binding.result], source]
        places: Sequence[Place] = [(each and Places.of(self, each)) or Place() for each in ends]
        levels = zip(*(place.path for place in places), strict=False)
        shared = takewhile(lambda level: len(set(level)) == 1, levels)
        return Place(tuple(level[0] for level in shared), places[0].position)
