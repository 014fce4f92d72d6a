"""A local buffer outside the thread loops is really one slice for each thread.

    acc = alloc(f32[16, 4])                     acc = alloc(f32[4])
    for t in thread_x(16):                      for t in thread_x(16):
        acc[t, i] = 0.0                             acc[i] = 0.0

The left is how a kernel is written, as it means the same with plain loops. The right is what one
thread of a GPU runs. They agree only if no thread touches another's slice.
"""

from dataclasses import replace

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer
from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.arith.expr import Expr, Load, Var, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.accesses import Place, accesses, flat_index, map_elements
from tensorglass.compiler.ir.gpu import WARP_REDUCE, axis_of, is_collective, is_thread_loop
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    Stmt,
    expressions,
    walk,
    with_bodies,
)


def as_one_thread_sees(body: Body, place: Place) -> Body:
    """The body of a block, with each local buffer cut down to one slice."""
    for position in range(len(body)):
        stmt, rest = body[position], body[position + 1 :]
        if isinstance(stmt, Allocate) and _is_sliced(stmt.buffer, rest):
            body = (*body[:position], *_sliced(stmt, rest, place))

    def within(stmt: Stmt) -> Stmt:
        inner = place.inside(stmt) if isinstance(stmt, For) else place
        return with_bodies(stmt, lambda each: as_one_thread_sees(each, inner))

    return tuple(map(within, body))


def _is_sliced(buffer: Buffer, body: Body) -> bool:
    return buffer.scope in PRIVATE_SCOPES and any(map(is_collective, body))


def _sliced(declaration: Allocate, body: Body, outside: Place) -> Body:
    buffer = declaration.buffer
    length = _slice_length(buffer, body, outside)
    if length is None:
        raise DiagnosticError(
            f"{buffer.name} is local, but a thread may touch what another one wrote in it.",
            declaration.origins[0] if declaration.origins else None,
            'Give it scope="shared", or index its leading axes by the thread counters.',
        )
    own = replace(buffer, shape=(length,))

    counters = {stmt.var for stmt in walk(body) if is_thread_loop(stmt)}

    def in_slice(element: Load) -> Expr:
        if element.buffer != buffer:
            return element
        return Load(own, (_taken_apart(element, counters)[1].to_expr(),))

    return (replace(declaration, buffer=own), *map_elements(body, in_slice))


def _taken_apart(element: Load, counters: set[Var]) -> tuple[Polynomial, Polynomial]:
    """The terms of the position that choose the slice, and those that move within it."""
    position = polynomial_of(flat_index(element))
    return position.partition(lambda term: len(term) == 1 and term[0] in counters)


def _slice_length(buffer: Buffer, body: Body, outside: Place) -> int | None:
    """Each axis must have one stride, and those must nest as the digits of a number do."""
    size = as_dim(buffer.size)
    tests = (expr for stmt in walk(body) if is_collective(stmt) for expr in expressions(stmt))
    if not isinstance(size, int) or any(load.buffer == buffer for load in loads(*tests)):
        return None  # every thread would read it there
    counters = {stmt.var for stmt in walk(body) if is_thread_loop(stmt)}
    strides: dict[object, int] = {}
    counts: dict[object, int] = {}
    offsets = []
    for access in (each for each in accesses(body) if each.buffer == buffer):
        chosen, offset = _taken_apart(access.element, counters)
        threads = [loop for loop in access.place.loops if is_thread_loop(loop)]
        for loop in threads:
            stride = chosen.terms.get((loop.var,), 0)
            is_folded = loop.instruction == WARP_REDUCE and access.reduction and not stride
            if loop.extent is as_expr(1) or is_folded:
                continue
            if stride <= 0 or strides.setdefault(axis_of(loop), stride) != stride:
                return None
            count = polynomial_of(loop.extent).offset
            counts[axis_of(loop)] = max(counts.get(axis_of(loop), 1), count)
        if not set(chosen.atoms) <= {loop.var for loop in threads}:
            return None
        offsets.append((offset, access.place))
    reach = length = min(strides.values(), default=size)
    for axis in sorted(strides, key=strides.__getitem__):
        if strides[axis] < reach:
            return None
        reach = strides[axis] * counts[axis]
    around, limit = outside.bounds(), Polynomial.constant(length)
    fits = all(place.bounds(around).is_below(offset, limit) for offset, place in offsets)
    return length if fits or not strides else None
