"""An exercise whose answer is a pass."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes import Pass, PassInfo
from tensorglass.compiler.passes.infrastructure.base import as_pass, with_prerequisites
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import FunctionPass, Unit
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.workbench.course.judging.lines import line_that_made, noting_makers
from tensorglass.workbench.course.kinds.programs import ProgramExercise, difference, values_shown

_UNITS: dict[str, Unit] = {"graph": GraphFunction, "kernel": Kernel, "module": IRModule}


class PassExercise(ProgramExercise):
    """The answer is a pass, or a function from a `unit` to another. `goal` takes both modules."""

    def __init__(
        self,
        name: str,
        *,
        goal: Callable[[IRModule, IRModule], str | None],
        unit: str = "graph",
        **options: Any,
    ) -> None:
        if unit not in _UNITS:
            raise BadValueError(f"There is no unit {unit!r}.", name, f"Use {', '.join(_UNITS)}.")
        super().__init__(name, **options)
        self._goal, self._unit = goal, _UNITS[unit]

    def attempt(self, answer: Any, case: Case) -> IRModule:
        if not isinstance(answer, Pass | type):
            name = getattr(answer, "__name__", "answer")
            answer = FunctionPass(PassInfo(name), self._unit, answer)
        module = case.module
        with noting_makers(Binding, GraphFunction, Kernel):
            # Not the pass's own call, which would refuse invalid IR instead of showing it.
            for each in with_prerequisites(as_pass(answer)):
                module = each.transform_module(module, PassContext.current())
        return module

    def do_nothing(self, case: Case) -> IRModule:
        return case.module

    def validity(self, case: Case, result: Any) -> str | None:
        if not isinstance(result, IRModule):
            return f"The pass must return a module, but returned a {type(result).__name__}."
        if (error := _fault_in(result)) is None:
            return None
        line = next(filter(None, map(line_that_made, _suspects(result))), "")
        return f"{error.cause} {error.remedy}".strip() + f"\nThat was built at {line}" * bool(line)

    def equivalence(self, case: Case, result: IRModule) -> str | None:
        return difference(case, result)

    def goal(self, case: Case, result: IRModule) -> str | None:
        return self._goal(case.module, result)

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        return {} if self.validity(case, result) else values_shown(case, result)

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule | None]:
        return case.module, result if isinstance(result, IRModule) else None


def _fault_in(module: IRModule) -> Error | None:
    try:
        verify(module)
    except Error as error:
        return error
    return None


def _suspects(module: IRModule) -> list[object]:
    """The first binding that the verifier refuses, if there is one, and then the functions."""
    for function in module.graphs:
        others = module.with_functions(replace(f, bindings=(), results=()) for f in module.graphs)
        for count, binding in enumerate(function.bindings, start=1):
            start = replace(function, bindings=function.bindings[:count], results=())
            if not binding.op.functions and _fault_in(others.with_functions([start])):
                return [binding, function]
    return list(module.functions.values())
