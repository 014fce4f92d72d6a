"""Find the buffers of a kernel that are too large for the stack, and when each is in use."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    Stmt,
    Store,
    bodies,
    expressions,
    walk,
)
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.executable.kernel import FUNCTION_STACK_BYTES


@dataclass(frozen=True)
class Scratch:
    """Statements are known by their numbers in the order of `walk`."""

    buffer: Buffer
    declaration: int
    parallel_loop: int | None  # the one whose threads each need a copy
    live: range


def large_buffers(body: Body, stack_bytes: int = FUNCTION_STACK_BYTES) -> list[Scratch]:
    """Code generation fills each function's stack in this same order."""
    found: list[Scratch] = []
    numbers = count()

    def visit(body: Body, parallel: int | None, in_instruction: bool, stack: list[int]) -> None:
        for position, stmt in enumerate(body):
            number = next(numbers)
            if isinstance(stmt, Allocate):
                size = stmt.buffer.size * size_in_bytes(stmt.buffer.dtype)
                if isinstance(size, int) and sum(stack) + size <= stack_bytes:
                    stack.append(size)
                else:
                    live = _lifetime(stmt.buffer, body[position + 1 :], number + 1)
                    found.append(Scratch(stmt.buffer, number, parallel, live))
            kind = stmt.kind if isinstance(stmt, For) else None
            for inner in bodies(stmt):
                if kind == "parallel" and parallel is None and not in_instruction:
                    visit(inner, number, False, [])
                elif kind == "tensorized" and not in_instruction:
                    visit(inner, parallel, True, [])
                else:
                    visit(inner, parallel, in_instruction, stack)

    visit(body, None, False, [])
    return found


def buffers_between_launches(body: Body) -> list[Scratch]:
    """On a GPU, what a kernel allocates at its top is in global memory, however small it is."""
    found, number = [], 0
    for position, stmt in enumerate(body):
        if isinstance(stmt, Allocate):
            live = _lifetime(stmt.buffer, body[position + 1 :], number + 1)
            found.append(Scratch(stmt.buffer, number, None, live))
        number += len(list(walk((stmt,))))
    return found


def _lifetime(buffer: Buffer, scope: Body, number: int) -> range:
    """From the first to the last statement of its scope that uses it.

    A loop in that scope counts as a whole, since it may carry data from one iteration to the
    next. The loops around the scope do not: the buffer starts afresh in each of their iterations.
    """
    using = []
    for stmt in scope:
        inside = list(walk((stmt,)))
        if any(buffer in _buffers_of(each) for each in inside):
            using.append(range(number, number + len(inside)))
        number += len(inside)
    return range(using[0].start, using[-1].stop) if using else range(0)


def _buffers_of(stmt: Stmt) -> Iterator[Buffer]:
    if isinstance(stmt, Store):
        yield stmt.target.buffer
    for expr in expressions(stmt):
        yield from (load.buffer for load in loads(expr))
