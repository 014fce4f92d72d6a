"""Cutting a long reduction into parts that different blocks can work on.

    for j in range(1000):               parts = alloc(f32[8, 1000], scope="")
        acc = 0.0                       for part in range(8):
        for k in range(2048):               for j in range(1000):
            acc += x[k] * w[k, j]               ...         # the sum over 256 values of k
        y[j] = acc                              parts[part, j] = parts_sum
                                        for j_1 in range(1000):
                                            ...             # the sum of the 8 parts
                                            y[j_1] = acc

The first nest keeps the names of the loops. The order of the additions changes, but is fixed.
"""

from dataclasses import replace

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Var, as_expr
from tensorglass.compiler.ir.accesses import (
    allocated_buffers,
    axis_for,
    map_elements,
    placed,
    read_buffers,
)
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
from tensorglass.compiler.schedule.lookup import (
    refuse,
    require_loop,
    require_new_name,
    tidied,
    unused_names,
)
from tensorglass.compiler.schedule.padding import nested_in
from tensorglass.compiler.schedule.reshaping import require_plain, require_rectangular
from tensorglass.compiler.schedule.rfactor import combining, only_update
from tensorglass.compiler.te.tensor import identity_of


def split_sum(kernel: Kernel, loop: str, size: int, name: str) -> Kernel:
    if type(size) is not int or not 1 <= size < 2**31:
        raise refuse(f"Cannot split {loop} by {size!r}.", kernel, "Give a positive whole number.")
    counter, names = require_loop(kernel, loop), unused_names(kernel)
    require_new_name(kernel, name, names)
    found = [(s, p) for s, p in placed(kernel.body) if isinstance(s, For) and s.var is counter]
    (reduction, place), outer = found[0], list(found[0][1].loops)
    update = only_update(reduction)
    if len(found) > 1 or place.conditions or update is None or update.reduction is None:
        cause = f"Cannot split the sum over {loop}: it is not one unguarded reduction."
        raise refuse(cause, reduction, "Name a loop that only does `t = t + ...`.")
    own = {update.buffer, *allocated_buffers(reduction.body)}
    if others := read_buffers(reduction.body) - own - set(kernel.inputs):
        cause = f"Cannot split the sum over {loop}: it reads {min(each.name for each in others)}."
        raise refuse(
            cause, reduction, "The parts are computed first, so they may read only inputs."
        )
    for each in (*outer, reduction):
        require_plain(each, "split a sum in")
        require_rectangular(each, place.counters, "split a sum in")

    op, total, origins = update.reduction, update.element, reduction.origins
    part, count = Var(names.fresh("part")), (reduction.extent + (size - 1)) // size
    shape = tuple(axis_for(each) for each in (count, *(each.extent for each in outer)))
    parts = Buffer(name, shape, total.dtype)
    running = Buffer(names.fresh(f"{name}_sum"), (), total.dtype, "local")[()]
    stored = parts[[part, *place.counters]]

    position = part * size + counter
    step = map_elements(reduction.body, lambda element: running if element is total else element)
    guarded = If(position < reduction.extent, substitute_in(step, {counter: position}), (), origins)
    one_part = (
        Allocate(running.buffer, origins),
        Store(running, identity_of(op, total.dtype), origins),
        replace(reduction, extent=as_expr(size), body=(guarded,)),
        Store(stored, running, origins),
    )
    first = For(part, count, nested_in(outer, one_part), origins=origins)

    folding = For(part, count, combining(update, stored, origins), origins=origins)
    rest = map_statements(kernel.body, lambda stmt: folding if stmt == reduction else stmt)
    taken = dict.fromkeys(stmt.var for stmt in walk((first,)) if isinstance(stmt, For))
    rest = _renamed(rest, {var: Var(names.fresh(var.name)) for var in taken})
    return tidied(replace(kernel, body=(Allocate(parts, origins), first, *rest)))


def _renamed(body: Body, counters: dict[Var, Var]) -> Body:
    def rename(stmt: Stmt) -> Stmt:
        return (
            replace(stmt, var=counters.get(stmt.var, stmt.var)) if isinstance(stmt, For) else stmt
        )

    return substitute_in(map_statements(body, rename), counters)
