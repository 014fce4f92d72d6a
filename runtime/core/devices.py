"""Devices: the places where tensors live."""

import os
import re
from dataclasses import dataclass
from functools import cache
from numbers import Integral

from tensorglass.runtime.core.cgroups import memory_limit
from tensorglass.runtime.core.errors import BadTypeError, BadValueError


@dataclass(frozen=True)
class Device:
    kind: str
    id: int = 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"

    def __repr__(self) -> str:
        return f"{self.kind}({self.id})"


def cpu(i: int = 0) -> Device:
    """Return a CPU device. All share the host's memory, but each has its own allocator."""
    number: object = i
    if not isinstance(number, Integral) or isinstance(i, bool):
        raise BadTypeError(f"A device's id must be an integer, not {i!r}.")
    if i < 0:
        raise BadValueError(f"A device's id must not be negative, but is {i}.")
    return Device("cpu", int(i))


def parse_device(text: str) -> Device:
    """Read a device as `str` writes it, such as "cpu:1"."""
    match = re.fullmatch(r"cpu(?::([0-9]{1,9}))?", text)
    if match is None:
        raise BadValueError(f"{text!r} is not a device.", remedy='Write it like "cpu:0".')
    return cpu(int(match[1] or 0))


@cache
def host_memory_bytes() -> int:
    """Return the size of the machine's memory, or the container's share where that is less."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical, memory_limit() or physical)
