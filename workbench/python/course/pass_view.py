"""A counterexample in the pass view. It is read from text: the student's code is not run again."""

from typing import Any

import numpy as np

from tensorglass.compiler.diagnostics.report import Rewrite
from tensorglass.compiler.driver.editing import with_old_origins
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import BadValueError, FormatError
from tensorglass.workbench.course.report import Report
from tensorglass.workbench.widgets.explorer import Explorer, explore


def pass_view(report: Report) -> Explorer:
    failure = report.failure
    if failure is None or not failure.before:
        raise BadValueError(
            f"The report on {report.exercise} has no program to show.",
            remedy="Print the report to read it.",
        )
    constants = {name: _array(stored) for name, stored in failure.constants.items()}
    before = after = parse(failure.before, constants, source_name="counterexample")
    if failure.after and failure.failed != "validity":
        changed = parse(
            failure.after, constants, source_name="after your answer"
        ).functions.values()
        after = IRModule(with_old_origins(f, before.functions.get(f.name)) for f in changed)
    rewrites = tuple(Rewrite(rule, old, new) for rule, old, new in failure.rewrites)
    step = PassRecord("your answer", before, after, 0, (), rewrites)
    lines = max(failure.before.count("\n"), failure.after.count("\n"))
    return explore(Trace.of_one_step(step), views="diff")._fit_to(lines)


def _array(stored: Any) -> Array:
    try:
        dtype, shape, digits = stored
        return np.frombuffer(bytes.fromhex(digits), to_numpy(dtype)).reshape(shape)
    except (KeyError, TypeError, ValueError):
        raise FormatError("A constant of this report is damaged.") from None
