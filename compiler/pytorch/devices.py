"""Which device is meant, whether its target agrees, and what `Module.to` is asking for."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from tensorglass.compiler.target import Target
from tensorglass.compiler.target.backends import BACKENDS
from tensorglass.runtime.core.devices import DEVICE_KINDS, Device, cuda, parse_location
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, DeviceError
from tensorglass.runtime.core.processor import why_host_cannot_run
from tensorglass.runtime.cuda.discovery import find_card


def as_device(device: object) -> Device:
    """One of ours, from ours, PyTorch's or a name."""
    if not isinstance(device, Device | torch.device | str):
        raise BadTypeError(f"{device!r} is not a device.", remedy='Write device="cpu".')
    if str(device) == cuda.name and torch.cuda.is_available():
        return cuda(torch.cuda.current_device())
    return parse_location(str(device)).device


def device_of(tensors: Iterable[torch.Tensor]) -> Device | None:
    devices = list(dict.fromkeys(as_device(tensor.device) for tensor in tensors))
    if len(devices) > 1:
        cause = f"The tensors are on several devices: {', '.join(map(str, devices))}."
        raise BadValueError(cause, remedy="Move them to one.")
    return devices[0] if devices else None


def require_available(device: Device) -> None:
    if device.kind not in DEVICE_KINDS or device.kind not in BACKENDS:
        cause = f"The device {device} is unavailable: Tensorglass has no target for it."
        remedy = 'Use "cpu", or add a device with tg.register_device and tg.register_target.'
        raise BadValueError(cause, remedy=remedy)
    if device.kind == cuda.name:
        if not torch.cuda.is_available():
            cause = f"The device {device} is unavailable: this PyTorch finds no GPU."
            raise DeviceError(cause, remedy='Install a PyTorch with CUDA, or use "gpusim".')
        find_card(device)


def require_agreement(device: Device, description: str) -> None:
    if (kind := description.partition(" ")[0]) != device.kind:
        raise BadValueError(
            f"The target {description!r} makes code for {kind}, but the device is {device}.",
            remedy="Leave the target out, and it follows from the device.",
        )


def target_for(device: Device, target: Target | str | None) -> Target:
    description = target.description if isinstance(target, Target) else target
    if isinstance(description, str):
        require_agreement(device, description.strip())
    require_available(device)
    if description is None:
        description = find_card(device).target if device.kind == cuda.name else device.kind
    chosen = Target(description)
    if reason := why_host_cannot_run(chosen.processor):
        raise BadValueError(
            f"Code for {chosen.description!r} cannot run here: {reason}.",
            remedy="For another machine, use tg.compile(tg.from_torch(...), target=...).",
        )
    return chosen


def require_on(device: str, tensor: torch.Tensor, name: str) -> None:
    """All devices but CUDA's take their inputs from the host's memory."""
    is_cuda = device.startswith("cuda:")
    if not (str(tensor.device) == device if is_cuda else tensor.is_cpu):
        move = f'.to("{device}")' if is_cuda else ".cpu()"
        raise BadValueError(
            f"The input {name} is on {tensor.device}, but the compiled module is on {device}.",
            remedy=f"Move the input with {move}.",
        )


class _Probe(torch.Tensor):  # type: ignore[misc]
    """Notes where it is sent, and stays. So PyTorch itself need not support that device."""

    destination: Any = None

    def to(self, device: Any = None, dtype: Any = None, *_: Any, **__: Any) -> torch.Tensor:
        self.destination = device
        return torch.empty(0, dtype=dtype or self.dtype)

    def cpu(self) -> torch.Tensor:
        return self.to("cpu")

    def cuda(self, device: Any = None) -> torch.Tensor:
        return self.to(f"cuda:{device}" if isinstance(device, int) else device or "cuda")


def effect_of(
    convert: Callable[[torch.Tensor], torch.Tensor], dtype: torch.dtype
) -> tuple[Device | None, torch.dtype]:
    """Where a function that `Module.to` applies to each weight would send one, and as what."""
    probe = torch.empty(0, dtype=dtype).as_subclass(_Probe)
    result = convert(probe)
    destination = probe.destination if result.is_cpu else result.device
    return None if destination is None else as_device(destination), result.dtype
