"""A trace: a compilation with every step kept, from which others can branch.

Modules are immutable and share their weights, so keeping one costs only a reference, and a branch
shares every step before its change.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from tensorglass.compiler.driver.checking.blame import Blame, blame, first_wrong_step
from tensorglass.compiler.driver.debugging import Debugging, start_debugging
from tensorglass.compiler.driver.editing import EditIR
from tensorglass.compiler.driver.plan_run import PlanRun, StepRef
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.passes.fusion.fuse_ops import UNFUSED
from tensorglass.compiler.passes.infrastructure.base import Pass, as_pass, with_prerequisites
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.passes.loops.apply_records import ApplyRecords
from tensorglass.compiler.passes.memory.plan_memory import MemoryPlanner, PlanMemory
from tensorglass.compiler.passes.memory.pools import NO_POOLS, Pools
from tensorglass.compiler.passes.memory.replanning import changed_pools
from tensorglass.compiler.passes.placement.place_operators import PlaceOperators
from tensorglass.compiler.passes.placement.plan_devices import PlanDevices
from tensorglass.compiler.records.logs import RecordsLike, load_records
from tensorglass.compiler.records.record import best_records
from tensorglass.compiler.target import Targets, as_targets
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.vm.debugger import Debugger

# Each is called with a trace when it starts, after each of its steps, and when it ends.
watchers: list[Callable[[Trace], None]] = []


def is_watched() -> bool:
    return bool(watchers)


@dataclass(frozen=True)
class Edit:
    """The call that made a branch: `getattr(parent, method)(*args)`."""

    method: str
    args: tuple[Any, ...]


class Trace(PlanRun):
    def __init__(
        self,
        source: IRModule,
        targets: Targets,
        context: PassContext,
        plan: Sequence[Pass],
        pools: Pools = NO_POOLS,
    ) -> None:
        super().__init__(source, targets, context, plan, pools)
        self.parent: Trace | None = None
        self.edit: Edit | None = None
        self.last_blame: Blame | None = None  # what the Check view shows
        self.debugging: Debugging | None = None  # what the Debugger view shows
        self.reused_steps = 0  # how many of the first steps are the parent's own

    @classmethod
    def of_one_step(cls, step: PassRecord) -> Trace:
        """Just to be looked at: the pass ran elsewhere, and nothing is compiled."""
        trace = cls(step.before, as_targets("cpu"), PassContext(), [])
        trace.steps, trace._ends, trace.is_running = (step,), [1], False
        return trace

    def __repr__(self) -> str:
        seconds = sum(step.seconds for step in self.steps)
        failed = f", then {self.failure.name} failed" if self.failure else ""
        return f"<Trace: {len(self.steps)} steps, {seconds:.2f} s{failed}>"

    def _announce(self) -> None:
        for watcher in list(watchers):
            watcher(self)

    def first_wrong_step(self, *inputs: Any, **inputs_by_name: Any) -> PassRecord | None:
        """The first step after which "main" gives another result for these inputs, or fails."""
        return first_wrong_step(self, inputs, inputs_by_name)

    def blame(self, /, *inputs: Any, **inputs_by_name: Any) -> Blame:
        """Name the first wrong pass, and reduce what it received. The inputs may be left out."""
        return blame(self, inputs, inputs_by_name)

    def debug(self, /, *inputs: Any, **inputs_by_name: Any) -> Debugger:
        """Debug "main", here and in the Debugger view. The inputs may be left out."""
        executable = self.executable
        self.debugging = start_debugging(executable, self.steps[-1].after, inputs, inputs_by_name)
        return self.debugging.debugger

    # Each of the following returns a branch: a new trace that reruns only what follows the change.
    # If a pass of the branch raises, the branch keeps that in `failure`.

    def without(self, step: StepRef) -> Trace:
        """An index leaves out one step. A name leaves out every run, as `disabled` does."""
        position, left_out = self.position_of(step), self.positions_of(step)
        for each in left_out:
            self._plan[each].require_optional("a branch leaves it out")
        plan = [each for at, each in enumerate(self._plan) if at not in left_out]
        context = copy(self.context)
        if isinstance(step, str):
            context.disabled = (*context.disabled, step)  # a Sequential may have it as a member
        return self._branch(Edit("without", (step,)), plan, min([position, *left_out]), context)

    def inserting(self, new_pass: Pass, after: StepRef | None) -> Trace:
        """A branch that runs one more pass after that step, or first if `after` is None."""
        edit = Edit("inserting", (new_pass, after))
        return self._with_passes(edit, with_prerequisites(as_pass(new_pass)), after)

    def editing(self, text: str, after: StepRef | None) -> Trace:
        """Replace, or add, the functions that `text` defines."""
        edit = EditIR(text, self.module_after(after))
        return self._with_passes(Edit("editing", (text, after)), [edit], after)

    def moving(self, step: StepRef, after: StepRef | None) -> Trace:
        """A branch that runs that step's pass after another, or first if `after` is None."""
        old, new = self.position_of(step), self._position_after(after)
        if self._plan[old] is self._generate:
            raise BadValueError("GenerateCode must come last.", remedy="Move another pass.")
        plan = list(self._plan)
        plan.insert(new - (old < new), plan.pop(old))
        return self._branch(Edit("moving", (step, after)), plan, min(old, new))

    def placing(self, nodes: str | Sequence[str], device: Any = None, scope: str = "") -> Trace:
        """Put the values or ONNX nodes of these names on a device, or in a scope."""
        names = (nodes,) if isinstance(nodes, str) else tuple(nodes)
        place = VirtualDevice(device, memory_scope=scope)
        placer, position = PlaceOperators(str(place), names), self.placing_position
        placer(self.unplaced)  # a wrong name is refused now, and makes no branch
        targets = self.targets.including(place.device_type)
        planner = [] if isinstance(self._plan[position], PlanDevices) else [PlanDevices(targets)]
        plan = [*self._plan[:position], placer, *planner, *self._plan[position:]]
        if targets != self.targets:
            plan = [PlanDevices(targets) if isinstance(p, PlanDevices) else p for p in plan]
        return self._branch(Edit("placing", (names, str(place))), plan, position, targets=targets)

    def replanning(
        self,
        caps: Mapping[str, int | None] | None = None,
        algorithm: str | None = None,
        spill: str | None = None,
    ) -> Trace:
        """Plan memory with other caps, by pool, or another algorithm.

        `spill` names a pool without a cap to add, which takes what the others have no room for.
        """
        position = self.planning_position
        pools = changed_pools(self.pools, self._module_before(position), caps, algorithm, spill)
        rest = [each for each in self._plan[position:] if not isinstance(each, MemoryPlanner)]
        plan = [*self._plan[:position], PlanMemory.using(pools, self.target), *rest]
        edit = Edit("replanning", (caps and dict(caps), algorithm, spill))
        return self._branch(edit, plan, position, pools=pools)

    def applying(self, records: RecordsLike) -> Trace:
        """Schedule the kernels that have tuning records by those, and the others as before."""
        best = best_records(load_records(records)).values()
        tuned, position = ApplyRecords(self.target, best, False), self.scheduling_position
        edit = Edit("applying", ([each.to_json() for each in tuned.records.values()],))
        return self._branch(edit, [*self._plan[:position], tuned, *self._plan[position:]], position)

    def forbidding_fusion(self, value: str) -> Trace:
        """Keep the value of that name out of its readers' kernel, so that it goes to memory."""
        position = self.position_of("FuseOps")
        graphs = self._module_before(position).graphs
        if not any(each.name == value for graph in graphs for each in graph.producers()):
            raise UnknownNameError(
                f"No value is called {value!r} when FuseOps starts.",
                remedy="Take the name from the IR before that step.",
            )
        unfused = (*self.context.config[UNFUSED], value)
        return self._with_unfused(Edit("forbidding_fusion", (value,)), unfused)

    def allowing_fusion(self, value: str) -> Trace:
        """Let FuseOps decide again about a value whose fusion was forbidden."""
        forbidden = self.context.config[UNFUSED]
        if value not in forbidden:
            raise UnknownNameError(
                f"The fusion of {value!r} is not forbidden.",
                remedy=f"Forbidden: {', '.join(map(str, forbidden)) or 'none'}.",
            )
        unfused = tuple(name for name in forbidden if name != value)
        return self._with_unfused(Edit("allowing_fusion", (value,)), unfused)

    def _with_unfused(self, edit: Edit, values: tuple[str, ...]) -> Trace:
        context = copy(self.context)
        context.config = {**context.config, UNFUSED: values}
        return self._branch(edit, self._plan, self.position_of("FuseOps"), context)

    def _with_passes(self, edit: Edit, added: list[Pass], after: StepRef | None) -> Trace:
        position = self._position_after(after)
        return self._branch(edit, self._plan[:position] + added + self._plan[position:], position)

    def _branch(
        self,
        edit: Edit,
        plan: list[Pass],
        position: int,
        context: PassContext | None = None,
        targets: Targets | None = None,
        pools: Pools | None = None,
    ) -> Trace:
        """`position` is the first place at which `plan` may act differently."""
        branch = Trace(
            self.source, targets or self.targets, context or self.context, plan, pools or self.pools
        )
        branch.parent, branch.edit, branch._memo = self, edit, self._memo
        branch._ends = self._ends[:position]
        branch.steps = self.steps[: max(branch._ends, default=0)]
        branch.reused_steps = len(branch.steps)
        with branch.context:
            return branch.run(branch.context)
