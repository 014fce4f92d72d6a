"""What the compiler knows about the machines that will run its code."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tensorglass.runtime.core.devices import DeviceKind, cpu, cuda, device_kind
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.processor import Processor, host_processor
from tensorglass.runtime.executable.gpu import WARP_SIZE

_V1 = "+sse,+sse2"
_V2 = _V1 + ",+cx16,+popcnt,+sahf,+sse3,+ssse3,+sse4.1,+sse4.2"
_V3 = _V2 + ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_V4 = _V3 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"

# What `-arch=` accepts: LLVM's architecture, its name for the processor, and the features.
ARCHITECTURES = {
    "x86-64": ("x86_64", "x86-64", _V1),
    "x86-64-v2": ("x86_64", "x86-64-v2", _V2),
    "x86-64-v3": ("x86_64", "x86-64-v3", _V3),
    "x86-64-v4": ("x86_64", "x86-64-v4", _V4),
    # With VNNI, the dot products of bytes, which no level includes.
    "x86-64-v3-vnni": ("x86_64", "x86-64-v3", _V3 + ",+avxvnni"),
    "x86-64-v4-vnni": ("x86_64", "x86-64-v4", _V4 + ",+avx512vnni"),
    "aarch64": ("aarch64", "generic", "+neon"),
    # RV64GCV. Its vectors may be of any length from 16 bytes up, and we count on the shortest.
    "riscv64": ("riscv64", "generic-rv64", "+m,+a,+f,+d,+c,+v"),
}

# It also accepts these, by LLVM's own names. "hf" passes floats in the floating-point registers.
MICROCONTROLLERS = {
    "cortex-m0": ("thumbv6m-unknown-none-eabi", ""),
    "cortex-m3": ("thumbv7m-unknown-none-eabi", ""),
    "cortex-m4": ("thumbv7em-unknown-none-eabihf", ""),
    # Double precision is an option that many chips with this core leave out.
    "cortex-m7": ("thumbv7em-unknown-none-eabihf", "-fp64"),
    "cortex-m33": ("thumbv8m.main-unknown-none-eabihf", ""),
}

_USUAL_L2_BYTES = 512 * 1024
_REGISTER_IT = "Add the device with tg.register_device and tg.register_target."


@dataclass(frozen=True)
class Gpu:
    """What a launch may ask of an NVIDIA GPU, and how much it takes to keep one busy."""

    arch: str = "sm_80"
    warp_size: int = WARP_SIZE
    max_threads_per_block: int = 1024
    max_block: tuple[int, int, int] = (1024, 1024, 64)  # threads along x, y and z
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    max_shared_bytes: int = 48 * 1024  # of a block
    max_local_bytes: int = 512 * 1024  # of a thread
    max_vector_bytes: int = 16
    multiprocessors: int = 108

    @property
    def processor(self) -> Processor:
        """As LLVM knows it. PTX 7.8 is the first that has all of `GPUS`."""
        return Processor("nvptx64-nvidia-cuda", self.arch, "+ptx78")

    @property
    def has_tensor_cores(self) -> bool:
        """Whether it has the shape of `mma.sync` that we use."""
        return int(self.arch.removeprefix("sm_")) >= 80


# What `-arch=` accepts for a GPU. The multiprocessors are those of a V100, T4, A100, A10, L4, H100.
_MULTIPROCESSORS = {"sm_70": 80, "sm_75": 40, "sm_80": 108, "sm_86": 72, "sm_89": 58, "sm_90": 132}
GPUS = {arch: Gpu(arch, multiprocessors=count) for arch, count in _MULTIPROCESSORS.items()}
GPU_KINDS = ("cuda", "gpusim")


@dataclass(frozen=True)
class Backend:
    """How kernels become code for a kind of device. Without either function, as for the CPU."""

    # (naive kernel): its Schedule, or None for the default schedule.
    schedule: Callable[..., Any] | None = None
    # (final kernel, target): a kernel to compile for the host, or a Python function to call.
    build: Callable[..., Any] | None = None


BACKENDS = {
    cpu.name: Backend(),
    cuda.name: Backend(),
    "gpusim": Backend(),
}


def register_target(
    device: DeviceKind | str,
    schedule: Callable[..., Any] | None = None,
    build: Callable[..., Any] | None = None,
) -> Target:
    """Add the target of a kind of device that you have registered. It takes that kind's name."""
    name = device.name if isinstance(device, DeviceKind) else device_kind(device).name
    if name in (cpu.name, *GPU_KINDS):
        raise BadValueError(f"The target {name} is built in.", remedy="Register a new device.")
    for function in (schedule, build):
        if function is not None and not callable(function):
            raise BadTypeError(f"Expected a function or None, but got {function!r}.")
    BACKENDS[name] = Backend(schedule, build)
    return Target(name)


@dataclass(frozen=True)
class Target:
    """`Target("cpu")` is this machine; `Target("cpu -arch=x86-64-v3")` is any with AVX2."""

    description: str = "cpu"
    processor: Processor = field(init=False, repr=False)
    # Of "cuda" and "gpusim" alike. GPU schedules depend on nothing else, so the two get the same.
    gpu: Gpu | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "processor", _processor_for(self.description))
        object.__setattr__(self, "gpu", _gpu_for(self.description))

    @property
    def kind(self) -> str:
        """The kind of device that it compiles for."""
        return self.description.split()[0]

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.kind]

    @property
    def vector_bytes(self) -> int:
        if self.processor.is_microcontroller:
            return 4  # a "vector" is one register, so a tile is a block of scalars
        features = self.processor.enabled_features
        return 64 if "avx512f" in features else 32 if "avx" in features else 16

    @property
    def vector_registers(self) -> int:
        is_old_x86 = self.processor.architecture == "x86_64" and self.vector_bytes < 64
        return 16 if is_old_x86 else 32

    @property
    def l2_bytes(self) -> int:
        return _host_l2_bytes() if self.processor == host_processor() else _USUAL_L2_BYTES

    def lanes(self, dtype: str) -> int:
        """How many elements a vector holds. Narrow ones get as many lanes as f32."""
        return max(1, self.vector_bytes // max(size_in_bytes(dtype), 4))


@dataclass(frozen=True)
class Targets:
    """Those of one build: at most one for each kind of device. The host always has one."""

    given: tuple[Target, ...]

    def __post_init__(self) -> None:
        kinds = [each.kind for each in self.given]
        if not kinds or len(set(kinds)) < len(kinds):
            raise BadValueError(
                f"A build takes one target for each kind of device, but got {kinds}.",
                remedy='Write, for example, target=["cpu", "cuda"].',
            )

    @property
    def host(self) -> Target:
        return next((each for each in self.given if each.kind == cpu.name), None) or Target()

    @property
    def descriptions(self) -> str | list[str]:
        """What to pass as `target` to get these."""
        names = [each.description for each in self.given]
        return names[0] if len(names) == 1 else names

    def including(self, kind: str | None) -> Targets:
        """With the usual target for this kind too, if it has one. The default device stays."""
        kinds = [each.kind for each in self.given]
        is_missing = kind in BACKENDS and kind not in kinds and cpu.name in kinds
        return Targets((*self.given, Target(kind))) if kind and is_missing else self

    def of(self, kind: str) -> Target:
        available = {each.kind: each for each in (self.host, *self.given)}
        if kind not in available:
            wanted = [*(each.description for each in self.given), kind]
            remedy = f"Pass target={wanted}." if kind in BACKENDS else _REGISTER_IT
            listed = ", ".join(each.description for each in available.values())
            raise BadValueError(
                f"There is no target for {kind}. The build has: {listed}.", remedy=remedy
            )
        return available[kind]


TargetsLike = Targets | Target | str | Sequence[Target | str]


def as_targets(targets: TargetsLike) -> Targets:
    if isinstance(targets, Targets):
        return targets
    listed: Sequence[Any] = targets if isinstance(targets, list | tuple) else [targets]
    return Targets(tuple(each if isinstance(each, Target) else Target(each) for each in listed))


def as_target(target: TargetsLike) -> Target:
    """A lone target as it is. Of a build's targets, the host's."""
    if isinstance(target, Targets | list | tuple):
        return as_targets(target).host
    return as_targets(target).given[0]


def gpu_of(description: str) -> Gpu | None:
    """For a kernel's `target`, which may be empty."""
    return Target(description).gpu if description else None


def _processor_for(description: object) -> Processor:
    if not isinstance(description, str):
        raise BadTypeError(
            f"A target is a string or a Target, not a {type(description).__name__}.",
            remedy='Write target="cpu".',
        )
    host = host_processor()
    match description.replace("=", " ").split():
        case ["cpu"]:
            return host
        case ["cpu", "-arch", name] if name in ARCHITECTURES:
            architecture, model, features = ARCHITECTURES[name]
            is_ours = architecture == host.architecture
            triple = host.triple if is_ours else f"{architecture}-unknown-linux-gnu"
            return Processor(triple, model, features)
        case ["cpu", "-arch", name] if name in MICROCONTROLLERS:
            triple, features = MICROCONTROLLERS[name]
            return Processor(triple, name, features)
        case [kind, *_] if kind in BACKENDS and kind != cpu.name:
            return host  # on which it is simulated. Any options are for its own build function.
    raise BadValueError(
        f"Unknown target {description!r}.",
        remedy=f'Use {", ".join(map(json.dumps, BACKENDS))}, or "cpu -arch=NAME" with one of '
        f"{', '.join([*ARCHITECTURES, *MICROCONTROLLERS])}.",
    )


def _gpu_for(description: str) -> Gpu | None:
    match description.replace("=", " ").split():
        case [kind, *_] if kind not in GPU_KINDS:
            return None
        case [_]:
            return GPUS["sm_80"]
        case [_, "-arch", name] if name in GPUS:
            return GPUS[name]
    raise BadValueError(
        f"Unknown target {description!r}.",
        remedy=f'Write "{description.split()[0]} -arch=NAME" with one of {", ".join(GPUS)}.',
    )


@cache
def _host_l2_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return int(size.strip().removesuffix("K")) * 1024
    except (OSError, ValueError):
        return _USUAL_L2_BYTES
