"""The memory instructions that a statement becomes on a GPU."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer
from tensorglass.compiler.arith.expr import Expr, Load, Ramp, Var, apply, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import guarded_operands, in_lane, loads, substitute
from tensorglass.compiler.ir.accesses import flat_index
from tensorglass.compiler.ir.gpu import MMA, SHARED
from tensorglass.compiler.ir.loops import For, Stmt, Store, expressions, walk

_MATRIX_ROW = 8  # the elements that `ldmatrix` reads for each lane


@dataclass(frozen=True)
class Transfer:
    """`width` consecutive elements from `first` on, moved if all of `guards` hold."""

    buffer: Buffer
    first: Expr
    is_write: bool = False
    width: int = 1
    guards: tuple[Expr, ...] = ()

    @property
    def is_private(self) -> bool:
        return self.buffer.scope in PRIVATE_SCOPES


def transfers(stmt: Stmt, masks: tuple[Expr, ...]) -> Iterator[Transfer]:
    """In the order in which they happen, so a load that gives an index comes before its use."""
    seen: set[tuple[Expr, tuple[Expr, ...]]] = set()

    def visit(node: Expr, guards: tuple[Expr, ...]) -> Iterator[Transfer]:
        if node.reads_memory and (node, guards) not in seen:
            seen.add((node, guards))
            for operand, guard in guarded_operands(node):
                yield from visit(operand, guards if guard is None else (*guards, guard))
            if isinstance(node, Load):
                yield from _of_element(node, False, guards)

    for expr in expressions(stmt):
        yield from visit(expr, masks)
    if isinstance(stmt, Store):
        yield from _of_element(stmt.target, True, masks)


def _of_element(element: Load, is_write: bool, guards: tuple[Expr, ...]) -> Iterator[Transfer]:
    """A vector is one transfer if it is whole, consecutive and aligned, and else one a lane."""
    index, lanes = flat_index(element), element.lanes
    whole = Transfer(element.buffer, in_lane(index, 0), is_write, lanes, guards)
    if lanes == 1:
        # A lone element under a mask is moved if any lane is on.
        folded = (each if each.lanes == 1 else apply("reduce_max", each) for each in guards)
        yield replace(whole, guards=tuple(folded))
        return
    start = polynomial_of(index) - Polynomial.atom(Ramp(lanes))
    is_consecutive = all(part.lanes == 1 for part in (*start.atoms, *guards))
    is_aligned = all(factor % lanes == 0 for factor in start.terms.values())
    if is_consecutive and (is_aligned or whole.is_private):
        yield replace(whole, first=start.to_expr())
        return
    for lane in range(lanes):
        own_guards = tuple(in_lane(guard, lane) for guard in guards)
        yield Transfer(element.buffer, in_lane(index, lane), is_write, 1, own_guards)


def warp_transfers(instruction: For) -> Iterator[tuple[Store, Transfer]]:
    """Those of one lane. The loops of a warp instruction say what it computes, but not how."""
    lane = instruction.var
    counters = [each.var for each in walk(instruction.body) if isinstance(each, For)]
    for store in (each for each in walk(instruction.body) if isinstance(each, Store)):
        if instruction.instruction == MMA:
            yield from ((store, each) for each in _of_mma(store, lane, *counters))
            continue
        for each in transfers(store, ()):
            is_total = each.buffer == store.target.buffer and each.first is flat_index(store.target)
            guards = (apply("eq", lane, 0), *each.guards) if is_total else each.guards
            yield store, replace(each, guards=guards)


def _of_mma(store: Store, lane: Var, half: Var, pair: Var, k: Var) -> Iterator[Transfer]:
    """`ldmatrix` reads 8 by 8 pieces, for each of which eight lanes name the rows."""
    for element in (each for each in loads(store.value) if each.buffer.scope == SHARED):
        index = flat_index(element)
        is_left = half in index.variables
        step = simplify(substitute(index, {k: 1}) - substitute(index, {k: 0}))
        # `across` is a row of the left tile, or a column of the right one.
        if step is as_expr(1):
            length = 16 if is_left else 8
            across, along = lane % length, lane // length * _MATRIX_ROW
        else:
            across, along = lane // 16 * _MATRIX_ROW, lane % 16
        if is_left:
            first = substitute(index, {half: across // 8, lane: across % 8 * 4, k: along})
        else:
            first = substitute(index, {lane: across // 2, pair: across % 2, k: along})
        guards = () if is_left else (lane < 16,)
        yield Transfer(element.buffer, first, False, _MATRIX_ROW, guards)
    for is_write, at_half, at_pair in product((False, True), range(2), range(2)):
        first = substitute(flat_index(store.target), {half: at_half, pair: at_pair})
        yield Transfer(store.target.buffer, simplify(first), is_write)
