"""How kernels become code, for each kind of device. `tg.register_target` adds to the table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensorglass.runtime.core.devices import BUILT_IN_KINDS


@dataclass(frozen=True)
class Backend:
    """Without either function, a device's kernels are made as the CPU's are."""

    # (naive kernel): its Schedule, or None for the default schedule.
    schedule: Callable[..., Any] | None = None
    # (final kernel, target): a kernel to compile for the host, or a Python function to call.
    build: Callable[..., Any] | None = None


BACKENDS = dict.fromkeys(BUILT_IN_KINDS, Backend())
