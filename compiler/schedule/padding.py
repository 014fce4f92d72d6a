"""Making the partial tiles of a sum of products whole, so that an instruction can run them.

    for k in range(16):                     for a_pad in range(16):
        for j in range(16):                     if not step * 16 + a_pad < depth:
            if step * 16 + k < depth:               a[a_pad] = 0.0
                if tile * 16 + j < n:       ...                  # and the same for b
                    c[j] += a[k] * b[k, j]  for k in range(16):
                                                for j in range(16):
                                                    c[j] += a[k] * b[k, j]

A guard *trims* a buffer if it picks elements by their indices, and nothing ever reads the others.
It can go if it trims the sum, since the extra results are never looked at, or if it trims both
factors, which are then cleared. One would not be enough: zero times infinity is NaN.
"""

from dataclasses import replace
from functools import reduce
from operator import and_

from tensorglass.compiler.arith.expr import Apply, Expr, Load, Var, const
from tensorglass.compiler.arith.simplifier import can_prove
from tensorglass.compiler.arith.walk import conjuncts, substitute
from tensorglass.compiler.ir.accesses import Place, accesses, placed, reduction_of
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    Store,
    substitute_in,
    walk,
)
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.schedule.lookup import refuse, require_loop, rewrite_loops, unused_names
from tensorglass.compiler.schedule.reshaping import require_plain, require_rectangular


def pad(kernel: Kernel, loop: str) -> Kernel:
    """Loops of the same name that add nothing up, such as those that store a tile, stay guarded."""
    counter = require_loop(kernel, loop)
    sums = [
        stmt
        for stmt in walk(kernel.body)
        if isinstance(stmt, For) and stmt.var is counter and any(map(reduction_of, walk(stmt.body)))
    ]
    if len(sums) != 1:
        cause = f"Cannot pad {loop}: {len(sums)} loops of that name hold a sum."
        raise refuse(cause, kernel, "Name the outermost loop of one tile of a sum of products.")

    def pad_one(nest: For, place: Place) -> For | Body:
        return _padded(kernel, nest, place) if nest == sums[0] else nest

    return rewrite_loops(kernel, loop, pad_one)


def _padded(kernel: Kernel, nest: For, place: Place) -> Body:
    loops, guards, store, factors = _taken_apart(nest)
    if not guards:
        return (nest,)
    whole = Place((*place.loops, *loops), place.conditions)
    for loop in loops:
        require_plain(loop, "pad")
        require_rectangular(loop, [each.var for each in loops], "pad")
    for element in (store.target, *factors):
        _require_in_range(element, whole, nest)

    trimming = {
        element: [guard for guard in guards if trims(kernel, guard, element, whole)]
        for element in (store.target, *factors)
    }
    for guard in guards:
        if guard not in trimming[store.target] and any(guard not in trimming[f] for f in factors):
            raise refuse(
                f"Cannot pad {nest.var}: without `if {guard}`, the sum could change.",
                nest,
                "Cache the sum and both factors by the tile, and pad before you mark any loop.",
            )
    names = unused_names(kernel)
    clearing = [
        _cleared(factor, trimming[factor], loops, names) for factor in factors if trimming[factor]
    ]
    return (*(stmt for body in clearing for stmt in body), *nested_in(loops, (store,)))


def peeled(body: Body) -> tuple[list[For], list[Expr], Body]:
    """The loops and the guards that are directly nested, and what is inside them all."""
    loops: list[For] = []
    guards: list[Expr] = []
    while True:
        match body:
            case (For() as loop,):
                loops.append(loop)
                body = loop.body
            case (If(condition, taken, ()),) if not condition.reads_memory and condition.lanes == 1:
                guards += conjuncts(condition)
                body = taken
            case _:
                return loops, guards, body


def _taken_apart(nest: For) -> tuple[list[For], list[Expr], Store, tuple[Load, Load]]:
    loops, guards, body = peeled((nest,))
    match body, reduction_of(body[0]):
        case (Store() as store,), ("add", Apply("mul", (Load() as left, Load() as right))):
            return loops, guards, store, (left, right)
    cause = f"Cannot pad {nest.var}: it is not just loops and guards around `c = c + a * b`."
    raise refuse(cause, nest, "Reorder until the tile's loops are innermost.")


def _require_in_range(element: Load, whole: Place, nest: For) -> None:
    bounds, extents = whole.bounds(), element.buffer.extents_for(element.indices)
    for index, extent in zip(element.indices, extents, strict=True):
        if index.reads_memory or not can_prove((index >= 0) & (index < extent), bounds):
            cause = f"Cannot pad {nest.var}: without its guards, `{element}` may be out of range."
            raise refuse(cause, nest, f"Cache {element.buffer.name} by the tile first.")


def trims(kernel: Kernel, guard: Expr, element: Load, whole: Place) -> bool:
    """Whether the elements of a buffer for which `guard` fails are free to hold anything."""
    buffer = element.buffer
    homes = [place for stmt, place in placed(kernel.body) if stmt == Allocate(buffer)]
    if len(homes) != 1:
        return False
    # These loops run while the buffer lives. Threads or lanes would share it.
    running = whole.loops[len(homes[0].loops) :]
    if any(loop.kind in ("parallel", "vectorized") for loop in running):
        return False
    moving = guard.variables & {loop.var for loop in running}
    if not moving <= set(element.indices):
        return False
    axes = {var: element.indices.index(var) for var in moving}
    for read in accesses(kernel.body):
        if read.buffer == buffer and not read.is_write:
            indices = read.element.indices
            if len(indices) != len(element.indices):
                return False
            there = substitute(guard, {var: indices[axis] for var, axis in axes.items()})
            if not can_prove(there, read.place.bounds()):
                return False
    return True


def _cleared(factor: Load, guards: list[Expr], loops: list[For], names: NameSupply) -> Body:
    """Loops of their own, in the order of the buffer's axes, that zero what the guards skip."""
    by_counter = {loop.var: loop for loop in loops}
    used = (var for index in factor.indices for var in by_counter if var in index.variables)
    renamed = {var: Var(names.fresh(f"{factor.buffer.name}_pad")) for var in dict.fromkeys(used)}
    origins = loops[0].origins
    zero = Store(factor, const(0, factor.dtype), origins)
    body = substitute_in((If(~reduce(and_, guards), (zero,), origins=origins),), renamed)
    return nested_in([replace(by_counter[old], var=new) for old, new in renamed.items()], body)


def nested_in(loops: list[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body
