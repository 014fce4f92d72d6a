"""One run of a plan, with its steps: which pass made which, and the module between any two.

The *plan* is the list of passes. A *position* is a place in it, and a *step* is one pass's record.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.progress import showing_progress
from tensorglass.compiler.driver.editing import EditIR
from tensorglass.compiler.driver.pipeline import Pipeline
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import Memo, remembering_in
from tensorglass.compiler.passes.infrastructure.records import PassRecord, record_passes
from tensorglass.compiler.passes.loops.apply_records import ApplyRecords
from tensorglass.compiler.passes.loops.schedule_kernels import ScheduleKernels
from tensorglass.compiler.passes.memory.plan_memory import MemoryPlanner
from tensorglass.compiler.passes.memory.pools import NO_POOLS, Pools
from tensorglass.compiler.passes.memory.report import MemoryReport, report_of, report_replanned
from tensorglass.compiler.passes.placement.place_operators import PlaceOperators
from tensorglass.compiler.target import Targets
from tensorglass.runtime.core.display import Displayable
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.executable import Executable

StepRef = int | str  # an index into `steps`, or the name of the first such step


@dataclass(frozen=True)
class Failure:
    name: str  # of the pass that raised
    error: BaseException


class PlanRun(Displayable):
    def __init__(
        self,
        source: IRModule,
        targets: Targets,
        context: PassContext,
        plan: Sequence[Pass],
        pools: Pools = NO_POOLS,
    ) -> None:
        self.source = source
        self.targets = targets
        self.target = targets.host
        self.pools = pools
        self.context = copy(context)
        self.context.instruments = ()  # they belong to their block, and branches outlive that
        self.steps: tuple[PassRecord, ...] = ()
        self.failure: Failure | None = None
        self.is_running = True
        # Each has a GenerateCode of its own, which holds its executable.
        self._generate = GenerateCode(self.target, pools)
        self._plan = [*plan[:-1], self._generate]
        # For each pass of the plan that has run, how many steps there were by then. One pass can
        # make several steps, if it is a Sequential, or none, if an instrument refused it.
        self._ends: list[int] = []
        self._memo: Memo = {}

    def run(self, context: PassContext) -> Self:
        """Run what is left of the plan."""
        kept = self.steps

        def note_progress() -> None:
            self.steps = (*kept, *records)
            self._ends.append(len(self.steps))
            self._announce()

        self._announce()
        pipeline = Pipeline(self._plan[len(self._ends) :], note_progress)
        try:
            with (
                record_passes() as records,
                remembering_in(self._memo),
                showing_progress("Compiling"),
            ):
                pipeline.run_instrumented(kept[-1].after if kept else self.source, context)
        except BaseException as error:
            running = self._plan[min(len(self._ends), len(self._plan) - 1)]
            self.failure = Failure(getattr(error, "pass_name", running.info.name), error)
            if not isinstance(error, Exception | SystemExit):
                raise
        finally:
            self.steps, self.is_running = (*kept, *records), False
            self._announce()
        return self

    def _announce(self) -> None:
        """Called when it starts, after each of its steps, and when it ends."""

    @property
    def has_code(self) -> bool:
        return not self.is_running and not self.failure and hasattr(self._generate, "executable")

    @property
    def executable(self) -> Executable:
        """Raises the error that ended the compilation, if one did."""
        if self.failure:
            raise self.failure.error
        if not hasattr(self._generate, "executable"):
            raise BadValueError("This trace has not generated code.", remedy="Use tg.trace.")
        return self._generate.executable

    @property
    def memory(self) -> MemoryReport:
        """The plan of memory, or its nearest miss if the buffers did not fit."""
        position = self.planning_position
        if self.failure and len(self._ends) < position:
            raise self.failure.error
        if self.failure and len(self._ends) == position < len(self._plan) - 1:
            return report_replanned(self._module_before(position), self.pools, self.target)
        return report_of(self._module_before(len(self._plan) - 1), self.pools)

    @property
    def plan(self) -> list[tuple[Pass, range]]:
        """Each pass, with the indices of the steps that it made: none, if it has not run."""
        ends = [0, *self._ends, *[len(self.steps)] * (len(self._plan) - len(self._ends))]
        return [(each, range(ends[i], ends[i + 1])) for i, each in enumerate(self._plan)]

    @property
    def step_names(self) -> list[str]:
        """The pass that failed, if one did, comes last."""
        return [each.name for each in self.steps] + ([self.failure.name] if self.failure else [])

    def pass_at(self, step: StepRef) -> Pass:
        """The pass that made a step, or that failed."""
        return self._plan[self.position_of(step)]

    def module_after(self, step: StepRef | None) -> IRModule:
        """What a pass that is inserted after this step would be given."""
        return self._module_before(self._position_after(step))

    @property
    def unplaced(self) -> IRModule:
        return self._module_before(self.placing_position)

    @property
    def unscheduled(self) -> IRModule:
        return self._module_before(self.scheduling_position)

    def position_of(self, step: StepRef) -> int:
        """The place in the plan of the pass that made a step, or of the one that failed."""
        names = self.step_names
        if isinstance(step, str) and step in names:
            step = names.index(step)
        if not isinstance(step, int) or not -len(names) <= step < len(names):
            known = ", ".join(dict.fromkeys(names))
            raise UnknownNameError(f"The trace has no step {step!r}.", remedy=f"Steps: {known}.")
        return sum(end <= step % len(names) for end in self._ends)

    def positions_of(self, step: StepRef) -> list[int]:
        """The places in the plan of all the passes of a name, or of the one that made a step."""
        if isinstance(step, str):
            return [at for at, each in enumerate(self._plan) if each.info.name == step]
        return [self.position_of(step)]

    @property
    def placing_position(self) -> int:
        """Before PlanDevices, but after any hand edit of a graph, which would undo the places."""
        position = self.position_of("PlanDevices")
        for at, each in enumerate(self._plan[: len(self._ends)]):
            if each.info.name == "LowerOperators":
                break
            if isinstance(each, EditIR):
                position = max(position, at + 1)
        while isinstance(self._plan[position], PlaceOperators):
            position += 1
        return position

    @property
    def scheduling_position(self) -> int:
        """The place in the plan of the first pass that schedules kernels."""
        for position, each in enumerate(self._plan):
            if isinstance(each, ApplyRecords | ScheduleKernels):
                return position
        cause = "This compilation leaves out ScheduleKernels, so it has no schedules to tune."
        raise BadValueError(cause, remedy="Choose a branch that has that pass.")

    @property
    def planning_position(self) -> int:
        """The place of PlanMemory in the plan, or else of GenerateCode."""
        planners = (at for at, each in enumerate(self._plan) if isinstance(each, MemoryPlanner))
        return next(planners, len(self._plan) - 1)

    def _position_after(self, step: StepRef | None) -> int:
        position = 0 if step is None else self.position_of(step) + 1
        if position == len(self._plan):
            raise BadValueError("Nothing can follow GenerateCode.", remedy="Name an earlier step.")
        return position

    def _module_before(self, position: int) -> IRModule:
        count = max(self._ends[:position], default=0)
        return self.steps[count - 1].after if count else self.source
