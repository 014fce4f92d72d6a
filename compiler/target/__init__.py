"""Targets: what the compiler knows about the machines that will run its code."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorglass.compiler.target.backends import BACKENDS, Backend
from tensorglass.compiler.target.cpus import ARCHITECTURES, MICROCONTROLLERS, cpu_named, l2_bytes_of
from tensorglass.compiler.target.gpus import GPU_KINDS, GPUS, Gpu
from tensorglass.runtime.core.devices import BUILT_IN_KINDS, DeviceKind, cpu, device_kind
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.processor import Processor, host_processor

_REGISTER_IT = "Add the device with tg.register_device and tg.register_target."


def register_target(
    device: DeviceKind | str,
    *,
    schedule: Callable[..., Any] | None = None,
    build: Callable[..., Any] | None = None,
) -> Target:
    """Add the target of a kind of device that you have registered. It takes that kind's name."""
    name = device.name if isinstance(device, DeviceKind) else device_kind(device).name
    if name in BUILT_IN_KINDS:
        raise BadValueError(f"The target {name} is built in.", remedy="Register a new device.")
    for function in (schedule, build):
        if function is not None and not callable(function):
            raise BadTypeError(
                f"Expected a function or None, but got {function!r}.",
                remedy="Pass schedule(kernel) and build(kernel, target) without calling them.",
            )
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
        return l2_bytes_of(self.processor)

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
    match description.replace("=", " ").split():
        case ["cpu"]:
            return host_processor()
        case ["cpu", "-arch", name] if name in ARCHITECTURES or name in MICROCONTROLLERS:
            return cpu_named(name)
        case [kind, *_] if kind in BACKENDS and kind != cpu.name:
            # It is simulated on the host. Any options are for its own build function.
            return host_processor()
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
