"""Calling native kernels, by the convention of executable/kernel.py."""

import ctypes
from collections.abc import Collection, Iterable
from time import perf_counter

from tensorglass.runtime.core.errors import (
    BadValueError,
    DivisionByZeroError,
    Error,
    OutOfMemoryError,
    OutOfRangeError,
)
from tensorglass.runtime.cpu.loader import Library
from tensorglass.runtime.cpu.long_calls import call_stoppably
from tensorglass.runtime.cpu.thread_pool import ThreadPool
from tensorglass.runtime.executable.kernel import ContextField, Kernel, Words

# Without argument types, ctypes passes each array by its address and skips its slow conversions.
NativeFunction = ctypes.CFUNCTYPE(ctypes.c_int32)

# Sizes up to twice as large may then take a second. A longer call hardly feels a thread's start.
_BRIEF_SECONDS = 0.1


def new_context(pool: ThreadPool) -> Words:
    context = (ctypes.c_int64 * len(ContextField))()
    context[ContextField.PARALLEL_FOR] = pool.parallel_for
    context[ContextField.POOL] = pool.address
    return context


class KernelMemory:
    """The argument slots and the context that one thread passes to its kernels."""

    __slots__ = ("context", "slots")

    def __init__(self, slot_count: int, pool: ThreadPool) -> None:
        self.slots = (ctypes.c_int64 * slot_count)()
        self.context = new_context(pool)


class LoadedKernel:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._library = Library(f"the kernel {kernel.name}", kernel.object_code, [kernel.symbol])
        self.address = self._library.address_of(kernel.symbol)
        self.function = NativeFunction(self.address)
        self._brief_at: set[tuple[int, ...]] = set()  # the magnitudes of sizes

    def may_take_long(self, sizes: Iterable[int]) -> bool:
        return self.kernel.duration != "brief" and _magnitudes(sizes) not in self._brief_at

    def call(self, memory: KernelMemory, sizes: Collection[int]) -> int:
        """Like `function`, but stoppable until a call with such sizes has proved to be brief."""
        if not self.may_take_long(sizes):
            return int(self.function(memory.slots, memory.context))
        start = perf_counter()
        status = call_stoppably(self.function, memory.slots, memory.context)
        was_brief = not status and perf_counter() - start < _BRIEF_SECONDS
        if was_brief and self.kernel.duration == "sizes":
            self._brief_at.add(_magnitudes(sizes))
        return status

    def explain_failure(self, context: Words) -> Error:
        """Return the error that this kernel has just reported."""
        return failure_error(self.kernel, *context[ContextField.FAILURE : ContextField.LIMIT + 1])


def _magnitudes(sizes: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(int.bit_length, sizes))


def failure_error(kernel: Kernel, number: int, value: int, limit: int) -> Error:
    index = number - 1
    if not 0 <= index < len(kernel.failures):
        return BadValueError(f"The kernel {kernel.name} failed without giving a reason.")
    failure = kernel.failures[index]
    match failure.kind:
        case "index":
            return OutOfRangeError(
                f"Index {value} is out of range for {failure.description}, of size {limit}.",
                remedy="Check the values of the inputs that are used as indices.",
            )
        case "division":
            return DivisionByZeroError(
                f"Integer division by zero in {failure.description}.",
                remedy="Check the values of the inputs that are used as divisors.",
            )
        case "memory":
            return OutOfMemoryError(
                f"Cannot allocate {value:,} bytes for {failure.description}.",
                remedy="Use smaller inputs.",
            )
        case "assertion":
            return BadValueError(f"A check failed: {failure.description.rstrip('.')}.")
