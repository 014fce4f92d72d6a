"""A trial runs one pass on one case, and says what went wrong, if anything did."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.progress import listening_to_progress
from tensorglass.compiler.diagnostics.report import Rewrite, reporting
from tensorglass.compiler.driver.checking.cases import Case, run_case
from tensorglass.compiler.driver.checking.faults import Fault, compare, fault_of
from tensorglass.compiler.driver.checking.native import run_native
from tensorglass.compiler.driver.checking.stages import StandIns, with_stand_ins
from tensorglass.compiler.driver.checking.work import Work
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes.infrastructure.base import Pass, require_returned
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.records import inside_a_pass
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.vm.machine import self_contained


@dataclass(frozen=True, eq=False)
class Trial:
    case: Case
    fault: Fault | None = None
    after: IRModule | None = None  # None if the pass raised
    rewrites: tuple[Rewrite, ...] = ()
    expected: tuple[Array, ...] = ()
    actual: tuple[Array, ...] = ()


def apply_pass(guilty: Pass, context: PassContext, case: Case) -> Trial:
    """Only the pass and the verifier: nothing is interpreted."""
    # What the pass prints was seen once already, and there may be hundreds of trials.
    unheard = io.StringIO()
    with (
        redirect_stdout(unheard),
        redirect_stderr(unheard),
        listening_to_progress(lambda activity: None),
        context,
    ):
        try:
            with reporting(is_recording=True) as report, inside_a_pass():
                after = guilty.transform_module(case.module, context)
            require_returned(after, IRModule, guilty.info.name)
        except Exception as error:
            return Trial(case, fault_of("raises", error), None, tuple(report.rewrites))
    try:
        verify(after)
    except Exception as error:
        return Trial(case, fault_of("invalid IR", error), after, tuple(report.rewrites))
    return Trial(case, None, after, tuple(report.rewrites))


def run_trial(
    guilty: Pass, context: PassContext, case: Case, stand_ins: StandIns, activity: str
) -> Work[Trial]:
    """A case that is itself invalid, or cannot run, shows no fault of the pass."""
    yield activity
    try:
        verify(case.module)
    except Error:
        return Trial(case)
    trial = apply_pass(guilty, context, case)
    is_native = isinstance(guilty, GenerateCode)
    if trial.after and trial.after.functions == case.module.functions and not is_native:
        return trial

    def interpret(module: IRModule) -> Work[tuple[Array, ...]]:
        quick = Case(with_stand_ins(module, stand_ins), case.inputs)
        return (yield from run_case(quick, activity)).results

    try:
        trial = replace(trial, expected=(yield from interpret(case.module)))
    except Exception:
        return Trial(case)
    if trial.fault or trial.after is None:
        return trial
    try:
        if isinstance(guilty, GenerateCode):
            actual = run_native(self_contained(guilty.executable), case.inputs)
        else:
            actual = yield from interpret(trial.after)
    except Exception as error:
        return replace(trial, fault=fault_of("fails when run", error))
    return replace(trial, fault=compare(actual, trial.expected), actual=actual)
