"""Devices: the places where tensors live, and the kinds of device that there are."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from typing import Any

from tensorglass.runtime.core.cgroups import memory_limit
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

NAME = r"[A-Za-z0-9_]+"  # of a kind of device, or of a scope
GLOBAL = "global"  # the scope of a device's main memory


@dataclass(frozen=True)
class Device:
    kind: str
    id: int = 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"

    def __repr__(self) -> str:
        return f"{self.kind}({self.id})"


@dataclass(frozen=True)
class Location:
    """One memory of one device. Each has an allocator of its own."""

    device: Device
    scope: str = GLOBAL

    def __str__(self) -> str:
        return str(self.device) if self.scope == GLOBAL else f"{self.device}/{self.scope}"


@dataclass(frozen=True)
class DeviceKind:
    """A kind of device. Calling it gives the device of that number, as in `cpu(1)`."""

    name: str
    # The memories beside the global one, each with its bytes, or None if it has no limit.
    scopes: Mapping[str, int | None] = field(default_factory=dict)
    # (device, scope): the allocator of that memory, unless `memory_cfg` asks for another.
    allocator: Callable[[Device, str], Any] | None = None

    def __call__(self, i: int = 0) -> Device:
        number: object = i
        if not isinstance(number, Integral) or isinstance(i, bool):
            raise BadTypeError(f"A device's id must be an integer, not {i!r}.")
        if i < 0:
            raise BadValueError(f"A device's id must not be negative, but is {i}.")
        return Device(self.name, int(i))

    def why_no_scope(self, scope: str) -> str | None:
        if scope in ("", GLOBAL) or scope in self.scopes:
            return None
        known = ", ".join([GLOBAL, *self.scopes])
        return f"A {self.name} device has no memory scope {scope!r}. Its scopes are: {known}."


# All CPU devices share the host's memory. So do the two banks, which let scopes be tried anywhere.
cpu = DeviceKind("cpu", {"A": None, "B": None})
cuda = DeviceKind("cuda")
gpusim = DeviceKind("gpusim")

HOST = Location(cpu(0))
DEVICE_KINDS = {kind.name: kind for kind in (cpu, cuda, gpusim)}
BUILT_IN_KINDS = tuple(DEVICE_KINDS)


def register_device(
    name: str,
    *,
    scopes: Mapping[str, int | None] | Iterable[str] = (),
    allocator: Callable[[Device, str], Any] | None = None,
) -> DeviceKind:
    """Add a kind of device, or replace one of yours. Call the result to get its devices."""
    if isinstance(scopes, str) or not isinstance(scopes, Iterable):
        remedy = 'Write scopes={"scratchpad": 65536}, or a list of names.'
        raise BadTypeError(f"The scopes cannot be {scopes!r}.", remedy=remedy)
    sizes = dict(scopes) if isinstance(scopes, Mapping) else dict.fromkeys(scopes)
    for each in (name, *sizes):
        if not isinstance(each, str) or not re.fullmatch(NAME, each):
            remedy = "Use letters, digits and underscores."
            raise BadValueError(f"{each!r} cannot name a device or a scope.", remedy=remedy)
    if name in BUILT_IN_KINDS:
        raise BadValueError(f"The device {name} is built in.", remedy="Choose another name.")
    for scope, size in sizes.items():
        if size is not None and (not isinstance(size, Integral) or size < 0):
            remedy = "Give a number of bytes, or None for no limit."
            raise BadValueError(f"The scope {scope} cannot have the size {size!r}.", remedy=remedy)
    if allocator is not None and not callable(allocator):
        remedy = "Pass a function of the device and the scope that returns a tg.Allocator."
        raise BadTypeError(f"The allocator cannot be {allocator!r}.", remedy=remedy)
    DEVICE_KINDS[name] = DeviceKind(name, sizes, allocator)
    return DEVICE_KINDS[name]


def device_kind(name: str) -> DeviceKind:
    if name not in DEVICE_KINDS:
        raise BadValueError(
            f"There is no kind of device called {name!r}.",
            remedy=f"Use {', '.join(DEVICE_KINDS)}, or add it with tg.register_device.",
        )
    return DEVICE_KINDS[name]


def parse_location(text: str) -> Location:
    """Read a location as `str` writes it, such as "cpu:1" or "npu:0/scratchpad"."""
    match = re.fullmatch(rf"({NAME})(?::([0-9]{{1,9}}))?(?:/({NAME}))?", text)
    if match is None:
        raise BadValueError(f"{text!r} is not a device.", remedy='Write it like "cpu:0".')
    return Location(Device(match[1], int(match[2] or 0)), match[3] or GLOBAL)


@cache
def host_memory_bytes() -> int:
    """Return the size of the machine's memory, or the container's share where that is less."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical, memory_limit() or physical)
