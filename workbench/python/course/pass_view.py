"""A counterexample in the pass view. It is read from text: the student's code is not run again."""

from typing import Any

import numpy as np

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.report import Rewrite
from tensorglass.compiler.driver.editing import with_old_origins
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes import PassInfo
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import FunctionPass
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.target import as_targets
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import BadValueError, Error, FormatError
from tensorglass.workbench.course.report import Counterexample, Report
from tensorglass.workbench.widgets.explorer import Explorer, explore

_STEP = "your answer"


def pass_view(report: Report) -> Explorer:
    failure = report.failure
    if failure is None or not failure.before:
        raise BadValueError(
            f"The report on {report.exercise} has no program to show.",
            remedy="Print the report to read it.",
        )
    constants = {name: _array(stored) for name, stored in failure.constants.items()}
    before = after = parse(failure.before, constants, source_name="counterexample")
    lines = max(failure.before.count("\n"), failure.after.count("\n"))
    if failure.failed == "validity":
        return explore(_failed_trace(before, failure), views=["pipeline", "diff"])
    if failure.after:
        changed = parse(
            failure.after, constants, source_name="after your answer"
        ).functions.values()
        after = IRModule(with_old_origins(f, before.functions.get(f.name)) for f in changed)
    rewrites = tuple(Rewrite(rule, old, new) for rule, old, new in failure.rewrites)
    step = PassRecord(_STEP, before, after, 0, (), rewrites)
    return explore(Trace.of_one_step(step), views="diff")._fit_to(lines)


def _failed_trace(before: IRModule, failure: Counterexample) -> Trace:
    """With no valid result there is no diff, so the answer shows as a pass that failed."""

    def fail(module: IRModule) -> IRModule:
        made = f"\n\nIt returned:\n{failure.after}" if failure.after else ""
        raise Error(failure.message + made)

    context, targets = PassContext(), as_targets("cpu")
    plan = [FunctionPass(PassInfo(_STEP), IRModule, fail), GenerateCode(targets.host)]
    return Trace(before, targets, context, plan).run(context)


def _array(stored: Any) -> Array:
    try:
        dtype, shape, digits = stored
        return np.frombuffer(bytes.fromhex(digits), to_numpy(dtype)).reshape(shape)
    except (KeyError, TypeError, ValueError):
        raise FormatError("A constant of this report is damaged.") from None
