"""A compiled kernel, and how it is called.

Each kernel is one object file that exports

    i32 @symbol(ptr %args, ptr %context)

`args` is an array of 64-bit slots, one for each argument of the `Call`: the addresses of the
input tensors, those of the outputs, then the integer sizes. Tensors are dense and row-major, and
sure to be aligned only to their element. `context` points to a `CONTEXT_TYPE`.

The kernel returns 0 on success. To fail, it changes the context's `failure` from 0 to one more
than an index into its `failures`, with cmpxchg because several threads may fail at once. The
thread that wins stores `value` and `limit`. The kernel then returns non-zero. A microcontroller
has one thread, so there it is a plain store.

A kernel that can run for long reads `failure` now and then, and returns non-zero once it is set.
That is how its caller stops it.

A parallel loop, which must not lie within another, is a call of the context's

    i32 parallel_for(ptr %pool, ptr %task, ptr %closure, ptr %context, i64 %count)

This covers [0, count) with calls of `i32 task(ptr %closure, ptr %context, i64 %begin, i64 %end)`
and returns non-zero if any of them did.

A kernel may call libm, malloc, aligned_alloc, free, memcpy, memmove and memset.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, TypeAlias

from tensorglass.runtime.executable.gpu import GpuCode
from tensorglass.runtime.executable.work import Nest

Words: TypeAlias = "ctypes.Array[ctypes.c_int64]"  # `args` or `context`, as Python holds them

CONTEXT_TYPE = "{ ptr, ptr, i64, i64, i64 }"
STACK_LIMIT_BYTES = 256 * 1024
# For the buffers of each function: an instruction may run on a task, on a kernel.
FUNCTION_STACK_BYTES = STACK_LIMIT_BYTES // 4


class ContextField(IntEnum):
    PARALLEL_FOR = 0
    POOL = 1
    FAILURE = 2
    VALUE = 3
    LIMIT = 4


FailureKind = Literal["index", "division", "memory", "assertion"]
# What a call's time may grow with, if it can be long.
Duration = Literal["brief", "sizes", "data"]


@dataclass(frozen=True)
class Failure:
    """One way in which a kernel can fail.

    kind        description, for example    value                limit
    index       "axis 0 of table"           the index            the length of the axis
    division    "a // b"                    unused               unused
    memory      "the buffer scratch"        the bytes requested  unused
    assertion   "step must not be zero"     unused               unused
    """

    kind: FailureKind
    description: str


@dataclass(frozen=True)
class Kernel:
    name: str  # What the bytecode calls it.
    symbol: str  # What the object code exports. Several kernels may use the same symbol.
    object_code: bytes = field(repr=False)
    llvm_text: str = field(repr=False)
    failures: tuple[Failure, ...] = ()
    # In place of object code: what a target's own build function made. It gets NumPy arrays.
    driver: Callable[..., object] | None = None
    outputs: int = 0  # how many of the last tensors it writes
    work: tuple[Nest, ...] = field(default=(), repr=False)  # empty if it is not known
    gpu: GpuCode | None = None  # in place of object code, for a CUDA device
    duration: Duration = "brief"
