"""Give a name of its own to each buffer that hides another.

    t = alloc(f32[()])                      t = alloc(f32[()])
    for i in range(4):                      for i in range(4):
        y[i] = t                                y[i] = t
        t = alloc(f32[()])                      t_1 = alloc(f32[()])
        t = x[i]                                t_1 = x[i]

Analyses know a buffer by its name and type, and rewrites move declarations. Both would take the
two for one.
"""

from dataclasses import replace

from tensorglass.compiler.ir.accesses import allocated_buffers, replace_buffers
from tensorglass.compiler.ir.loops import Allocate, Body, For, Kernel, Stmt, walk, with_bodies
from tensorglass.compiler.ir.names import NameSupply


def without_hiding(kernel: Kernel) -> Kernel:
    allocated = [buffer.name for buffer in allocated_buffers(kernel.body)]
    if len(set(allocated)) == len(allocated):
        return kernel
    counters = (stmt.var for stmt in walk(kernel.body) if isinstance(stmt, For))
    variables = (var.name for var in (*kernel.sizes, *counters))
    names = NameSupply([*allocated, *variables, *(buffer.name for buffer in kernel.params)])
    return replace(kernel, body=_renamed(kernel.body, set(), names))


def _renamed(body: Body, outside: set[str], names: NameSupply) -> Body:
    visible = set(outside)
    rebuilt: list[Stmt] = []
    for position in range(len(body)):
        if isinstance(stmt := body[position], Allocate):
            buffer = stmt.buffer
            if buffer.name in visible:
                buffer = replace(buffer, name=names.fresh(buffer.name))
                body = body[:position] + replace_buffers(body[position:], {stmt.buffer: buffer})
            visible.add(buffer.name)
        rebuilt.append(with_bodies(body[position], lambda inner: _renamed(inner, visible, names)))
    return tuple(rebuilt)
