"""An exercise whose answer schedules a kernel."""

from collections.abc import Callable, Iterator
from typing import Any

from tensorglass.compiler.driver.build import lower
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.workbench.course.base import smaller_given
from tensorglass.workbench.course.kinds.programs import (
    ProgramExercise,
    difference,
    subject_of,
    values_shown,
)


class ScheduleExercise(ProgramExercise):
    """The answer takes a `Schedule`, and returns one with more steps. `goal` takes both kernels."""

    def __init__(
        self,
        name: str,
        *,
        goal: Callable[[Kernel, Kernel], str | None],
        target: str = "cpu",
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self._goal, self.target = goal, target

    def prepare(self, given: Any) -> Case:
        case = super().prepare(given)
        if not isinstance(kernel := subject_of(case), Kernel):
            raise BadValueError("A case of a ScheduleExercise must be one kernel.", self.name)
        return Case(case.module.with_functions([Schedule(kernel).kernel]), case.inputs)

    def attempt(self, answer: Any, case: Case) -> Any:
        return answer(self.do_nothing(case))

    def do_nothing(self, case: Case) -> Schedule:
        return Schedule(case.module.kernels[0])

    def validity(self, case: Case, result: Any) -> str | None:
        if not isinstance(result, Schedule):
            return f"The answer must return a Schedule, but returned a {type(result).__name__}."
        if result.start != case.module.kernels[0]:
            return "The schedule must start from the kernel that it was given."
        try:
            lower(_scheduled(case, result), self.target)
        except Error as error:
            return f"{error.cause} {error.remedy}".strip()
        return None

    def equivalence(self, case: Case, result: Schedule) -> str | None:
        return difference(case, _scheduled(case, result))

    def goal(self, case: Case, result: Schedule) -> str | None:
        return self._goal(result.start, result.kernel)

    def smaller(self, case: Case) -> Iterator[Case]:
        """A kernel cannot be cut down without renaming its loops, so try the smaller given ones."""
        return smaller_given(self, case, _elements)

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        if self.validity(case, result):
            return {}
        steps = {"Steps": "\n".join(map(str, result.steps))} if result.steps else {}
        return steps | values_shown(case, _scheduled(case, result))

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule | None]:
        after = IRModule([result.kernel]) if isinstance(result, Schedule) else None
        return IRModule(case.module.kernels), after


def _scheduled(case: Case, schedule: Schedule) -> IRModule:
    return case.module.with_functions([schedule.kernel])


def _elements(case: Case) -> int:
    return sum(each.size for each in case.inputs)
