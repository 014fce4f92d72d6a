"""The schedule of a kernel that reads an input in another order than it writes its result.

Vectors along the result's rows would gather the input one element at a time. So take a square
tile: load its rows as they lie in the input, and use its columns. The tile stays in registers,
where the code generator turns it over with shuffles.
"""

from dataclasses import dataclass
from math import ceil

from tensorglass.compiler.ir.accesses import accesses
from tensorglass.compiler.ir.loops import For
from tensorglass.compiler.schedule.caching import COPY_SUFFIX
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.target import Target

_FEW_STREAMS = 32
_SHORT_ROW = 256
_RUN = 192  # elements of the input to read in one go


@dataclass(frozen=True)
class Transposition:
    buffer: str
    along_input: For  # the loop that walks through the input element by element


def find_transposition(schedule: Schedule, loops: list[For]) -> Transposition | None:
    reads = [each for each in accesses(schedule.kernel.body) if not each.is_write]
    if nest.updates(schedule) or nest.trips(loops[-1]) < 2 * nest.FEWEST_LANES:
        return None
    for read in reads:
        is_only_read = sum(other.buffer == read.buffer for other in reads) == 1
        is_plain = is_only_read and not any(index.reads_memory for index in read.element.indices)
        is_scattered = loops[-1].var in read.element.variables
        if is_plain and is_scattered and not nest.is_contiguous(read, loops[-1].var):
            for loop in loops[:-1]:
                if nest.trips(loop) >= 2 * nest.FEWEST_LANES and nest.is_contiguous(read, loop.var):
                    return Transposition(read.buffer.name, loop)
    return None


def schedule_transposition(
    schedule: Schedule, loops: list[For], found: Transposition, target: Target
) -> Schedule:
    size = target.lanes(schedule.kernel.outputs[0].dtype)
    while size > nest.FEWEST_LANES and min(map(nest.trips, (loops[-1], found.along_input))) < size:
        size //= 2
    what = f"turns {found.buffer} over in tiles of {size} by {size}, so that no load is scattered."
    nest.explain(schedule.kernel, "vectorisation", True, what)

    outer = nest.names_of([loop for loop in loops[:-1] if loop != found.along_input])
    schedule, band, row = nest.split(schedule, found.along_input.var.name, size, "band", "row")
    schedule, tile, lane = nest.split(schedule, loops[-1].var.name, size, "tile", "lane")
    tasks, inner = [*outer, band], [tile]
    if _FEW_STREAMS < nest.trips(loops[-1]) <= _SHORT_ROW:
        # A band reads a little from every row of the input, which no prefetcher can follow. So
        # stay on a few of those for a while. What that leaves half written waits in the cache.
        run = nest.trips(found.along_input)
        *tasks, last = outer if outer and run < _RUN else tasks
        factor = _RUN // size if last == band else ceil(_RUN / run)
        schedule, block, within = nest.split(schedule, last, factor, "block", "within")
        tasks, inner = [*tasks, block], [tile, within, *([] if last == band else [band])]
    schedule = schedule.reorder(*tasks, *inner, row, lane)
    schedule = schedule.cache_read(found.buffer, inner[-1], layout="memory")
    schedule = nest.parallelize(schedule, tasks)
    schedule = schedule.vectorize(row + COPY_SUFFIX).unroll(lane + COPY_SUFFIX)
    return schedule.vectorize(lane).unroll(row)
