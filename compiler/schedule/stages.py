"""Stages: loop nests that fill one buffer, each element independently of the others.

`compute_at` moves a stage into a loop of its readers, where it computes only what one iteration
needs. The buffer shrinks to that part, and so stays in the cache or in registers.
"""

from dataclasses import dataclass, replace

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Expr, Load, Var, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.ir.accesses import (
    Access,
    accesses,
    allocated_buffers,
    map_elements,
    read_buffers,
    written_buffers,
)
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    Kernel,
    Stmt,
    Store,
    map_statements,
    substitute_in,
)
from tensorglass.compiler.schedule.definedness import is_in_range, only_if
from tensorglass.compiler.schedule.lookup import (
    loop_names,
    refuse,
    require_buffer,
    require_loop,
    require_new_name,
    tidied,
    unused_names,
)

_ZERO, _ONE = as_expr(0), as_expr(1)


@dataclass(frozen=True)
class Stage:
    start: int  # the stage is kernel.body[start:stop]
    stop: int
    loops: tuple[For, ...]  # those that enumerate the elements
    element: Load  # the one element that an iteration writes
    body: Body  # what computes that element

    def around(self, body: Body) -> Body:
        for loop in reversed(self.loops):
            body = (replace(loop, body=body),)
        return body


def find_stage(kernel: Kernel, buffer: Buffer) -> Stage:
    not_a_stage = refuse(
        f"{buffer.name} is not filled by one plain loop nest at the top of {kernel.name}.",
        kernel,
        "Cache and move a stage before you split, reorder or mark its loops.",
    )
    writers = [n for n, stmt in enumerate(kernel.body) if buffer in written_buffers((stmt,))]
    if not writers:
        raise not_a_stage
    start, stop = writers[0], writers[-1] + 1
    body = nest = kernel.body[start:stop]
    elements = {access.element for access in accesses(nest) if access.buffer == buffer}
    others = written_buffers(nest) - {buffer, *allocated_buffers(nest)}
    if len(elements) > 1 or others or any(isinstance(stmt, Allocate) for stmt in nest):
        raise not_a_stage
    [element] = elements

    loops: list[For] = []
    while len(body) == 1 and isinstance(loop := body[0], For) and loop.kind == "serial":
        if loop.var not in element.indices and loop.extent is not _ONE:
            break
        loops.append(loop)
        body = loop.body
    extents: dict[Expr, Expr] = {loop.var: loop.extent for loop in loops}
    covered = [_ONE if index is _ZERO else extents.pop(index, None) for index in element.indices]
    if covered != [as_expr(dim) for dim in buffer.shape]:
        raise not_a_stage
    return Stage(start, stop, tuple(loops), element, body)


def cache_write(kernel: Kernel, name: str, cache_name: str, scope: str) -> Kernel:
    buffer = require_buffer(kernel, name)
    stage = find_stage(kernel, buffer)
    require_new_name(kernel, cache_name, unused_names(kernel))
    cache = replace(buffer, name=cache_name, scope=scope)
    cached = Load(cache, stage.element.indices)
    origins = kernel.body[stage.start].origins
    fill = map_elements(stage.body, lambda element: cached if element is stage.element else element)
    stages = (
        Allocate(cache, origins),
        *stage.around(fill),
        *stage.around((Store(stage.element, cached, origins),)),
    )
    return replace(kernel, body=kernel.body[: stage.start] + stages + kernel.body[stage.stop :])


def compute_at(kernel: Kernel, name: str, loop: str) -> Kernel:
    buffer, counter = require_buffer(kernel, name), require_loop(kernel, loop)
    if buffer in kernel.params:
        remedy = "Only a buffer that the kernel allocates can move: use cache_write first."
        raise refuse(f"{name} is a parameter of {kernel.name}.", kernel, remedy)
    stage = find_stage(kernel, buffer)
    after = kernel.body[stage.stop :]
    readers = [access for access in accesses(after) if access.buffer == buffer]
    host = _common_loop(kernel, buffer, readers, counter)
    overwritten = read_buffers(stage.body) & written_buffers(after)
    if overwritten:
        raise refuse(
            f"Cannot compute {name} at {loop}: it reads {min(b.name for b in overwritten)}, "
            "which is written later.",
            host,
            "Leave the stage where it is.",
        )

    outside = readers[0].place.counters[: readers[0].place.counters.index(counter) + 1]
    region = [_span(readers, axis, outside, dim) for axis, dim in enumerate(buffer.shape)]
    small = replace(buffer, shape=tuple(extent for _, extent in region if extent != 1))

    def shrink(element: Load) -> Expr:
        if element.buffer != buffer:
            return element
        pairs = zip(element.indices, region, strict=True)
        return Load(small, tuple(index - start for index, (start, size) in pairs if size != 1))

    moved = (Allocate(small, host.origins), *_partial_stage(kernel, stage, region, outside))
    new_host = replace(host, body=map_elements(moved + host.body, shrink))
    before = tuple(stmt for stmt in kernel.body[: stage.start] if stmt != Allocate(buffer))
    after = map_statements(after, lambda stmt: new_host if stmt == host else stmt)
    return tidied(replace(kernel, body=before + after))


def _common_loop(kernel: Kernel, buffer: Buffer, readers: list[Access], counter: Var) -> For:
    hosts = [next((p for p in read.place.loops if p.var is counter), None) for read in readers]
    is_flat = any(len(read.element.indices) != buffer.rank for read in readers)
    if not hosts or hosts[0] is None or is_flat or any(host is not hosts[0] for host in hosts):
        raise refuse(
            f"Cannot compute {buffer.name} at {counter}: its readers are not all in that loop.",
            kernel,
            "Move the stages that read it first, or choose an outer loop.",
        )
    return hosts[0]


def _span(readers: list[Access], axis: int, outside: list[Var], dim: Dim) -> tuple[Expr, Dim]:
    """The start and length of what the readers need of one axis, while `outside` stands still."""
    starts, lowest, highest = [], float("inf"), float("-inf")
    for reader in readers:
        inside = set(reader.place.counters).difference(outside)
        fixed, moving = _split_index(reader.element.indices[axis], inside)
        low, high = reader.place.bounds().interval(moving)
        starts.append(fixed)
        lowest, highest = min(lowest, low), max(highest, high)
    length = highest - lowest + 1
    is_whole = length >= (dim if isinstance(dim, int) else float("inf"))
    if is_whole or any(start != starts[0] for start in starts):
        return _ZERO, dim
    return (starts[0] + Polynomial.constant(int(lowest))).to_expr(), int(length)


def _split_index(index: Expr, inside: set[Var]) -> tuple[Polynomial, Polynomial]:
    """The terms that stand still while the loops `inside` run, and the rest with the constant."""

    def stands_still(atom: Expr) -> bool:
        return inside.isdisjoint(atom.variables) and not atom.reads_memory and atom.lanes == 1

    return polynomial_of(index).partition(lambda term: bool(term) and all(map(stands_still, term)))


def _partial_stage(
    kernel: Kernel, stage: Stage, region: list[tuple[Expr, Dim]], outside: list[Var]
) -> Body:
    """The stage's loops over just `region`, renamed where they would hide a loop outside."""
    names = unused_names(kernel)
    renamed = {
        Var(name): Var(names.fresh(name))
        for name in loop_names(stage.around(stage.body))
        if Var(name) in outside
    }

    def rename(stmt: Stmt) -> Stmt:
        return replace(stmt, var=renamed.get(stmt.var, stmt.var)) if isinstance(stmt, For) else stmt

    spans = dict(zip(stage.element.indices, region, strict=True))
    values: dict[Var, Expr] = dict(renamed)
    for loop in stage.loops:
        start, extent = spans.get(loop.var, (_ZERO, 1))
        values[loop.var] = start if extent == 1 else start + renamed.get(loop.var, loop.var)
    body = substitute_in(map_statements(stage.body, rename), values)
    for loop in stage.loops:  # a region may hang over the edge; the simplifier drops the rest
        body = only_if(is_in_range(values[loop.var], loop.extent), body, loop.origins)
    for loop in reversed(stage.loops):
        extent = spans.get(loop.var, (_ZERO, 1))[1]
        if extent != 1:
            body = (rename(replace(loop, extent=as_expr(extent), body=body)),)
    return body
