"""Check what a virtual machine is constructed with."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from tensorglass.runtime.core.allocators import ALLOCATOR_KINDS, Allocator
from tensorglass.runtime.core.devices import Device, cpu
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.processor import why_host_cannot_run
from tensorglass.runtime.cpu.thread_pool import MAX_THREADS, default_thread_count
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
    for needed in executable.named_devices():
        if needed not in distinct:
            raise BadValueError(
                f"The executable needs the device {needed}, which is not in the list.",
                remedy=f"Add tg.{needed!r} to the devices.",
            )
    return distinct


def make_allocators(devices: tuple[Device, ...], memory_cfg: object) -> dict[Device, Allocator]:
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
    return {device: ALLOCATOR_KINDS[memory_cfg.get(device, "pooled")](device) for device in devices}


def thread_count(threads: object) -> int:
    if threads is None:
        return default_thread_count()
    if not isinstance(threads, Integral) or isinstance(threads, bool):
        raise BadTypeError(f"threads must be an integer or None, not {threads!r}.")
    if not 1 <= int(threads) <= MAX_THREADS:
        raise BadValueError(f"threads must be from 1 to {MAX_THREADS}, but is {threads}.")
    return int(threads)
