"""A block for each row: softmax, the norms, and reductions over contiguous elements.

    for row in block_x(n):
        total = alloc(f32[()], scope="shared")
        ...                                         # each lane adds up every 32nd vector
        for fold in tensorized(32, "warp_reduce"):
            total = total + partial[fold]
        barrier()
        ...                                         # the next pass over the row

A short row gets one warp. A long one gets several, whose results meet in shared memory.
"""

from math import inf

from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.compiler.ir.loops import Allocate, For
from tensorglass.compiler.schedule.lookup import unused_names
from tensorglass.compiler.schedule.padding import peeled
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.gpu.results import lanes_along, lone_reduction
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.strategies.vectors import has_contiguous_rows
from tensorglass.compiler.target.gpus import Gpu

_SHORTEST_ROW = 24
_FEW_ROWS = 32
_ELEMENTS_FOR_A_WARP = 512
_PART = 8192  # of a row that is too long for one block


def suits_rows(schedule: Schedule, rows: list[For]) -> bool:
    updates = nest.updates(schedule)
    if not updates or any(update.place.conditions for update in updates):
        return False
    length = min(nest.trips(*update.place.loops[len(rows) :]) for update in updates)
    is_worth = has_contiguous_rows(schedule, rows) or nest.trips(*rows) < _FEW_ROWS
    return is_worth and length >= _SHORTEST_ROW


def block_for_each_row(schedule: Schedule, rows: list[For], gpu: Gpu, knobs: Knobs) -> Schedule:
    depth = len(rows)
    for loops in dict.fromkeys(_passes(schedule, depth)):
        schedule, _ = nest.fuse(schedule, loops, "element")
    reduced = lone_reduction(schedule, rows)
    if reduced and nest.trips(*rows) < gpu.multiprocessors and nest.trips(*reduced) > 4 * _PART:
        schedule, depth = schedule.split_sum(reduced[0].var.name, _PART), depth + 1
    rows = nest.first_nest(schedule)[:depth]
    passes = {stmt.var.name: stmt for stmt in rows[-1].body if isinstance(stmt, For)}
    warps = _warps_for(max(map(nest.trips, passes.values())), nest.trips(*rows), gpu)
    warps = knobs.define_knob("warps", [warps, 1, 2, 4, 8, 16])
    has_vectors = knobs.define_knob("vectors", [True, False])
    reducing = {update.place.loops[-1].var.name for update in nest.updates(schedule)}
    schedule, block = nest.fuse(schedule, nest.names_of(rows), "row")
    schedule = _share_what_the_block_holds(schedule.bind(block, "block_x"))

    bindings, folds, vectors = [], [], []
    for name, loop in passes.items():
        is_reduction, outer = name in reducing, name
        if has_vectors and (lanes := lanes_along(schedule, loop, gpu)) > 1:
            schedule, outer, element = nest.split(schedule, outer, lanes, "vector", "element")
            vectors.append(element)
        schedule, step, lane = nest.split(schedule, outer, gpu.warp_size, "step", "lane")
        if warps > 1:
            schedule, step, warp = nest.split(schedule, step, warps, "step", "warp")
            if is_reduction:
                schedule = schedule.rfactor(warp, fold=unused_names(schedule.kernel).fresh("fold"))
                schedule = _share_what_the_block_holds(schedule)
            schedule = schedule.reorder(warp, step)
            bindings.append((warp, "thread_y"))
        if is_reduction:
            names = unused_names(schedule.kernel)
            folds.append(names.fresh("fold"))
            schedule = schedule.rfactor(lane, name=names.fresh("lane_sums"), fold=folds[-1])
        schedule = schedule.reorder(lane, step)
        bindings.append((lane, "thread_x"))
    for element in vectors:
        schedule = schedule.vectorize(element)
    for fold in folds:
        schedule = schedule.reduce_in_warp(fold)
    for loop_name, axis in sorted(bindings, key=lambda each: each[1]):
        schedule = schedule.bind(loop_name, axis)
    return schedule


def _passes(schedule: Schedule, depth: int) -> list[tuple[str, ...]]:
    """The loops of each pass over the row."""
    body = nest.first_nest(schedule)[depth - 1].body
    return [tuple(nest.names_of(peeled((stmt,))[0])) for stmt in body if isinstance(stmt, For)]


def _warps_for(length: float, rows: float, gpu: Gpu) -> int:
    has_many_rows = rows >= gpu.multiprocessors
    if length == inf:
        return 1 if has_many_rows else 8
    wanted = max(int(length) // _ELEMENTS_FOR_A_WARP, 1)
    return min(wanted, 8 if has_many_rows else gpu.max_threads_per_block // gpu.warp_size)


def _share_what_the_block_holds(schedule: Schedule) -> Schedule:
    for stmt in nest.first_nest(schedule)[0].body:
        if isinstance(stmt, Allocate) and stmt.buffer.scope != SHARED:
            schedule = schedule.set_scope(stmt.buffer.name, SHARED)
    return schedule
