"""Give each lowered kernel its default schedule: tiles, vectors and threads.

The strategies in compiler/strategies choose the steps. The remark on each kernel lists them, and
`tg.Schedule(kernel)` accepts the very same calls. Kernels that a user wrote are left as they are.
"""

from dataclasses import dataclass, replace

from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.strategies.default import default_schedule
from tensorglass.compiler.target import Target, as_target


@dataclass(frozen=True)
class ScheduleKernels(Pass):
    target: Target | str = "cpu"
    info = PassInfo("ScheduleKernels", opt_level=1)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        return module.with_functions(self._schedule(k) for k in module.kernels if k.auto_schedule)

    def _schedule(self, kernel: Kernel) -> Kernel:
        naive = replace(kernel, auto_schedule=False)
        if not kernel.body:  # its result is empty
            return naive
        try:
            strategy, schedule = default_schedule(kernel, as_target(self.target))
        except ScheduleError as refusal:
            remark(f"{kernel.name} keeps its naive loops. {refusal.cause}", kernel.origins)
            return naive
        calls = ".".join([f"Schedule({kernel.name})", *map(str, schedule.steps)])
        remark(f"Scheduled with {strategy}: {calls}", kernel.origins)
        return schedule.kernel
