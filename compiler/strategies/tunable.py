"""A lowered kernel as something to tune: a name that outlasts the build, and its knobs."""

import hashlib
from dataclasses import dataclass, replace

from tensorglass.compiler.ir.accesses import accesses, allocated_buffers, replace_buffers
from tensorglass.compiler.ir.graph import Binding, FunctionRef
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies.default import default_schedule
from tensorglass.compiler.strategies.gpu.default import gpu_schedule
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.strategies.panels import Panels, find_panels, with_panels
from tensorglass.compiler.strategies.register_tile import choose_vectors
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.once import cached_property

BUILT_IN = "builtin"  # in a workload, where the name of a user's template would stand


@dataclass(frozen=True)
class Tunable:
    kernel: Kernel
    target: Target
    constants: tuple[int, ...]  # the positions of the inputs that are weights in every call

    @cached_property
    def workload(self) -> tuple[str, ...]:
        """Equal for kernels that differ only in their names, in whichever model they are."""
        kernel = self.kernel
        buffers = dict.fromkeys([*kernel.params, *allocated_buffers(kernel.body)])
        renamed = {each: replace(each, name=f"b{at}") for at, each in enumerate(buffers)}
        inputs, outputs = (
            tuple(renamed[each] for each in side) for side in (kernel.inputs, kernel.outputs)
        )
        nameless = Kernel("kernel", inputs, outputs, replace_buffers(kernel.body, renamed))
        digest = hashlib.sha256(f"{nameless}{self.constants}".encode()).hexdigest()[:16]
        return BUILT_IN, ", ".join(map(str, kernel.input_types + kernel.result_types)), digest

    def schedule(self, knobs: Knobs) -> Schedule:
        if self.target.gpu:
            return gpu_schedule(self.kernel, self.target.gpu, knobs)[1]
        panels = self.new_panels(knobs)
        kernel = with_panels(self.kernel, panels) if panels else self.kernel
        return default_schedule(kernel, self.target, knobs)[1]

    def new_panels(self, knobs: Knobs) -> Panels | None:
        """How the weights must be packed again for these knobs, if at all."""
        if self.target.gpu or (panels := find_panels(self.kernel, self.constants)) is None:
            return None
        lanes = self.target.lanes(self.kernel.inputs[panels.position].dtype)
        if panels.width % lanes:
            return None
        width = lanes * choose_vectors(knobs, panels.width // lanes, self.target)
        return None if width == panels.width else replace(panels, width=width)


def find_tunables(module: IRModule, host: Target) -> list[tuple[Tunable, list[Binding]]]:
    """The kernels that reduce and wait for a built-in strategy, each with its calls."""
    calls: dict[str, list[Binding]] = {}
    for binding in (binding for graph in module.graphs for binding in graph.bindings):
        if isinstance(binding.op, FunctionRef):
            calls.setdefault(binding.op.name, []).append(binding)
    found = []
    for kernel in module.kernels:
        if not kernel.auto_schedule or kernel.name not in calls or kernel.outputs[0].size == 0:
            continue
        target = Target(kernel.target) if kernel.target else host
        has_own_way = target.backend.schedule or target.backend.build
        if not has_own_way and any(each.reduction for each in accesses(kernel.body)):
            columns = enumerate(zip(*(call.args for call in calls[kernel.name]), strict=True))
            constants = [at for at, args in columns if all(isinstance(a, Constant) for a in args)]
            found.append((Tunable(kernel, target, tuple(constants)), calls[kernel.name]))
    return found
