"""Find CuPy, the driver and the card, or say which is missing."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from tensorglass.runtime.core.devices import Device
from tensorglass.runtime.core.errors import DeviceError
from tensorglass.runtime.core.wording import counted

# The compute capabilities that code can be made for. A card runs the code of any older one too.
CAPABILITIES = (70, 75, 80, 86, 89, 90)

_SIMULATE = 'Without a GPU, use target="gpusim" and tg.gpusim().'
_NO_DEVICE = 100  # cudaErrorNoDevice


@dataclass(frozen=True)
class Card:
    name: str
    capability: int  # 86 stands for 8.6
    memory_bytes: int

    @property
    def target(self) -> str:
        """The one that suits it best."""
        return f"cuda -arch=sm_{max(each for each in CAPABILITIES if each <= self.capability)}"

    def __str__(self) -> str:
        return f"{self.name}, compute capability {self.capability / 10}"


def load_cupy() -> Any:
    try:
        return import_module("cupy")
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        problem = "is not installed" if is_absent else f"cannot be imported: {str(error).strip()}"
        raise DeviceError(
            f"CUDA needs CuPy, which {problem}.",
            remedy="Install tensorglass[cuda12] or tensorglass[cuda13], whichever CUDA version "
            f"nvidia-smi shows. {_SIMULATE}",
        ) from None


def count_cards() -> int:
    runtime = load_cupy().cuda.runtime
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status == _NO_DEVICE:
            return 0
        if not runtime.driverGetVersion():
            cause, remedy = "There is no NVIDIA driver.", f"Install one. {_SIMULATE}"
        else:
            cause = f"The NVIDIA driver cannot be used: {error}."
            remedy = "Update it, or install the CuPy for the CUDA version that nvidia-smi shows."
        raise DeviceError(cause, remedy=remedy) from None


def find_card(device: Device) -> Card:
    if device.id >= (count := count_cards()):
        cause = f"There is no device {device}: the driver sees {counted(count, 'GPU')}."
        raise DeviceError(cause, remedy=f"Check CUDA_VISIBLE_DEVICES. {_SIMULATE}")
    found = load_cupy().cuda.runtime.getDeviceProperties(device.id)
    name = found["name"].decode(errors="replace")
    card = Card(name, 10 * found["major"] + found["minor"], found["totalGlobalMem"])
    if card.capability < CAPABILITIES[0]:
        cause = f"{device} ({card}) is too old: {CAPABILITIES[0] / 10} is the least that works."
        raise DeviceError(cause, remedy=_SIMULATE)
    return card
