"""Move local buffers that need no address into registers.

Before:                                 After:
    acc = alloc(f32[2, 16])                 acc = alloc(f32[2, 16], scope="register")
    acc.flat[ramp(16) + 16] = 0.0           acc.flat[ramp(16) + 16] = 0.0

Registers cannot be indexed at run time, so this takes the buffers whose every index is a
constant, or a constant vector. If there are more than the machine has, LLVM spills the rest.
"""

from dataclasses import replace

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.ir.accesses import accesses, allocated_buffers, replace_buffers
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass

MAX_REGISTER_ELEMENTS = 1024


@kernel_pass(opt_level=1)
def RewriteStorage(kernel: Kernel) -> Kernel:
    """Move buffers that are indexed only by constants into registers."""
    addressed = {
        access.buffer
        for access in accesses(kernel.body)
        if any(index.variables or index.reads_memory for index in access.element.indices)
    }
    promoted: dict[Buffer, Buffer] = {
        buffer: replace(buffer, scope="register")
        for buffer in allocated_buffers(kernel.body)
        if buffer.scope == "local" and buffer not in addressed and _is_small(buffer)
    }
    return replace(kernel, body=replace_buffers(kernel.body, promoted)) if promoted else kernel


def _is_small(buffer: Buffer) -> bool:
    return isinstance(buffer.size, int) and buffer.size <= MAX_REGISTER_ELEMENTS
