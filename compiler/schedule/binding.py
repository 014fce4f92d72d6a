"""Tying loops to a GPU's blocks, threads and warp instructions, and buffers to its memories."""

from dataclasses import replace
from typing import Any

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Const, Expr, Load, const
from tensorglass.compiler.ir.accesses import (
    Place,
    accesses,
    axis_for,
    placed,
    reduction_of,
    replace_buffers,
)
from tensorglass.compiler.ir.gpu import MMA, WARP_REDUCE
from tensorglass.compiler.ir.loops import GPU_AXES, For, Kernel, Store, walk
from tensorglass.compiler.ir.warp_instructions import (
    WarpInstructionError,
    match_mma,
    match_warp_reduction,
)
from tensorglass.compiler.schedule.dependence import carried_dependence
from tensorglass.compiler.schedule.lookup import (
    refuse,
    require_buffer,
    require_loop,
    require_scope,
    rewrite_loops,
    tidied,
)
from tensorglass.compiler.schedule.padding import nested_in
from tensorglass.compiler.schedule.reshaping import require_plain
from tensorglass.compiler.schedule.tensorizing import as_instruction


def bind(kernel: Kernel, loop: str, axis: Any) -> Kernel:
    """A loop of that name that is a warp instruction is bound already."""
    if axis not in GPU_AXES:
        raise refuse(f"There is no axis {axis!r}.", kernel, f"Use one of {', '.join(GPU_AXES)}.")

    def bind_one(old: For, place: Place) -> For:
        if old.instruction in (WARP_REDUCE, MMA) and axis == "thread_x":
            return old
        require_plain(old, "bind")
        _require_independent(old, place, f"bound to {axis}")
        return replace(old, kind=axis)

    return rewrite_loops(kernel, loop, bind_one)


def _require_independent(loop: For, place: Place, role: str) -> None:
    if dependence := carried_dependence(loop, place.bounds()):
        remedy = "Choose a loop whose iterations write different elements; or use rfactor first."
        raise refuse(f"The loop {loop.var} cannot be {role}: {dependence}.", loop, remedy)


def reduce_in_warp(kernel: Kernel, loop: str) -> Kernel:
    def mark_one(old: For, place: Place) -> For:
        require_plain(old, "tensorize")
        marked = replace(old, kind="tensorized", instruction=WARP_REDUCE)
        try:
            match_warp_reduction(marked)
        except WarpInstructionError as mismatch:
            remedy = "Split off 32 iterations, and name the loop that rfactor's fold= makes."
            raise refuse(mismatch.cause, old, remedy) from None
        return marked

    return rewrite_loops(kernel, loop, mark_one)


def tensorize_mma(kernel: Kernel, loop: str) -> Kernel:
    """Loops of the same name that add nothing up, such as those that store a tile, stay."""

    def mark_one(old: For, place: Place) -> For:
        if not any(map(reduction_of, walk(old.body))):
            return old
        require_plain(old, "tensorize")
        try:
            match_mma(replace(old, instruction=MMA), place.bounds())
        except WarpInstructionError as mismatch:
            raise refuse(mismatch.cause, old, mismatch.remedy) from None
        _require_independent(old, place, "the lanes of a warp")
        return replace(as_instruction(old, "mma", kernel), instruction=MMA)

    result = rewrite_loops(kernel, loop, mark_one)
    if result == kernel:
        raise refuse(f"The loop {loop} holds no sum.", kernel, "Name the loop over the 32 lanes.")
    return result


def set_scope(kernel: Kernel, name: str, scope: str) -> Kernel:
    buffer = _require_allocated(kernel, name)
    moved = replace(buffer, scope=require_scope(kernel, scope))
    return replace(kernel, body=replace_buffers(kernel.body, {buffer: moved}))


def set_layout(kernel: Kernel, name: str, loops: tuple[str, ...]) -> Kernel:
    """acc[ty * 4 + i]  ->  acc[ty, i]. With the threads first, each has a slice of its own."""
    buffer = _require_allocated(kernel, name)
    if not isinstance(loops, tuple):
        raise refuse(f"{loops!r} is no layout.", kernel, "Give a tuple of loops.")
    counters = [require_loop(kernel, loop) for loop in loops]
    forms: dict[tuple[Load, tuple[Expr | None, ...]], list[For]] = {}
    for access in (each for each in accesses(kernel.body) if each.buffer == buffer):
        around = {loop.var: loop for loop in access.place.loops}
        extents = tuple(around[var].extent if var in around else None for var in counters)
        forms[access.element, extents] = [around[var] for var in counters if var in around]
    for (element, extents), nest in forms.items():
        is_boxed = all(isinstance(each, Const) for each in extents)
        is_fixed = element.variables <= set(counters) and element.lanes == 1
        if len(forms) == 1 and is_boxed and is_fixed and _visits_once(nest, element):
            laid_out = replace(buffer, shape=tuple(axis_for(loop.extent) for loop in nest))
            body = replace_buffers(kernel.body, {buffer: laid_out}, lambda _: tuple(counters))
            return tidied(replace(kernel, body=body))
    raise refuse(
        f"Cannot lay out {name} along {loops}: their iterations do not stand for its elements.",
        kernel,
        "Name loops of constant extent that are around every use, and that pick the same element.",
    )


def _visits_once(nest: list[For], element: Load) -> bool:
    body = nested_in(nest, (Store(element, const(0, element.dtype)),))
    loops = [(stmt, place) for stmt, place in placed(body) if isinstance(stmt, For)]
    return not any(carried_dependence(loop, place.bounds()) for loop, place in loops)


def _require_allocated(kernel: Kernel, name: str) -> Buffer:
    buffer = require_buffer(kernel, name)
    if buffer in kernel.params:
        remedy = "Copy it with cache_read or cache_write, and change the copy."
        raise refuse(f"{name} is a parameter of {kernel.name}.", kernel, remedy)
    return buffer
