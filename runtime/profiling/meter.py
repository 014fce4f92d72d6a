"""Native clocks: when each kernel starts and ends, and how long each thread works on it.

Neither the kernels nor the thread pool know about these, so they cost nothing until they are used.
A kernel finds `parallel_for` in its context, and a meter puts a timed one in its place. The time
of a call is read by `stamp`, a small kernel that a replayed table calls between the real ones.
"""

import time
from pathlib import Path
from string import Template

from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.once import once
from tensorglass.runtime.cpu.kernels import LoadedKernel
from tensorglass.runtime.cpu.llvm import compile_object, host_processor
from tensorglass.runtime.cpu.loader import Library
from tensorglass.runtime.executable.kernel import ContextField, Kernel, Words

_LINE_WORDS = 8


class Meter:
    """A tally of nanoseconds for each thread. That of the caller falls while it waits."""

    def __init__(self, threads: int) -> None:
        self._lines = aligned_empty((1 + threads, _LINE_WORDS), "i64")
        self._lines.fill(0)
        self._lines[0, 2] = threads
        self._metered_for = _library().address_of("metered_for")
        self.address: int = self._lines.ctypes.data
        self.tallies = self._lines[1:, 1]

    def attach(self, context: Words) -> None:
        """The meter must outlive every kernel call that is given this context."""
        if context[ContextField.POOL] == self.address:
            return
        self._lines[0, :2] = context[ContextField.PARALLEL_FOR], context[ContextField.POOL]
        context[ContextField.PARALLEL_FOR] = self._metered_for
        context[ContextField.POOL] = self.address


def busy_time(gains: Array, durations: Array | float) -> Array:
    """From what the tallies gained during calls. The caller works whenever it is not waiting."""
    busy: Array = gains.astype(float)
    busy[..., 0] += durations
    return busy.clip(0)


@once
def stamp_kernel() -> LoadedKernel:
    """Takes a meter and a place, where it puts the time and then the tallies."""
    return LoadedKernel(Kernel("stamp", "stamp", _object_code(), ""))


@once
def _library() -> Library:
    return Library("the meter", _object_code(), ["metered_for"])


@once
def _object_code() -> bytes:
    text = Template(Path(__file__).with_suffix(".ll").read_text("utf-8"))
    return compile_object(text.substitute(monotonic_clock=time.CLOCK_MONOTONIC), host_processor())
