"""Which elements a piece of loop IR reads and writes, and under which loops and conditions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Literal, TypeVar

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, as_dim, flatten_index
from tensorglass.compiler.arith.expr import Apply, Expr, Load, Var
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.scalar_ops import LANE_REDUCTIONS
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import guarded_operands, loads
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    Prefetch,
    Stmt,
    Store,
    expressions,
    map_expressions,
    map_statements,
    walk,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    """The loops and the conditions around a statement, outermost first."""

    loops: tuple[For, ...] = ()
    conditions: tuple[Expr, ...] = ()

    def inside(self, loop: For) -> Place:
        return replace(self, loops=(*self.loops, loop))

    def given(self, condition: Expr | None) -> Place:
        return self if condition is None else Place(self.loops, (*self.conditions, condition))

    @property
    def counters(self) -> list[Var]:
        return [loop.var for loop in self.loops]

    def bounds(self, outer: Bounds | None = None) -> Bounds:
        bounds = outer or Bounds()
        for loop in self.loops:
            bounds = bounds.within(loop.var, loop.extent)
        return reduce(Bounds.assuming, self.conditions, bounds)


_TOP = Place()


@dataclass(frozen=True)
class Access:
    element: Load
    is_write: bool
    place: Place
    reduction: str | None = None  # the operation, if this is either side of `t = t + ...`

    @property
    def buffer(self) -> Buffer:
        return self.element.buffer


def placed(body: Body, place: Place = _TOP) -> Iterator[tuple[Stmt, Place]]:
    """Yield every statement with its place."""
    for stmt in body:
        yield stmt, place
        if isinstance(stmt, For):
            yield from placed(stmt.body, place.inside(stmt))
        elif isinstance(stmt, If):
            yield from placed(stmt.body, place.given(stmt.condition))
            yield from placed(stmt.orelse, place.given(~stmt.condition))


def map_placed(
    body: Body, change: Callable[[Stmt, Place], Stmt | Body], place: Place = _TOP
) -> Body:
    """Like `map_statements`, but `change` is also told where each statement stands."""
    rebuilt: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, For):
            stmt = replace(stmt, body=map_placed(stmt.body, change, place.inside(stmt)))
        elif isinstance(stmt, If):
            taken = map_placed(stmt.body, change, place.given(stmt.condition))
            orelse = map_placed(stmt.orelse, change, place.given(~stmt.condition))
            stmt = replace(stmt, body=taken, orelse=orelse)
        changed = change(stmt, place)
        rebuilt += changed if isinstance(changed, tuple) else (changed,)
    return tuple(rebuilt)


def accesses(body: Body) -> list[Access]:
    found = []
    for stmt, place in placed(body):
        update = reduction_of(stmt)
        op = update[0] if update else None
        if isinstance(stmt, Store):
            found.append(Access(stmt.target, True, place, op))
        for load, guarded in _guarded_loads(expressions(stmt), place):
            is_target = isinstance(stmt, Store) and load is stmt.target
            found.append(Access(load, False, guarded, op if is_target else None))
    return found


def _guarded_loads(roots: tuple[Expr, ...], place: Place) -> Iterator[tuple[Load, Place]]:
    pending = [(root, place) for root in reversed(roots)]
    seen = set()
    while pending:
        node, place = pending.pop()
        if node.reads_memory and (node, place.conditions) not in seen:
            seen.add((node, place.conditions))
            if isinstance(node, Load):
                yield node, place
            pending += [(part, place.given(guard)) for part, guard in guarded_operands(node)][::-1]


def reduction_of(stmt: Stmt) -> tuple[str, Expr] | None:
    """For a store `t = t + value`, or with * min max, the operation and the value."""
    match stmt:
        case Store(target, Apply(op, (left, right))) if op in LANE_REDUCTIONS.values():
            value = right if left is target else left if right is target else None
            if value is not None and all(load.buffer != target.buffer for load in loads(value)):
                return op, value
    return None


def written_buffers(body: Body) -> set[Buffer]:
    return {stmt.target.buffer for stmt in walk(body) if isinstance(stmt, Store)}


def read_buffers(body: Body) -> set[Buffer]:
    return {load.buffer for stmt in walk(body) for load in loads(*expressions(stmt))}


def allocated_buffers(body: Body) -> list[Buffer]:
    return [stmt.buffer for stmt in walk(body) if isinstance(stmt, Allocate)]


def map_elements(body: Body, change: Callable[[Load], Expr]) -> Body:
    """Change every element that is loaded or stored."""

    @cache
    def visit(node: Expr) -> Expr:
        if not node.reads_memory:
            return node
        rebuilt = node.with_operands(tuple(map(visit, node.operands)))
        return change(rebuilt) if isinstance(rebuilt, Load) else rebuilt

    return map_expressions(body, visit)


def flat_index(element: Load) -> Expr:
    is_flat = len(element.indices) != element.buffer.rank
    return element.indices[0] if is_flat else flatten_index(element.indices, element.buffer.shape)


def stride_along(access: Access, counter: Var) -> Polynomial | None:
    """How many elements an access moves when `counter` grows by one, or None if that varies."""
    position = polynomial_of(simplify(flat_index(access.element), access.place.bounds()))
    stride, rest = position.divide((counter,))
    is_regular = all(counter not in atom.variables for atom in stride.atoms + rest.atoms)
    return stride if is_regular else None


def replace_buffers(
    body: Body,
    replacements: Mapping[Buffer, Buffer],
    reindex: Callable[[tuple[Expr, ...]], tuple[Expr, ...]] = lambda indices: indices,
) -> Body:
    """Put other buffers in the place of these, wherever a statement names them."""

    def redirect(element: Load) -> Expr:
        new = replacements.get(element.buffer)
        return element if new is None else Load(new, reindex(element.indices))

    def redeclare(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Allocate | Prefetch):
            return replace(stmt, buffer=replacements.get(stmt.buffer, stmt.buffer))
        return stmt

    return map_statements(map_elements(body, redirect), redeclare)


def with_param_scopes(kernel: Kernel, scopes: Sequence[str]) -> Kernel:
    """Give each of `kernel.params` a scope, in the signature and wherever it is used."""
    pairs = zip(kernel.params, scopes, strict=True)
    moved = {buffer: replace(buffer, scope=scope) for buffer, scope in pairs}
    return replace(
        kernel,
        inputs=tuple(moved[buffer] for buffer in kernel.inputs),
        outputs=tuple(moved[buffer] for buffer in kernel.outputs),
        body=replace_buffers(kernel.body, moved),
    )


def axis_for(extent: Expr) -> Dim:
    """The length of an axis with an element for each iteration. `range(-2)` has none."""
    length = as_dim(extent)
    return max(length, 0) if isinstance(length, int) else length


def widen_buffer(body: Body, buffer: Buffer, loop: For, axis: Literal["first", "last"]) -> Body:
    """Give a buffer one copy for each iteration of `loop`, along a new axis."""

    def joined(old: tuple[T, ...], new: T) -> tuple[T, ...]:
        return (new, *old) if axis == "first" else (*old, new)

    copies = axis_for(loop.extent)

    def reindex(indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
        if len(indices) == buffer.rank:
            return joined(indices, loop.var)
        return (flatten_index(joined(indices, loop.var), joined((buffer.size,), copies)),)

    wide = replace(buffer, shape=joined(buffer.shape, copies))
    return replace_buffers(body, {buffer: wide}, reindex)
