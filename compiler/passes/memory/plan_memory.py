"""Give each intermediate tensor a place in its device's workspace, reusing those of dead ones.

Before:                         After:
    a = exp_kernel(x)               a: f32[16] @ workspace(0) = exp_kernel(x)
    b = exp_kernel(a)               b: f32[16] @ workspace(64) = exp_kernel(a)
    c = exp_kernel(b)               c: f32[16] @ workspace(0) = exp_kernel(b)
    y = exp_kernel(c)               y = exp_kernel(c)

A call then allocates once, and keeps writing to memory that is still in the cache. Results get
storage of their own, since they outlive the call. So do tensors of symbolic size: the VM takes
those from its pool, and gives them back after their last use.
"""

from bisect import insort
from collections import defaultdict
from dataclasses import replace

from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import FunctionRef, GraphFunction
from tensorglass.compiler.ir.liveness import escaping, last_uses
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Operand, Value
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass

ALIGNMENT = 64  # a cache line, and the widest vector

Block = tuple[int, int]  # start and end, in bytes


@graph_pass(opt_level=1)
def PlanMemory(function: GraphFunction, module: IRModule, context: PassContext) -> GraphFunction:
    last = last_uses(function)
    kernels = {name for name, f in module.functions.items() if getattr(f, "is_fused", True)}
    outliving = escaping(function, kernels)
    in_use: defaultdict[str, list[Block]] = defaultdict(list)  # for each memory
    ending: defaultdict[int, list[tuple[str, Block]]] = defaultdict(list)
    planned: dict[Operand, Value] = {}
    peak = total = 0
    for position, binding in enumerate(function.bindings):
        is_kernel = isinstance(binding.op, FunctionRef) and binding.op.name in kernels
        for value in binding.results if is_kernel else ():
            size, memory = value.type.nbytes, memory_of(value.place)
            if isinstance(size, int) and value not in outliving:
                block = _first_gap(in_use[memory], -(-size // ALIGNMENT) * ALIGNMENT)
                insort(in_use[memory], block)
                ending[last[value]].append((memory, block))
                planned[value] = replace(value, offset=block[0])
                peak, total = max(peak, block[1]), total + size
        # Only now: a kernel must not write over what it is still reading.
        for memory, block in ending.pop(position, ()):
            in_use[memory].remove(block)
    if not planned:
        return function
    remark(f"{len(planned)} tensors of {total:,} bytes in all share a workspace of {peak:,}.")

    bindings = tuple(
        replace(
            binding,
            results=tuple(planned.get(value, value) for value in binding.results),
            args=tuple(planned.get(arg, arg) for arg in binding.args),
        )
        for binding in function.bindings
    )
    return replace(function, bindings=bindings)


def _first_gap(in_use: list[Block], size: int) -> Block:
    start = 0
    for taken_start, taken_end in in_use:
        if start + size <= taken_start:
            break
        start = max(start, taken_end)
    return start, start + size
