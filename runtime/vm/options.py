"""Check what a virtual machine is constructed with."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from tensorglass.runtime.core.allocators import ALLOCATOR_KINDS, Allocator
from tensorglass.runtime.core.devices import (
    GLOBAL,
    Device,
    Location,
    cpu,
    cuda,
    device_kind,
    gpusim,
    parse_location,
)
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.processor import why_host_cannot_run
from tensorglass.runtime.cpu.thread_pool import MAX_THREADS, default_thread_count
from tensorglass.runtime.cuda.allocators import GPU_ALLOCATOR_KINDS
from tensorglass.runtime.cuda.gpu import Gpu
from tensorglass.runtime.executable import Executable


def check_executable(executable: object) -> None:
    if not isinstance(executable, Executable):
        raise BadTypeError(
            f"A VirtualMachine runs an Executable, but got {type(executable).__name__}.",
            remedy="Make one with tg.compile(module) or tg.load(path).",
        )
    reason = why_host_cannot_run(executable.processor)
    if reason is not None:
        raise BadValueError(
            f"The executable needs another processor: {reason}.",
            remedy='Compile the model with target="cpu" on this machine.',
        )


def device_list(given: object, executable: Executable) -> tuple[Device, ...]:
    devices: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not devices:
        raise BadValueError("The list of devices is empty.", remedy="Pass tg.cpu().")
    for device in devices:
        if not isinstance(device, Device):
            raise BadTypeError(f"{device!r} is not a device.", remedy="Pass tg.cpu().")
    # Shapes live on the host, so it is always there.
    distinct = tuple(dict.fromkeys([*devices, cpu(0)]))
    for needed in executable.devices:
        if needed not in distinct:
            raise BadValueError(
                f"The executable needs the device {needed}, which is not in the list.",
                remedy=f"Add {needed!r} to the devices, or pass executable.devices.",
            )
    _check_kernels(executable, distinct[0])
    return distinct


def _check_kernels(executable: Executable, primary: Device) -> None:
    """CPU code cannot read a GPU's memory, and must not pass for simulated GPU code."""
    if primary.kind in (cuda.name, gpusim.name) and not executable.locations:
        raise BadValueError(
            f"The executable was compiled for the CPU, and cannot run on {primary}.",
            remedy=f'Compile with target="{primary.kind}".',
        )
    is_ptx = {kernel.name: kernel.gpu is not None for kernel in executable.kernels}
    for call in (call for function in executable.functions for call in function.calls):
        device = parse_location(call.device).device if call.device else primary
        if call.function in is_ptx and is_ptx[call.function] != (device.kind == cuda.name):
            cause = f"The kernel {call.function} was not compiled for {device}."
            raise BadValueError(cause, remedy="Pass executable.devices as the devices.")


def make_allocators(
    devices: tuple[Device, ...], executable: Executable, memory_cfg: object
) -> dict[Location, Allocator]:
    """One for each memory of each device. That of the primary device's main memory comes first."""
    if memory_cfg is None:
        memory_cfg = {}
    if isinstance(memory_cfg, str):
        memory_cfg = dict.fromkeys(devices, memory_cfg)
    if not isinstance(memory_cfg, Mapping):
        raise BadTypeError(
            f"memory_cfg cannot be of type {type(memory_cfg).__name__}.",
            remedy='Pass None, "naive", "pooled", or a dict from devices to those two.',
        )
    for device, kind in memory_cfg.items():
        if device not in devices:
            raise BadValueError(f"memory_cfg names {device!r}, which is not in {list(devices)}.")
        if not isinstance(kind, str) or kind not in ALLOCATOR_KINDS:
            raise BadValueError(f"{kind!r} is not an allocator.", remedy='Use "naive" or "pooled".')
    for location in executable.locations:
        if problem := device_kind(location.device.kind).why_no_scope(location.scope):
            raise BadValueError(problem, remedy="Register the device as it was when compiling.")
    return {
        Location(device, scope): _allocator(device, scope, memory_cfg.get(device))
        for device in devices
        for scope in dict.fromkeys([GLOBAL, *device_kind(device.kind).scopes])
    }


def _allocator(device: Device, scope: str, wanted: str | None) -> Allocator:
    kind = device_kind(device.kind)
    if kind is cuda:
        return GPU_ALLOCATOR_KINDS[wanted or "pooled"](Gpu(device))
    if kind.allocator and wanted is None:
        allocator = kind.allocator(device, scope)
        if not isinstance(allocator, Allocator):
            cause = f"The allocator function of {kind.name} returned {allocator!r}."
            raise BadTypeError(cause, remedy="Return a tg.Allocator or a tg.PooledAllocator.")
    else:
        allocator = ALLOCATOR_KINDS[wanted or "pooled"](device)
    allocator.scope = scope
    if (capacity := kind.scopes.get(scope)) is not None:
        allocator.limit = min(allocator.limit, capacity)
    return allocator


def thread_count(threads: object) -> int:
    if threads is None:
        return default_thread_count()
    if not isinstance(threads, Integral) or isinstance(threads, bool):
        raise BadTypeError(f"threads must be an integer or None, not {threads!r}.")
    if not 1 <= int(threads) <= MAX_THREADS:
        raise BadValueError(f"threads must be from 1 to {MAX_THREADS}, but is {threads}.")
    return int(threads)
