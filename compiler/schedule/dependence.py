"""Dependence analysis: may two iterations touch the same element, with one of them writing it?

This is the classic test by direction vectors. To ask about "some iteration of i, and a later
one", write the later one as `i + 1 + gap`, subtract the two indices, and try to prove that the
difference cannot be zero. For y[i*8 + j] it is `8 + 8*gap + j' - j`, which is at least 1.

Whatever cannot be proved independent counts as dependent.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import pairwise
from math import gcd

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.dims import flatten_index
from tensorglass.compiler.arith.expr import Expr, Ramp, Var, as_expr
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import is_op, subexpressions, substitute, transform
from tensorglass.compiler.ir.accesses import Access, accesses, allocated_buffers, flat_index
from tensorglass.compiler.ir.loops import For, map_expressions, substitute_in
from tensorglass.compiler.ir.simplify_loops import simplify_body


class Direction(Enum):
    """Where the second access's iteration of a loop lies, seen from the first's."""

    LATER = 1
    SAME = 0
    EARLIER = -1


@dataclass(frozen=True)
class Dependence:
    first: Access
    second: Access
    counter: Var

    def __str__(self) -> str:
        first, second = ("writes" if a.is_write else "reads" for a in (self.first, self.second))
        return (
            f"one iteration of {self.counter} {first} {self.first.element}, and a later one "
            f"{second} {self.second.element}, which may be the same element"
        )


def shared_accesses(loop: For, scope: For | None = None) -> list[Access]:
    """The accesses in `loop`, but for buffers that each iteration of `scope` allocates anew."""
    private = allocated_buffers((scope or loop).body)
    return [access for access in accesses((loop,)) if access.buffer not in private]


def carried_dependence(loop: For, bounds: Bounds) -> Dependence | None:
    """A reason why the iterations of a loop cannot all run at once, if there is one."""
    shared = shared_accesses(loop)
    # A proof about a fused loop is much shorter in terms of the loops that it came from.
    store = next((access for access in shared if access.is_write), None)
    if store and (nest := _unfused(loop, store, bounds)):
        outer, inner = nest
        inside = bounds.within(outer.var, outer.extent)
        if not carried_dependence(outer, bounds) and not carried_dependence(inner, inside):
            return None
    return find_dependence(shared, shared, {loop.var: Direction.LATER}, bounds)


def _unfused(loop: For, access: Access, bounds: Bounds) -> tuple[For, For] | None:
    """If an access takes the counter apart with `% n`, the two loops that it stands for."""
    for node in subexpressions(access.element):
        if is_op(node, "mod") and node.operands[0] is loop.var:
            size = node.operands[1]
            if size.reads_memory or not size.variables.isdisjoint(access.place.counters):
                continue
            high, low = Var(f"{loop.var} high"), Var(f"{loop.var} low")
            count = simplify((loop.extent + size - 1) // size, bounds)
            # The simplifier cannot divide by every size, so take the digits as they stand.
            digits: dict[Expr, Expr] = {loop.var // size: high, node: low}
            body = map_expressions(loop.body, partial(_replaced, parts=digits))
            body = substitute_in(body, {loop.var: high * size + low})
            inner = For(
                low, size, simplify_body(body, bounds.within(high, count).within(low, size))
            )
            # A divisor that might be negative would leave out iterations.
            is_empty_then = bounds.assuming(size < 0).is_nonnegative(polynomial_of(0 - loop.extent))
            if is_empty_then or bounds.is_nonnegative(polynomial_of(size)):
                return For(high, count, (inner,)), inner
    return None


def _replaced(expr: Expr, parts: Mapping[Expr, Expr]) -> Expr:
    return transform(expr, lambda node: parts.get(node, node))


def find_dependence(
    firsts: Iterable[Access],
    seconds: list[Access],
    directions: Mapping[Var, Direction],
    bounds: Bounds,
    reductions_commute: bool = False,
) -> Dependence | None:
    """`bounds` describes the loops outside the accesses' places, which stand still."""
    candidates = [
        (first, second)
        for first in firsts
        for second in seconds
        if first.buffer == second.buffer and (first.is_write or second.is_write)
    ]
    settled: set[object] = set()
    # A store that collides with itself is the least likely cause, so it is reported last.
    for first, second in sorted(candidates, key=lambda pair: pair[0] is pair[1]):
        if reductions_commute and first.reduction and first.reduction == second.reduction:
            continue
        if any(loop.var in directions and loop.extent is as_expr(1) for loop in first.place.loops):
            continue  # there is no other iteration
        question = (first.element, id(first.place), second.element, id(second.place))
        if question in settled:
            continue  # the load and the store of `t = t + ...` ask the same
        settled.add(question)
        pairs = _subscript_pairs(first, second, bounds)
        if not any(_never_equal(first, second, pair, directions, bounds) for pair in pairs):
            return Dependence(first, second, next(iter(directions)))
    return None


def _subscript_pairs(first: Access, second: Access, bounds: Bounds) -> Iterable[tuple[Expr, Expr]]:
    """Pairs of indices of which any one, by differing, shows that the elements differ."""
    left, right = first.element, second.element
    is_flat = not len(left.indices) == len(right.indices) == left.buffer.rank
    if is_flat:
        yield (
            simplify(flat_index(left), first.place.bounds(bounds)),
            simplify(flat_index(right), second.place.bounds(bounds)),
        )
        return
    yield from zip(left.indices, right.indices, strict=True)
    # A fused loop indexes [p // 7, p % 7]. Taken together, those axes are just p again.
    counters = {*first.place.counters, *second.place.counters}
    for ours, theirs in zip(pairwise(left.indices), pairwise(right.indices), strict=True):
        if _are_digits(*ours) and _are_digits(*theirs):
            (one, divisor), (other, twin) = ours[0].operands, theirs[0].operands
            if divisor is twin and divisor.variables.isdisjoint(counters) and not twin.reads_memory:
                yield one, other
    divided = [axis for axis, index in enumerate(left.indices) if _has_division(index)]
    for start in divided:
        for stop in range(divided[-1] + 1, start + 1, -1):
            shape = left.buffer.shape[start:stop]
            yield (
                simplify(
                    flatten_index(left.indices[start:stop], shape), first.place.bounds(bounds)
                ),
                simplify(
                    flatten_index(right.indices[start:stop], shape), second.place.bounds(bounds)
                ),
            )


def _are_digits(high: Expr, low: Expr) -> bool:
    return is_op(high, "floordiv") and is_op(low, "mod") and high.operands == low.operands


def _has_division(index: Expr) -> bool:
    return any(is_op(node, "floordiv", "mod") for node in subexpressions(index))


def _never_equal(
    first: Access,
    second: Access,
    pair: tuple[Expr, Expr],
    directions: Mapping[Var, Direction],
    bounds: Bounds,
) -> bool:
    if pair[0].reads_memory or pair[1].reads_memory:
        return False
    if pair[0] is pair[1] and pair[0].variables.isdisjoint(directions):
        return False  # the same index, which these loops do not move
    earlier: dict[Var, Expr] = {}
    later: dict[Var, Expr] = {var: Var(f"{var}'") for var in second.place.counters}
    for var, direction in directions.items():
        step = 1 + Var(f"{var} gap")
        if direction is Direction.EARLIER:
            earlier[var] = later[var] + step
        else:
            later[var] = var + step if direction is Direction.LATER else var
    left, joint = _instance(first, pair[0], earlier, "", bounds)
    right, joint = _instance(second, pair[1], later, "'", joint)

    gap = polynomial_of(right) - polynomial_of(left)
    stride = gcd(*(value for monomial, value in gap.terms.items() if monomial))
    if stride > 1 and gap.offset % stride:
        return True
    if joint.is_nonnegative(gap - 1) or joint.is_nonnegative(gap * -1 - 1):
        return True

    # Undecided: try the three directions of another loop that both indices depend on.
    mentioned = pair[0].variables & pair[1].variables
    common = [var for var in first.place.counters if var in second.place.counters]
    undirected = [var for var in common if var in mentioned and var not in directions]
    if not undirected or mentioned.isdisjoint(directions):
        return False
    return all(
        _never_equal(first, second, pair, {**directions, undirected[0]: direction}, bounds)
        for direction in (Direction.SAME, Direction.LATER, Direction.EARLIER)
    )


def _instance(
    access: Access, index: Expr, counters: dict[Var, Expr], mark: str, bounds: Bounds
) -> tuple[Expr, Bounds]:
    """One execution of an access: its index in terms of `counters`, and what is known of them."""
    lanes = max(expr.lanes for expr in (index, *access.place.conditions))
    lane = Var(f"vector lane{mark}")

    def rename(expr: Expr) -> Expr:
        if lanes > 1:
            expr = transform(expr, lambda node: lane if isinstance(node, Ramp) else node)
        return substitute(expr, counters)

    for loop in access.place.loops:
        if loop.extent.reads_memory:
            continue
        counter, extent = rename(loop.var), rename(loop.extent)
        if isinstance(counter, Var) and counter not in bounds.extents:
            bounds = bounds.within(counter, extent)
        elif not isinstance(counter, Var):
            bounds = bounds.within(Var(f"{loop.var} gap"), extent - 1).assuming(counter < extent)
    if index.lanes > 1:
        bounds = bounds.within(lane, index.lanes)
    for condition in access.place.conditions:
        bounds = bounds.assuming(rename(condition))
    return rename(index), bounds
