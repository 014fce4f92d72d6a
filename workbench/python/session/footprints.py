"""How many elements of each buffer one iteration of a loop touches.

We count the first iteration, by computing its indices. Conditions on counters are honoured, and
symbolic sizes are taken to be large, so that the first tile is a whole one. Where the indices
depend on data, or are too many to list, we give an upper bound.
"""

from collections.abc import Container, Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import Const, Expr, Ramp, Var, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import conjuncts, subexpressions
from tensorglass.compiler.interpreter.evaluator import Evaluator, Facts
from tensorglass.compiler.ir.accesses import Access, accesses, flat_index
from tensorglass.compiler.ir.loops import For
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error

_LARGE_SIZE = 1 << 12
_MOST_POINTS = 1 << 20


class Footprint(NamedTuple):
    buffer: Buffer
    elements: Dim
    is_exact: bool
    is_written: bool


def footprints(loop: For, sizes: Iterable[Var]) -> list[Footprint]:
    """Scalar variables are left out."""
    by_buffer: dict[Buffer, list[Access]] = {}
    for access in accesses(loop.body):
        if access.buffer.rank:
            by_buffer.setdefault(access.buffer, []).append(access)
    large = dict.fromkeys(sizes, _LARGE_SIZE)
    return [_footprint(buffer, found, large) for buffer, found in by_buffer.items()]


def _footprint(buffer: Buffer, found: list[Access], sizes: dict[Var, int]) -> Footprint:
    is_written = any(access.is_write for access in found)
    distinct = {(each.element, each.place.conditions, _extents(each)): each for each in found}
    listed = [_positions(access, sizes) for access in distinct.values()]
    known = [positions for positions in listed if positions is not None]
    if len(known) == len(listed):
        return Footprint(buffer, len(np.unique(np.concatenate(known))), True, is_written)
    bounds = [polynomial_of(as_expr(_most_elements(each))) for each in distinct.values()]
    most = as_dim(sum(bounds, Polynomial()).to_expr())
    if isinstance(buffer.size, int) and (not isinstance(most, int) or buffer.size < most):
        most = buffer.size
    return Footprint(buffer, most, False, is_written)


def _extents(access: Access) -> tuple[tuple[Var, Expr], ...]:
    return tuple((loop.var, loop.extent) for loop in access.place.loops)


def _most_elements(access: Access) -> Dim:
    moving = [extent for var, extent in _extents(access) if var in access.element.variables]
    return product([access.element.lanes, *map(as_dim, moving)])


def _positions(access: Access, sizes: dict[Var, int]) -> Array | None:
    """The flat positions that an access touches, or None if they cannot be listed."""
    index = flat_index(access.element)
    guards = [part for condition in access.place.conditions for part in conjuncts(condition)]
    if any(each.reads_memory for each in [index, *guards]):
        return None
    extents = dict(_extents(access))
    terms = [Polynomial([term]).to_expr() for term in polynomial_of(index).terms.items()]
    # Terms that share no counter vary independently, so their values can be listed apart.
    positions = np.zeros(1, np.int64)
    for group in _independent_groups([*terms, *guards], extents):
        values = _values(group, guards, extents, sizes)
        if values is None or len(positions) * len(values) > _MOST_POINTS:
            return None
        positions = np.add.outer(positions, values).ravel()
    return positions


def _independent_groups(parts: list[Expr], counters: Container[Expr]) -> list[list[Expr]]:
    groups: list[tuple[set[Expr], list[Expr]]] = []
    for part in parts:
        moving = {n for n in subexpressions(part) if isinstance(n, Ramp) or n in counters}
        joined = [group for group in groups if group[0] & moving]
        groups = [group for group in groups if not group[0] & moving]
        members = [part, *(each for group in joined for each in group[1])]
        groups.append((moving.union(*(group[0] for group in joined)), members))
    return [members for _, members in groups]


def _values(
    group: list[Expr], guards: list[Expr], extents: dict[Var, Expr], sizes: dict[Var, int]
) -> Array | None:
    """The values that the group's terms add up to, wherever its guards hold."""
    variables = {var for part in group for var in part.variables}
    moving = {var: extent for var, extent in extents.items() if var in variables}
    counts = [int(extent.value) for extent in moving.values() if isinstance(extent, Const)]
    if len(counts) < len(moving) or prod(counts) > _MOST_POINTS:
        return None
    fixed = {var: sizes.get(var, 0) for var in variables - moving.keys()}
    evaluator = Evaluator(Facts(group, ()), fixed, len(moving))
    for axis, (var, count) in enumerate(zip(moving, counts, strict=True), start=1):
        evaluator.enter(var, evaluator.along(axis, np.arange(count)))
    total, is_reached = np.zeros((), np.int64), np.ones((), bool)
    try:
        for part in group:
            if part in guards:
                is_reached = is_reached & evaluator.value(part)
            else:
                total = total + evaluator.value(part)
    except Error:  # an index that fails its check
        return None
    total, is_reached = np.broadcast_arrays(total, is_reached)
    return np.unique(total[is_reached])
