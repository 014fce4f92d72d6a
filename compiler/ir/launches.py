"""How a kernel runs on a GPU: each statement at its top is a launch, and they run in order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Const
from tensorglass.compiler.ir.accesses import allocated_buffers, replace_buffers
from tensorglass.compiler.ir.gpu import SHARED, axis_of
from tensorglass.compiler.ir.loops import (
    BLOCK_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Body,
    For,
    Kernel,
    Stmt,
    walk,
)
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.executable.gpu import TENSOR_ALIGNMENT


@dataclass(frozen=True)
class Launch:
    statement: Stmt  # as it stands in the kernel
    block_loops: tuple[For, ...]  # directly nested, outermost first
    body: Body  # what one block runs

    @property
    def grid(self) -> tuple[Dim, ...]:
        """How many blocks there are along x, y and z. These may depend on the kernel's sizes."""
        extents = {loop.kind: as_dim(loop.extent) for loop in self.block_loops}
        return tuple(extents.get(axis, 1) for axis in BLOCK_AXES)

    @property
    def block(self) -> tuple[int, ...]:
        """How many threads a block has along x, y and z: as many as its longest loops need."""
        counts = dict.fromkeys(THREAD_AXES, 1)
        for stmt in walk(self.body):
            match stmt:
                case For(extent=Const(count)) if (axis := axis_of(stmt)) and axis in counts:
                    counts[axis] = max(counts[axis], count)
        return tuple(counts.values())

    @property
    def threads(self) -> int:
        return prod(self.block)

    @property
    def shared_buffers(self) -> list[Buffer]:
        allocated = dict.fromkeys(allocated_buffers(self.body))
        return [buffer for buffer in allocated if buffer.scope == SHARED]

    @property
    def shared_bytes(self) -> Dim:
        return aligned_bytes(self.shared_buffers)


def launches(kernel: Kernel) -> list[Launch]:
    """A statement that is no block loop is a launch of one block."""
    found = []
    for statement in kernel.body:
        if not isinstance(statement, Allocate | Barrier):
            loops: list[For] = []
            body: Body = (statement,)
            while len(body) == 1 and isinstance(loop := body[0], For) and loop.kind in BLOCK_AXES:
                loops.append(loop)
                body = loop.body
            found.append(Launch(statement, tuple(loops), body))
    return found


def temporaries(kernel: Kernel) -> list[Buffer]:
    """What the kernel allocates outside its launches, which is in global memory."""
    return list(dict.fromkeys(s.buffer for s in kernel.body if isinstance(s, Allocate)))


def with_global_temporaries(kernel: Kernel) -> Kernel:
    moved = {buffer: replace(buffer, scope="") for buffer in temporaries(kernel)}
    return replace(kernel, body=replace_buffers(kernel.body, moved)) if moved else kernel


def aligned_bytes(buffers: Iterable[Buffer]) -> Dim:
    total: Dim = 0
    for buffer in buffers:
        size = buffer.size * size_in_bytes(buffer.dtype)
        total = total + (size + TENSOR_ALIGNMENT - 1) // TENSOR_ALIGNMENT * TENSOR_ALIGNMENT
    return as_dim(total)
