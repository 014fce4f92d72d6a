"""Give each intermediate tensor a place in one workspace, reusing the places of dead ones.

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
from tensorglass.compiler.ir.liveness import last_uses
from tensorglass.compiler.ir.values import Operand, Value
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass

ALIGNMENT = 64  # a cache line, and the widest vector

Block = tuple[int, int]  # start and end, in bytes


@graph_pass(opt_level=1)
def PlanMemory(function: GraphFunction) -> GraphFunction:
    last = last_uses(function)
    in_use: list[Block] = []
    ending: defaultdict[int, list[Block]] = defaultdict(list)
    planned: dict[Operand, Value] = {}
    peak = total = 0
    for position, binding in enumerate(function.bindings):
        for value in binding.results if isinstance(binding.op, FunctionRef) else ():
            size = value.type.nbytes
            if isinstance(size, int) and last[value] < len(function.bindings):
                block = _first_gap(in_use, -(-size // ALIGNMENT) * ALIGNMENT)
                insort(in_use, block)
                ending[last[value]].append(block)
                planned[value] = replace(value, offset=block[0])
                peak, total = max(peak, block[1]), total + size
        # Only now: a kernel must not write over what it is still reading.
        for block in ending.pop(position, ()):
            in_use.remove(block)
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
