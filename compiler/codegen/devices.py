"""What code generation does for devices: it checks that each can hold and run what it is given."""

from dataclasses import replace

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer
from tensorglass.compiler.codegen.ptx.build import build_for_cuda
from tensorglass.compiler.codegen.simulation import simulated
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.accesses import allocated_buffers
from tensorglass.compiler.ir.graph import FunctionRef, GraphFunction
from tensorglass.compiler.ir.kernel_verifier import verify_kernel
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant, TensorType, Value
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.loops.flatten_buffers import FlattenBuffers
from tensorglass.compiler.passes.loops.insert_checks import with_checks
from tensorglass.compiler.passes.loops.verify_gpu_limits import verify_gpu_kernel
from tensorglass.compiler.target import Target
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.devices import GLOBAL, device_kind, gpusim
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.processor import Processor


def target_of(kernel: Kernel, host: Target) -> Target:
    return Target(kernel.target) if kernel.target else host


def check_devices(module: IRModule, host: Target) -> None:
    for function in module.graphs:
        with located_at(function.origins):
            _check_values(function, module)
    for kernel in module.kernels:
        with located_at(kernel.origins):
            _check_kernel(kernel, target_of(kernel, host), host)


def _check_values(function: GraphFunction, module: IRModule) -> None:
    for binding in function.bindings:
        with located_at(binding.origins):
            for value in binding.results:
                _check_value(value)
            callee = module[binding.op.name] if isinstance(binding.op, FunctionRef) else None
            buffers = callee.params if isinstance(callee, Kernel) else ()
            for buffer, each in zip(buffers, (*binding.args, *binding.results), strict=False):
                scope = "" if isinstance(each, Constant) else each.place.memory_scope or GLOBAL
                if buffer.scope and scope and buffer.scope != scope:
                    raise DiagnosticError(
                        f"{binding.op.name} wants {each.name} in {buffer.scope}, not in {scope}.",
                        remedy="Run PlanDevices again after the pass that sets a kernel's scopes.",
                    )
    for param in function.params:
        _check_value(param)


def _check_value(value: Value) -> None:
    if value.place.device_type is not None:
        _check_scope(value.place.device_type, value.place.memory_scope, value.name, [value.type])


def _check_kernel(kernel: Kernel, target: Target, host: Target) -> None:
    if target.processor.architecture != host.processor.architecture:
        raise DiagnosticError(
            f"The target {target.description!r} of {kernel.name} does not fit the device, "
            f"whose processor is {host.processor.architecture}.",
            remedy="All the kernels of a program run in one process. Give them one architecture.",
        )
    if target.gpu:  # a pass may have changed it since it was verified
        verify_gpu_kernel(kernel, target.gpu)
        return
    by_scope: dict[str, dict[str, Buffer]] = {}
    for buffer in allocated_buffers(kernel.body):
        # On the CPU, whatever a kernel allocates is on its stack, under any name.
        if buffer.scope not in PRIVATE_SCOPES and target.kind != host.kind:
            by_scope.setdefault(buffer.scope, {})[buffer.name] = buffer
    for scope, buffers in by_scope.items():
        types = [
            TensorType(each.shape, each.dtype.replace("index", "i64")) for each in buffers.values()
        ]
        _check_scope(target.kind, scope, f"{kernel.name}, for {', '.join(buffers)},", types)


def _check_scope(kind: str, scope: str, subject: str, types: list[TensorType]) -> None:
    device = device_kind(kind)
    if problem := device.why_no_scope(scope):
        remedy = "Choose one of those, or describe a device of your own with tg.register_device."
        raise DiagnosticError(problem, remedy=remedy)
    needed = sum(size for each in types if isinstance(size := each.nbytes, int))
    if (capacity := device.scopes.get(scope)) is not None and needed > capacity:
        raise DiagnosticError(
            f"{subject} needs {needed:,} bytes, but the {scope} of {kind} has {capacity:,}.",
            remedy="Keep it in global memory, or bring it in a tile at a time.",
        )


def built_by_target(kernel: Kernel, target: Target) -> Kernel | vm.Kernel:
    """What a target's own build function makes of a kernel, if it has one."""
    if target.kind == gpusim.name:
        return simulated(kernel)
    if target.gpu:
        return build_for_cuda(kernel, target.gpu)
    if target.backend.build is None:
        return kernel
    made = target.backend.build(kernel, target)
    if callable(made):
        text = f"; {kernel.name} is a Python function, made by the target {target.kind}\n"
        return vm.Kernel(kernel.name, "", b"", text, driver=made, outputs=len(kernel.outputs))
    if isinstance(made, Kernel) and _interface(made) == _interface(kernel):
        verify_kernel(made)
        checked = kernel if made == kernel else with_checks(replace(made, name=kernel.name))
        [flat] = FlattenBuffers.transform_module(IRModule([checked]), PassContext()).kernels
        return flat
    raise BadTypeError(
        f"The build function of {target.kind} returned {type(made).__name__} for {kernel.name}.",
        remedy="Return a kernel with the same parameters and sizes, or a Python function.",
    )


def _interface(kernel: Kernel) -> object:
    return kernel.input_types, kernel.result_types, kernel.sizes


def processor_for_all(module: IRModule, host: Target) -> Processor:
    """The host's, with any feature that another kernel's target adds."""
    own = host.processor
    targets = {target_of(kernel, host) for kernel in module.kernels}
    extra = {f for each in targets for f in each.processor.enabled_features} - own.enabled_features
    return replace(
        own, features=",".join([own.features, *(f"+{f}" for f in sorted(extra))]).strip(",")
    )
