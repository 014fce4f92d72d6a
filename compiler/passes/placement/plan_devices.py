"""Decide where each value lives, and copy it to wherever else it is wanted.

Before:                                     After:
    a = multiply(x, y)                          a: f32[4] @ "cpu:1" = multiply(x, y)
    b = on_device(a, device="cpu:1")            a_cpu0: f32[4] @ "cpu:0" = device_copy(a, ...)
    c = add(b, z)                               c: f32[4] @ "cpu:0" = add(a_cpu0, z)

An operator runs where its result is. compiler/placement has the rules and the solver.

Runs before InlineFunctions, since a function has one placement for all of its callers, and again
once there are kernels, whose buffers may ask for scopes. A program that names no place, and
defaults to the host, is left as it is: it runs on the machine's primary device.
"""

from dataclasses import dataclass

from tensorglass.compiler.diagnostics.report import Remark, record_remark
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.ir.virtual_device import ON_HOST, VirtualDevice
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.placement.planning import DevicePlan, default_device, mentions_places
from tensorglass.compiler.target import TargetsLike, as_targets

DEFAULT_DEVICE = "default_device"
register_config(
    DEFAULT_DEVICE,
    object,
    None,
    "The device of whatever nothing else places.",
    read=lambda device: str(VirtualDevice(device)),
)


@dataclass(frozen=True)
class PlanDevices(Pass):
    """Decide on which device and in which scope each value lives, and insert the copies."""

    target: TargetsLike = "cpu"
    info = PassInfo("PlanDevices", is_essential=True)

    def plan(self, module: IRModule, context: PassContext) -> DevicePlan:
        return DevicePlan(module, as_targets(self.target), self._default(context))

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        if self._default(context) == ON_HOST and not mentions_places(module):
            return module
        plan = self.plan(module, context)
        for copy in plan.copies:
            record_remark(Remark(str(copy), copy.origins, "placement", copy.name, is_taken=True))
        return plan.module

    def _default(self, context: PassContext) -> VirtualDevice:
        return default_device(
            as_targets(self.target), VirtualDevice(context.config[DEFAULT_DEVICE])
        )


def plan_devices(mod: IRModule | Function, target: TargetsLike = "cpu") -> DevicePlan:
    """Plan as `compile` would, and return the plan, which can be asked where and why."""
    module = as_module(mod)
    verify(module)
    plan = PlanDevices(target).plan(module, PassContext.current())
    if plan.error:
        raise plan.error
    return plan
