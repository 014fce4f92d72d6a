"""Replacing a stage by its formula. Where memory is dearer than arithmetic, that is a gain."""

from dataclasses import replace

from tensorglass.compiler.arith.expr import Expr, Load, Var, as_expr
from tensorglass.compiler.arith.walk import substitute, transform
from tensorglass.compiler.ir.accesses import map_elements, read_buffers, written_buffers
from tensorglass.compiler.ir.loops import Allocate, Kernel, Store
from tensorglass.compiler.schedule.lookup import refuse, require_buffer, tidied
from tensorglass.compiler.schedule.stages import find_stage


def inline(kernel: Kernel, name: str) -> Kernel:
    buffer = require_buffer(kernel, name)
    stage = find_stage(kernel, buffer)
    after = kernel.body[stage.stop :]
    is_formula = all(
        isinstance(stmt, Allocate) or (isinstance(stmt, Store) and not stmt.target.indices)
        for stmt in stage.body[:-1]
    ) and isinstance(stage.body[-1], Store)
    is_stale = read_buffers(stage.body) & {buffer, *written_buffers(after)}
    if buffer in kernel.params or not is_formula or is_stale:
        cause = f"Cannot inline {name}: it is not a local buffer with one lasting formula."
        raise refuse(cause, kernel, "Use compute_at for a reduction.")

    known: dict[Expr, Expr] = {}  # the scalars on the way, and at last the element
    for stmt in stage.body:
        if isinstance(stmt, Store):
            known[stmt.target] = transform(stmt.value, lambda node: known.get(node, node))

    def formula_at(element: Load) -> Expr:
        if element.buffer != buffer:
            return element
        if len(element.indices) != buffer.rank:
            raise refuse(f"Cannot inline {name}: `{element}` has a flat index.", kernel)
        pairs = zip(stage.element.indices, element.indices, strict=True)
        values = {loop.var: as_expr(0) for loop in stage.loops}  # for those that run once
        values |= {counter: index for counter, index in pairs if isinstance(counter, Var)}
        return substitute(known[stage.element], values)

    before = tuple(stmt for stmt in kernel.body[: stage.start] if stmt != Allocate(buffer))
    return tidied(replace(kernel, body=before + map_elements(after, formula_at)))
