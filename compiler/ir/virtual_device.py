"""Where a value lives: a kind of device, an id, a target and a memory scope. Any may be open.

As text, "cpu:1/A" is the scope A of the second CPU, "cuda" any CUDA device, "?/A" the scope A of
any device, and "cpu:1 for cpu -arch=x86-64-v3" also says what to compile for.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tensorglass.compiler.target import Target, TargetsLike, as_target, as_targets
from tensorglass.compiler.target.gpus import GPU_KINDS
from tensorglass.runtime.core.devices import GLOBAL, NAME, Device, Location
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.once import once

_TEXT = re.compile(rf"(?:({NAME})|\?)?(?::([0-9]{{1,9}}))?(?:/({NAME}))?(?: for (.+))?")


@dataclass(frozen=True, init=False, slots=True)
class VirtualDevice:
    """Where a value lives: a device, its target and a memory scope. Any of them may be open."""

    device_type: str | None
    device_id: int | None
    target: Target | None
    memory_scope: str  # empty if it is open

    def __init__(
        self,
        device: VirtualDevice | Device | str | None = None,
        target: Target | str | None = None,
        memory_scope: str = "",
    ) -> None:
        kind, number, implied, scope = _fields_of(device)
        stated = implied if target is None else as_target(target)
        given: object = memory_scope
        if not isinstance(given, str) or (given and not re.fullmatch(NAME, given)):
            remedy = "Use letters, digits and underscores."
            raise BadValueError(f"{memory_scope!r} cannot name a memory scope.", remedy=remedy)
        if stated and kind not in (None, stated.kind):
            raise BadValueError(
                f"The target {stated.description!r} does not fit the device {kind}.",
                remedy=f"It compiles for {stated.kind} devices. Leave out one of the two.",
            )
        _fill(self, (stated.kind if stated else kind, number, stated, memory_scope or scope))

    @property
    def fields(self) -> tuple[Any, ...]:
        """None stands for an open one."""
        return self.device_type, self.device_id, self.target, self.memory_scope or None

    @property
    def is_open(self) -> bool:
        return self.device_type is None and self.device_id is None and not self.memory_scope

    @property
    def is_elsewhere(self) -> bool:
        """Whether it is another kind of device, or another processor, than the build's host."""
        return self.device_type not in (None, "cpu") or self.target is not None

    @property
    def is_gpu(self) -> bool:
        return self.device_type in GPU_KINDS

    @property
    def location(self) -> Location:
        """The memory that this names, once planning has given it a device."""
        assert self.device_type is not None
        return Location(Device(self.device_type, self.device_id or 0), self.memory_scope or GLOBAL)

    def join(self, other: VirtualDevice) -> VirtualDevice | None:
        """All that either states, or None if they state different things for a field."""
        if other is self or other.is_open or self.is_open:
            return other if self.is_open else self
        pairs = list(zip(self.fields, other.fields, strict=True))
        if any(a is not None and b is not None and a != b for a, b in pairs):
            return None
        return _made(*(b if a is None else a for a, b in pairs))

    def default(self, other: VirtualDevice) -> VirtualDevice:
        """What this states, and the rest from `other`, unless that is of another kind of device."""
        if self.device_type not in (None, other.device_type):
            other = other.scope_only()
        return _made(
            *(b if a is None else a for a, b in zip(self.fields, other.fields, strict=True))
        )

    def canonicalise(self, targets: TargetsLike = "cpu") -> VirtualDevice:
        """With the build's target for its kind of device. Equal results are one object."""
        target = self.target
        if self.device_type is not None:
            target = as_targets(targets).of(self.device_type) if target is None else target
        return _made(self.device_type, self.device_id, target, self.memory_scope or None)

    def device_only(self) -> VirtualDevice:
        return _made(self.device_type, self.device_id, self.target, None)

    def scope_only(self) -> VirtualDevice:
        return _made(None, None, None, self.memory_scope or None)

    def without_target(self) -> VirtualDevice:
        return _made(self.device_type, self.device_id, None, self.memory_scope or None)

    def __str__(self) -> str:
        number = "" if self.device_id is None else f":{self.device_id}"
        scope = f"/{self.memory_scope}" if self.memory_scope else ""
        target = f" for {self.target.description}" if self.target else ""
        return f"{self.device_type or '?'}{number}{scope}{target}"

    def __repr__(self) -> str:
        return f"VirtualDevice({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _made, self.fields


def _fill(place: VirtualDevice, values: tuple[Any, ...]) -> None:
    for name, value in zip(VirtualDevice.__slots__, values, strict=True):
        object.__setattr__(place, name, value)


@once
def _made(kind: Any, number: Any, target: Any, scope: Any) -> VirtualDevice:
    place = object.__new__(VirtualDevice)
    _fill(place, (kind, number, target, scope or ""))
    return place


def _fields_of(device: object) -> tuple[str | None, int | None, Target | None, str]:
    match device:
        case None:
            return None, None, None, ""
        case VirtualDevice():
            return device.device_type, device.device_id, device.target, device.memory_scope
        case Device(kind, number):
            return kind, number, None, ""
        case str() if found := _TEXT.fullmatch(device.strip()):
            target = Target(found[4]) if found[4] else None
            return found[1], int(found[2]) if found[2] else None, target, found[3] or ""
        case str():
            remedy = 'Write it like "cpu:1", or "cpu:1/A" with a memory scope.'
            raise BadValueError(f"{device!r} is not a device.", remedy=remedy)
    remedy = 'Pass tg.cpu(1), a name such as "cpu:1", or a tg.VirtualDevice.'
    raise BadTypeError(f"{device!r} is not a device.", remedy=remedy)


def memory_of(place: VirtualDevice) -> str:
    """What bytecode calls a planned place. Empty, for the primary device, if it has none."""
    return "" if place.device_type is None else str(place.location)


@lru_cache(maxsize=1024)
def place_named(text: str) -> VirtualDevice:
    return _made(*VirtualDevice(text).fields)


UNCONSTRAINED = _made(None, None, None, None)
ON_HOST = place_named("cpu:0")
