"""Give each lowered kernel its default schedule: tiles, vectors and threads.

Before:                                 After:
    for i in range(64):                     for step in range(8):
        y[i] = exp(x[i])                        for lane in vectorized(8):
                                                    y[step * 8 + lane] = exp(x[step * 8 + lane])

A schedule changes the order of the work, and marks loops. Later passes carry the marks out.

The strategies in compiler/strategies choose the steps. The remark on each kernel lists them, and
`tg.Schedule(kernel)` accepts the very same calls. Kernels that a user wrote are left as they are,
unless they are for a GPU and bind no loop.
"""

from dataclasses import dataclass, replace
from functools import partial

from tensorglass.compiler.diagnostics.report import Remark, record_remark
from tensorglass.compiler.ir.gpu import has_bound_loops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies.default import default_schedule
from tensorglass.compiler.strategies.gpu.default import gpu_schedule
from tensorglass.compiler.strategies.nest import explain
from tensorglass.compiler.target import Target, as_target, gpu_of
from tensorglass.runtime.core.errors import BadTypeError


@dataclass(frozen=True)
class ScheduleKernels(Pass):
    """Apply the target's default schedule to each kernel that asks for it."""

    target: Target | str = "cpu"
    info = PassInfo("ScheduleKernels", opt_level=1)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        waiting = [kernel for kernel in module.kernels if _needs_schedule(kernel)]
        return module.with_functions(
            remembered(self, partial(self._schedule, k), k) for k in waiting
        )

    def _schedule(self, kernel: Kernel) -> Kernel:
        naive = replace(kernel, auto_schedule=False)
        if kernel.auto_schedule and kernel.outputs[0].size == 0:
            return replace(naive, body=())
        target = Target(kernel.target) if kernel.target else as_target(self.target)
        try:
            strategy, schedule = _targets_own(kernel, target) or default_schedule(kernel, target)
        except ScheduleError as refusal:
            explain(kernel, "schedule", False, f"keeps its naive loops. {refusal.cause}")
            return naive
        calls = ".".join([f"Schedule({kernel.name})", *map(str, schedule.steps)])
        message = f"Scheduled with {strategy}: {calls}"
        record_remark(Remark(message, kernel.origins, "schedule", kernel.name, is_taken=True))
        return schedule.kernel


def _needs_schedule(kernel: Kernel) -> bool:
    """On a GPU, plain loops would run on one thread, whoever wrote them."""
    is_unbound = gpu_of(kernel.target) is not None and not has_bound_loops(kernel.body)
    return kernel.auto_schedule or (is_unbound and bool(kernel.body))


def _targets_own(kernel: Kernel, target: Target) -> tuple[str, Schedule] | None:
    """A target that builds its own code, and has no schedule of its own, gets naive loops."""
    if target.gpu:
        return gpu_schedule(kernel, target.gpu)
    backend = target.backend
    if backend.schedule is None:
        return ("no steps", Schedule(kernel)) if backend.build else None
    schedule = backend.schedule(kernel)
    if schedule is not None and (
        not isinstance(schedule, Schedule) or schedule.start != Schedule(kernel).start
    ):
        raise BadTypeError(
            f"The schedule function of {target.kind} did not schedule {kernel.name}.",
            remedy="Start from tg.Schedule(kernel), or return None for the default schedule.",
        )
    return None if schedule is None else (f"the strategy of {target.kind}", schedule)
