"""`tg.playground`: the schedule playground alone, for a user's own kernel or schedule."""

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.target import Target
from tensorglass.workbench.widgets.explorer import Explorer, explore


def playground(
    program: Schedule | Function | IRModule | Trace, target: Target | str | None = None
) -> Explorer:
    """Try schedules on a kernel, and see their loops, their accesses and their times."""
    return explore(program, target, views="playground")
