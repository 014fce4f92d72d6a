"""The schedules of everything but contractions. The one choice is where the vector's lanes go.

*Across* results, each lane computes a result of its own: right for elementwise kernels, for
pooling, and for any reduction over an outer axis. *Along* a row, the lanes share one reduction
and are folded at its end: right for softmax and the norms, whose rows are contiguous.
"""

from itertools import pairwise
from math import inf

from tensorglass.compiler.arith.expr import Const
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.ir.accesses import Access, accesses, placed, stride_along
from tensorglass.compiler.ir.loops import For, Store, walk
from tensorglass.compiler.schedule.prefetching import CACHE_LINE_BYTES
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.knobs import AUTO, Knobs
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.dtypes import size_in_bytes

_ENOUGH_TASKS = 16
_BAND = 1024
_SHORT_ROW = 256
_ROWS_AT_ONCE = 4


def has_contiguous_rows(schedule: Schedule, rows: list[For]) -> bool:
    """Whether some reduction walks through an input element by element, for long enough."""
    for update in nest.usual_updates(schedule):
        for loop in update.place.loops[len(rows) :][-1:]:
            reads = [a for a in accesses(schedule.kernel.body) if a.place.loops[-1:] == (loop,)]
            inputs = [read for read in reads if read.buffer in schedule.kernel.inputs]
            # An input that neighbouring results share is no reason: each lane could use it as well.
            own = [r for r in inputs if all(row.var in r.element.variables for row in rows[-1:])]
            is_long = nest.trips(loop) >= 2 * nest.FEWEST_LANES
            if is_long and any(nest.is_contiguous(read, loop.var) for read in own):
                return True
    return False


def vectorize_along(schedule: Schedule, rows: list[For], target: Target, knobs: Knobs) -> Schedule:
    """Vectorise the innermost loop of each stage within a row."""
    if not nest.updates(schedule) and not nest.output_loops(schedule):
        nest.explain(schedule.kernel, "vectorisation", False, "computes just one element.")
    stores = [place for stmt, place in placed(schedule.kernel.body) if isinstance(stmt, Store)]
    innermost = {place.loops[-1].var: place.loops[-1] for place in stores if place.loops}
    outer = {loop.var for place in stores for loop in place.loops[:-1]} | {row.var for row in rows}
    reducing = {each.place.loops[-1].var for each in nest.updates(schedule) if each.place.loops}
    steps = []
    lengths = [nest.trips(loop) for counter, loop in innermost.items() if counter not in outer]
    has_many_rows = bool(rows) and nest.trips(rows[-1]) >= _ENOUGH_TASKS
    is_interleaved = has_many_rows and max(lengths, default=0) <= _SHORT_ROW
    usual = _ROWS_AT_ONCE if is_interleaved else 1
    at_once = knobs.define_knob("rows", [usual, 1, 2, 4, 8] if rows else [1])
    for counter, loop in innermost.items():
        lanes = _lanes_for(schedule, loop, target)
        if at_once > 1:
            lanes = min(lanes, target.lanes(schedule.kernel.outputs[0].dtype))
        lanes = _tuned_lanes(schedule, lanes, target, knobs)
        if counter in outer or not _is_worth_vectors(schedule, loop, lanes, "along each row"):
            continue
        schedule, step, lane = nest.split(schedule, counter.name, lanes, f"{counter}_step", "lane")
        if counter in reducing and lanes > 1:
            schedule = schedule.rfactor(lane)
        schedule = nest.vectorize(schedule, lane, lanes)
        steps.append(step)
    tasks = nest.names_of(rows)
    if at_once > 1 and steps:
        # The stages of a short row mostly wait for each other. Those of several rows overlap.
        schedule, tasks[-1], row = nest.split(schedule, tasks[-1], at_once, "block", "row")
        schedule = schedule.reorder(*steps, row).unroll(row)
    return nest.parallelize(schedule, tasks, knobs)


def merge_runs(schedule: Schedule, loops: list[For]) -> tuple[Schedule, list[For]]:
    """Fuse the neighbours among `loops` that every access walks through as if they were one."""
    touched = accesses(schedule.kernel.body)
    runs = [[loops[0]]]
    for outer, inner in pairwise(loops):
        if all(_runs_on(access, outer, inner) for access in touched):
            runs[-1].append(inner)
        else:
            runs.append([inner])
    names = []
    for run in runs:
        schedule, name = nest.fuse(schedule, nest.names_of(run), "element")
        names.append(name)
    merged = {stmt.var.name: stmt for stmt in walk(schedule.kernel.body) if isinstance(stmt, For)}
    return schedule, [merged[name] for name in names]


def merge_reduced_runs(schedule: Schedule, rows: list[For]) -> Schedule:
    """Fuse the last two loops of a kernel's one reduction, for as long as they make one run."""
    while len(updates := nest.updates(schedule)) == 1 and updates[0].place.loops[len(rows) + 1 :]:
        outer, inner = updates[0].place.loops[-2:]
        touched = accesses((outer,))
        if outer.body != (inner,) or not all(_runs_on(each, outer, inner) for each in touched):
            break
        schedule, _ = nest.fuse(schedule, nest.names_of([outer, inner]), "run")
    return schedule


def vectorize_across(
    schedule: Schedule, loops: list[For], target: Target, knobs: Knobs
) -> Schedule:
    """Vectorise the last of `loops`, whose iterations are independent."""
    *outer, loop = loops
    tasks, inner = nest.names_of(outer), loop.var.name
    lanes = _tuned_lanes(schedule, _lanes_for(schedule, loop, target), target, knobs)
    reduced = _reduced_loops(schedule, loops)
    if _is_worth_vectors(schedule, loop, lanes, "with one result in each"):
        if reduced and walks_down_columns(schedule, loop, reduced[-1]):
            band = knobs.define_knob("band", [_BAND, 256, 512, 2048, 4096])
            at_once = knobs.define_knob("rows", [_ROWS_AT_ONCE, 1, 2, 8])
            width = int(min(band, nest.trips(loop)))
            schedule, inner, column = nest.split(schedule, inner, width, "band", "column")
            schedule, step, lane = nest.split(schedule, column, lanes, "step", "lane")
            schedule, group, row = nest.split(
                schedule, reduced[-1].var.name, at_once, "group", "row"
            )
            schedule = schedule.reorder(*nest.names_of(reduced[:-1]), group, step, row).unroll(row)
        else:
            schedule, inner, lane = nest.split(schedule, inner, lanes, "step", "lane")
            is_short = nest.trips(*reduced) <= _ROWS_AT_ONCE
            may_unroll = bool(reduced) and nest.trips(*reduced) <= _SHORT_ROW
            if may_unroll and knobs.define_knob("unroll_sum", [is_short, not is_short]):
                for each in reduced:
                    schedule = schedule.unroll(each.var.name)
        schedule = nest.vectorize(schedule, lane, lanes)
    elif outer:
        return nest.parallelize(schedule, tasks, knobs).unroll(inner)
    if nest.trips(*outer) < _ENOUGH_TASKS:
        tasks.append(inner)
    return nest.parallelize(schedule, tasks, knobs)


def _reduced_loops(schedule: Schedule, independent: list[For]) -> list[For]:
    """Those of the kernel's reduction, if it has just one."""
    updates = nest.usual_updates(schedule)
    return list(updates[0].place.loops[len(independent) :]) if len(updates) == 1 else []


def walks_down_columns(schedule: Schedule, across: For, down: For) -> bool:
    """Whether each step of a reduction jumps to another long row. The processor fetches ahead
    only along rows, so a whole band of sums in the cache beats a few in registers."""
    if not _SHORT_ROW <= nest.trips(across) < inf or nest.trips(down) < _ENOUGH_TASKS:
        return False
    return any(
        read.buffer in schedule.kernel.inputs
        and nest.is_contiguous(read, across.var)
        and (jump := stride_along(read, down.var)) is not None
        and jump.offset >= _SHORT_ROW
        for read in accesses(schedule.kernel.body)
    )


def _is_worth_vectors(schedule: Schedule, loop: For, lanes: int, how: str) -> bool:
    is_worth = nest.trips(loop) >= nest.FEWEST_LANES
    if is_worth:
        what = f"runs the {loop.extent} iterations of {loop.var} on {lanes} lanes, {how}."
    else:
        what = f"leaves {loop.var} scalar: {loop.extent} iterations are too few for a vector."
    nest.explain(schedule.kernel, "vectorisation", is_worth, what)
    return is_worth


def _runs_on(access: Access, outer: For, inner: For) -> bool:
    """Whether each run of `inner` starts where the last one ended, so that they are one run."""
    if any({outer.var, inner.var} & condition.variables for condition in access.place.conditions):
        return False
    jump, step = stride_along(access, outer.var), stride_along(access, inner.var)
    return step is not None and jump == step * polynomial_of(inner.extent)


def _lanes_for(schedule: Schedule, loop: For, target: Target) -> int:
    """A full vector, or the smallest power of two that covers a short loop.

    Each step of a reduction waits for the one before. So a reduction gets several registers'
    worth of lanes, which the processor can work on at the same time.
    """
    dtypes = {access.buffer.dtype for access in accesses((loop,)) if access.is_write}
    lanes = min(map(target.lanes, dtypes))
    if isinstance(loop.extent, Const) and loop.extent.value < lanes:
        return 1 << int(loop.extent.value - 1).bit_length()
    if isinstance(loop.extent, Const) and nest.usual_updates(schedule):
        for wide in (4 * lanes, 2 * lanes):
            if loop.extent.value % wide == 0 or loop.extent.value > 8 * wide:  # little is wasted
                return wide
    return lanes


def _tuned_lanes(schedule: Schedule, usual: int, target: Target, knobs: Knobs) -> int:
    vectors: int = knobs.define_knob("vectors", [AUTO, 1, 2, 4, 8])
    return usual if vectors == AUTO else vectors * target.lanes(schedule.kernel.outputs[0].dtype)


def vectorize_blocks(schedule: Schedule, loops: list[For]) -> Schedule:
    """For each of `loops`, the kernel computes a small block, with a formula for each place.

    Unrolling the counters that choose the formulas leaves straight code. The places of a block lie
    far apart, so each gets a whole cache line's worth of lanes.
    """
    *outer, loop = loops
    switches = sorted(counter.name for counter in nest.switches(schedule.kernel.body))
    lanes = CACHE_LINE_BYTES // size_in_bytes(schedule.kernel.outputs[0].dtype)
    inner = loop.var.name
    if _is_worth_vectors(schedule, loop, lanes, "with one block in each"):
        schedule, inner, lane = nest.split(schedule, inner, lanes, "step", "lane")
        schedule = schedule.vectorize(lane)
    for counter in switches:
        schedule = schedule.unroll(counter)
    return nest.parallelize(schedule, [*nest.names_of(outer), inner])
