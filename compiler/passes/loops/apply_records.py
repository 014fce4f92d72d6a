"""Schedule each kernel that has a tuning record with the knobs that were measured to be best.

The strategies are those of ScheduleKernels, which runs next and takes the other kernels. If a
record asks for another width of tile, the kernel's weights are packed again to match.

It is in the pipeline only when a build is given records. The kernel cache looks at kernels after
it, so an entry for a tuned kernel is named by its tuned loops.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

from tensorglass.compiler.diagnostics.report import Remark, record_remark
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.records.history import warn_of_default
from tensorglass.compiler.records.record import Key, Record, processor_of
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.strategies.knobs import InstantiationError, Knobs
from tensorglass.compiler.strategies.panels import Panels
from tensorglass.compiler.strategies.tunable import Tunable, find_tunables
from tensorglass.compiler.target import Target


class ApplyRecords(Pass):
    info = PassInfo("ApplyRecords", opt_level=1)

    def __init__(self, target: Target, records: Iterable[Record], expects_all: bool = True) -> None:
        self.target, self.expects_all = target, expects_all
        self.records = {each.key: replace(each, features={}) for each in records}
        self._warned: set[Key] = set()

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        kernels, repacking = [], {}
        for tunable, _ in find_tunables(module, self.target):
            name, key = tunable.kernel.name, (processor_of(tunable.target), tunable.workload)
            if key not in self.records:
                if self.expects_all:
                    self._warn_once(name, key)
                continue
            schedule = partial(_scheduled, tunable, self.records[key])
            try:
                kernel, panels = remembered((self, key), schedule, tunable.kernel)
            except (InstantiationError, ScheduleError) as refusal:
                self._warn_once(name, key, refusal.cause)
                continue
            kernels.append(kernel)
            if panels:
                repacking[name] = panels
        return _with_repacked_weights(module, repacking).with_functions(kernels)

    def _warn_once(self, name: str, key: Key, why_stale: str = "") -> None:
        if key not in self._warned:
            self._warned.add(key)
            warn_of_default(name, key, why_stale)


def _scheduled(tunable: Tunable, record: Record) -> tuple[Kernel, Panels | None]:
    kernel, knobs = tunable.kernel, Knobs(record.knobs)
    schedule = tunable.schedule(knobs)
    knobs.require_accepted()
    calls = ".".join([f"Schedule({kernel.name})", *map(str, schedule.steps)])
    message = f"Scheduled with the tuned knobs {dict(record.knobs)}: {calls}"
    record_remark(Remark(message, kernel.origins, "schedule", kernel.name, is_taken=True))
    return schedule.kernel, tunable.new_panels(knobs)


def _with_repacked_weights(module: IRModule, repacking: dict[str, Panels]) -> IRModule:
    @cache  # tied weights stay tied, if their kernels agree
    def repacked(weights: Constant, panels: Panels) -> Constant:
        pack = partial(panels.repacked, weights.data)
        return Constant(weights.name, remembered((weights, panels), pack))

    def call(binding: Binding) -> Binding:
        if binding.op.functions and (panels := repacking.get(binding.op.name)):
            args = list(binding.args)
            weights = args[panels.position]
            assert isinstance(weights, Constant)
            args[panels.position] = repacked(weights, panels)
            return replace(binding, args=tuple(args))
        return binding

    graphs = module.graphs if repacking else []
    return module.with_functions(replace(g, bindings=tuple(map(call, g.bindings))) for g in graphs)
