"""Factoring a reduction into partial results, one for each iteration of a loop.

    for k in range(24):                     partial = alloc(f32[16])
        for lane in range(16):              for lane in range(16):
            total += x[k*16 + lane]             partial[lane] = 0.0
                                            for k in range(24):
                                                for lane in range(16):
                                                    partial[lane] += x[k*16 + lane]
                                            for lane in range(16):
                                                total += partial[lane]

Now the iterations of `lane` are independent. The additions happen in another order, so a float
result may round differently.
"""

from dataclasses import replace

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Apply, Expr, Var
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.accesses import (
    Access,
    Place,
    accesses,
    allocated_buffers,
    axis_for,
    map_elements,
    placed,
)
from tensorglass.compiler.ir.loops import Allocate, Body, For, Kernel, Store, map_statements
from tensorglass.compiler.schedule.definedness import is_in_range, only_if
from tensorglass.compiler.schedule.lookup import (
    refuse,
    require_loop,
    require_new_name,
    tidied,
    unused_names,
)
from tensorglass.compiler.schedule.reshaping import require_rectangular
from tensorglass.compiler.te.tensor import identity_of


def rfactor(kernel: Kernel, loop: str, name: str, fold: str | None) -> Kernel:
    counter = require_loop(kernel, loop)
    names = unused_names(kernel)
    require_new_name(kernel, name, unused_names(kernel))
    folding = counter if fold is None else Var(require_new_name(kernel, fold, names))
    factored: dict[For, Body] = {}
    for stmt, place in placed(kernel.body):
        if isinstance(stmt, For) and stmt.var is counter:
            require_rectangular(stmt, place.counters, "factor over")
            update = only_update(stmt)
            if update is None:
                cause = f"Cannot factor over {loop}: it is not a reduction into one element."
                raise refuse(cause, stmt, "Name a loop that only does `t = t + ...`.")
            whole = _whole_reduction(stmt, place, update)
            factored[whole] = _factor(whole, stmt, update, names.fresh(name), folding)
    body = map_statements(kernel.body, lambda s: factored.get(s, s) if isinstance(s, For) else s)
    return tidied(replace(kernel, body=body))


def only_update(loop: For) -> Access | None:
    """The write of `t = t + ...`, if that is all that the loop does to memory outside it."""
    private = allocated_buffers(loop.body)
    shared = [access for access in accesses((loop,)) if access.buffer not in private]
    writes = [access for access in shared if access.is_write]
    if len(writes) != 1:
        return None
    [update] = writes
    indices = update.element.indices
    stands_still = update.element.variables.isdisjoint(update.place.counters)
    only_updated = all(access.reduction for access in shared if access.buffer == update.buffer)
    is_plain = not any(index.reads_memory or index.lanes > 1 for index in indices)
    return update if stands_still and only_updated and is_plain else None


def _whole_reduction(loop: For, place: Place, update: Access) -> For:
    """The outermost loop around `loop` that does nothing but update the same element."""
    for outer in reversed(place.loops):
        wider = only_update(outer)
        if wider is None or wider.element is not update.element:
            break
        loop = outer
    return loop


def combining(update: Access, part: Expr, origins: Origins) -> Body:
    """Fold a partial result in. A reduction that never ran may have no element to fold it into."""
    op, total = update.reduction, update.element
    assert op is not None
    conditions = []
    for index, extent in zip(total.indices, total.buffer.extents_for(total.indices), strict=True):
        conditions += is_in_range(index, extent)
    return only_if(conditions, (Store(total, Apply(op, (total, part)), origins),), origins)


def _factor(whole: For, loop: For, update: Access, name: str, folding: Var) -> Body:
    op, total = update.reduction, update.element
    assert op is not None
    partials = Buffer(name, (axis_for(loop.extent),), total.dtype, "local")
    partial = partials[loop.var]
    clear = Store(partial, identity_of(op, total.dtype), loop.origins)
    return (
        Allocate(partials, loop.origins),
        replace(loop, body=(clear,)),
        *map_elements((whole,), lambda element: partial if element is total else element),
        replace(loop, var=folding, body=combining(update, partials[folding], loop.origins)),
    )
