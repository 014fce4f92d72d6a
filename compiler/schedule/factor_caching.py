"""Copying both factors of a sum of products into shared tiles, with zeros beyond their edges.

    for i in range(64):                     a_tile = alloc(f32[16, 64], scope="shared")
        if row + i < m:                     ...:
            for j in range(64):                 a_tile[k, i] = a[row + i, k] if row + i < m else 0.0
                for k in range(16):         ...             # and the same for b
                    c[i, j] += a[row + i, k] * b[k, j]
                                            ...:
                                                c[i, j] += a_tile[k, i] * b_tile[k, j]

A factor is copied whole, with any test for a convolution's border. So each test is made once for
each element of a tile, and not for each product. padding.py says why the guards may go.
"""

from dataclasses import replace
from functools import reduce
from operator import and_

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Apply, Const, Expr, Load, Var, apply, cast
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.arith.simplifier import can_prove
from tensorglass.compiler.arith.walk import conjuncts, uncast
from tensorglass.compiler.ir.accesses import Place, placed, reduction_of
from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    Stmt,
    Store,
    map_statements,
    substitute_in,
    walk,
)
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.schedule.lookup import (
    refuse,
    require_loop,
    require_new_name,
    tidied,
    unused_names,
)
from tensorglass.compiler.schedule.padding import nested_in, peeled, trims
from tensorglass.compiler.schedule.reshaping import require_plain

_TILE_FIRST = "Split and reorder until the loop holds just the loops of one tile."


def cache_factors(
    kernel: Kernel,
    loop: str,
    layouts: tuple[tuple[str, ...], ...],
    names: tuple[str, ...],
    padding: int,
) -> Kernel:
    is_pair = all(isinstance(each, tuple) and len(each) == 2 for each in (layouts, names))
    if not is_pair or not all(isinstance(each, tuple) and each for each in layouts):
        raise refuse("A product has two factors.", kernel, 'Write (("k", "i"), ("k", "j")).')
    if type(padding) is not int or padding < 0:
        raise refuse(f"Cannot pad rows by {padding!r}.", kernel, "Give a number of elements.")
    counter, supply = require_loop(kernel, loop), unused_names(kernel)
    hosts = [(s, p) for s, p in placed(kernel.body) if isinstance(s, For) and s.var is counter]
    host, place = hosts[0]
    loops, guards, body = peeled(host.body)
    match body, reduction_of(body[0]) if body and len(hosts) == 1 else None:
        case (Store() as store,), ("add", Apply("mul", factors)):
            pass
        case _:
            cause = f"{loop} is not one loop of just loops and guards around `c = c + a * b`."
            raise refuse(cause, host, _TILE_FIRST)
    for each in loops:
        require_plain(each, "cache over")
        if not isinstance(each.extent, Const):
            raise refuse(f"The extent of {each.var} is no constant.", each, _TILE_FIRST)

    inside = {each.var for each in loops}
    axes = [[require_loop(kernel, name) for name in layout] for layout in layouts]
    if not factors[0].variables & inside <= set(axes[0]):
        axes, names = axes[::-1], names[::-1]
    copies: Body = ()
    cached, zeroing = [], []
    for factor, own, name in zip(factors, axes, names, strict=True):
        tests = [guard for guard in guards if guard.variables & inside <= set(own)]
        needed = inside & factor.variables.union(
            *(g.variables for g in guards if g.variables & {*own})
        )
        if not needed <= set(own) <= inside or len(set(own)) < len(own):
            cause = f"Cannot lay out a tile of `{factor}` along {tuple(var.name for var in own)}."
            raise refuse(cause, host, f"Name each of {sorted(var.name for var in needed)} once.")
        nest = [next(each for each in loops if each.var is var) for var in own]
        shape = [max(polynomial_of(each.extent).offset, 0) for each in nest]
        shape[-1] += padding
        source = uncast(factor)
        tile = Buffer(require_new_name(kernel, name, supply), tuple(shape), source.dtype, SHARED)
        value = apply("if_else", reduce(and_, tests), source, 0) if tests else source
        copies += _copy(Store(tile[own], value, store.origins), nest, supply)
        cached.append(cast(tile[own], factor.dtype))
        zeroing.append(tests)

    whole = Place((*place.loops, host, *loops), place.conditions)
    spare = [guard for guard in guards if not all(guard in tests for tests in zeroing)]
    _require_spare(kernel, store.target, spare, whole)
    update = replace(store, value=store.target + cached[0] * cached[1])
    tiled = replace(host, body=(*copies, *nested_in(loops, (update,))))
    body = map_statements(kernel.body, lambda stmt: tiled if stmt == host else stmt)
    return tidied(replace(kernel, body=_cleared_whole(body, store.target, spare, whole)))


def _copy(store: Store, nest: list[For], names: NameSupply) -> Body:
    tile = store.target.buffer
    fresh = {each.var: Var(names.fresh(f"{tile.name}_{each.var}")) for each in nest}
    loops = [replace(each, var=fresh[each.var]) for each in nest]
    return (Allocate(tile, store.origins), *nested_in(loops, substitute_in((store,), fresh)))


def _require_spare(kernel: Kernel, total: Load, guards: list[Expr], whole: Place) -> None:
    """The sums that these guards skipped will now be computed, so nothing may look at them."""
    extents = zip(total.indices, total.buffer.extents_for(total.indices), strict=True)
    fits = all(can_prove((at >= 0) & (at < size), whole.bounds()) for at, size in extents)
    if not fits or not all(trims(kernel, guard, total, whole) for guard in guards):
        cause = f"Without its guards, the sum into `{total}` could change a result."
        raise refuse(cause, whole.loops[-1], "Keep the tile's sums in a local buffer first.")


def _cleared_whole(body: Body, total: Load, spare: list[Expr], whole: Place) -> Body:
    """Clear the spare sums too, so that none is read before it is written."""
    extents = {loop.var: loop.extent for loop in whole.loops}

    def clears(stmt: Stmt) -> bool:
        if isinstance(stmt, For):
            return extents.get(stmt.var) is stmt.extent
        return isinstance(stmt, Store) and stmt.target is total and isinstance(stmt.value, Const)

    def unguarded(stmt: Stmt) -> Stmt | Body:
        match stmt:
            case If(condition, inner, ()) if all(each in spare for each in conjuncts(condition)):
                return inner if all(map(clears, walk(inner))) else stmt
        return stmt

    return map_statements(body, unguarded)
