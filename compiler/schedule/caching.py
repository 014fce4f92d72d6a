"""Copying what a loop reads into a small buffer."""

from dataclasses import replace

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.accesses import (
    Access,
    Place,
    accesses,
    axis_for,
    map_elements,
    map_placed,
    stride_along,
    written_buffers,
)
from tensorglass.compiler.ir.loops import Allocate, Body, For, Kernel, Stmt, Store, substitute_in
from tensorglass.compiler.schedule.definedness import is_in_range, only_if
from tensorglass.compiler.schedule.lookup import (
    refuse,
    require_buffer,
    require_new_name,
    rewrite_loops,
    tidied,
    unused_names,
)
from tensorglass.compiler.schedule.reshaping import require_rectangular

COPY_SUFFIX = "_copy"

Layout = str | tuple[str, ...]  # "reading", "memory", or the loop that each axis follows


def cache_read(
    kernel: Kernel, name: str, loop: str, cache_name: str, read: int, layout: Layout, scope: str
) -> Kernel:
    if not isinstance(layout, tuple) and layout not in ("reading", "memory"):
        remedy = 'Choose "reading" or "memory", or give a tuple of loops.'
        raise refuse(f"Unknown layout {layout!r}.", kernel, remedy)
    buffer = require_buffer(kernel, name)
    require_new_name(kernel, cache_name, unused_names(kernel))

    def cache_one(host: For, place: Place) -> For:
        if buffer in written_buffers(host.body):
            cause = f"Cannot cache {name} at {loop}: the loop writes it, so a copy would go stale."
            raise refuse(cause, host, "Cache it at a loop that only reads it.")
        reads = [access for access in accesses(host.body) if access.buffer == buffer]
        if type(read) is not int or not 0 <= read < len(reads):
            cause = f"The loop {loop} reads {name} in {len(reads)} place(s), so not in no. {read}."
            raise refuse(cause, host, "Count the places from 0.")
        return _with_cache(kernel, host, place, reads[read], cache_name, layout, scope)

    return tidied(rewrite_loops(kernel, loop, cache_one))


def _with_cache(
    kernel: Kernel, host: For, place: Place, access: Access, name: str, layout: Layout, scope: str
) -> For:
    """The cache has one axis for each loop that moves the access: in the order of the loops, so
    that it is read in order, or of their strides, so that it is filled in order. Or else it has
    one for each loop that the layout names."""
    element = access.element
    if any(index.reads_memory or index.lanes > 1 for index in element.indices):
        raise refuse(f"Cannot cache {element}: its index is not plain arithmetic.", host)
    loops = [loop for loop in access.place.loops if loop.var in element.variables]
    if isinstance(layout, tuple):
        loops = _named_axes(layout, loops, access, host)
    for loop in loops:
        require_rectangular(loop, [*place.counters, host.var, *access.place.counters], "cache over")
    if layout == "memory":
        loops.sort(key=lambda loop: _stride(access, loop), reverse=True)
    cache = Buffer(name, tuple(axis_for(loop.extent) for loop in loops), element.dtype, scope)
    cached = cache[[loop.var for loop in loops]]

    # The copy runs outside the conditions that guarded the read, so it guards itself.
    copy: Body = (Store(cached, element, host.origins),)
    extents = element.buffer.extents_for(element.indices)
    for index, extent in zip(element.indices, extents, strict=True):
        copy = only_if(is_in_range(index, extent), copy, host.origins)
    for loop in reversed(loops):
        if layout != "reading":  # these loops run in another order, and need marks of their own
            wanted = f"{loop.var}{COPY_SUFFIX}" if layout == "memory" else f"{name}_{loop.var}"
            counter = Var(require_new_name(kernel, wanted, unused_names(kernel)))
            renamed = substitute_in(copy, {loop.var: counter})
            copy = (For(counter, loop.extent, renamed, origins=loop.origins),)
        else:
            copy = (replace(loop, body=copy),)

    def redirect(stmt: Stmt, where: Place) -> Stmt | Body:
        if isinstance(stmt, Store) and where.loops == access.place.loops:
            return map_elements((stmt,), lambda load: cached if load is element else load)
        return stmt

    body = (Allocate(cache, host.origins), *copy, *map_placed(host.body, redirect))
    return replace(host, body=body)


def _named_axes(layout: tuple[str, ...], moving: list[For], access: Access, host: For) -> list[For]:
    """Along a loop that does not move the access, the cache repeats the element."""
    around = {loop.var.name: loop for loop in access.place.loops}
    needed = [loop.var.name for loop in moving]
    is_known = all(isinstance(name, str) and name in around for name in layout)
    if not is_known or len(set(layout)) != len(layout) or not set(needed) <= set(layout):
        raise refuse(
            f"Cannot lay out a copy of {access.element} along {layout}.",
            host,
            f"Name loops out of {list(around)}, each at most once, and all of {needed}.",
        )
    return [around[name] for name in layout]


def _stride(access: Access, loop: For) -> float:
    """A symbolic or irregular stride counts as the largest."""
    stride = stride_along(access, loop.var)
    return abs(stride.offset) if stride is not None and stride.is_constant else float("inf")
