"""A thread for each result: elementwise kernels, pools, and reductions down columns.

Neighbouring threads take neighbouring results, so their loads and stores merge. Where there are
results to spare, each thread takes a vector of them. Where there are too few to fill the GPU, a
long sum is cut into parts.
"""

from math import ceil, inf

from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.arith.polynomial import Polynomial
from tensorglass.compiler.ir.accesses import accesses, stride_along
from tensorglass.compiler.ir.loops import For, walk
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.knobs import Knobs
from tensorglass.compiler.strategies.vectors import merge_runs
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime.core.dtypes import size_in_bytes

THREADS = 128
_MOST_LANES = 4
_LONG_SUM = 256
_SHORTEST_PART = 32
_PART_OF_UNKNOWN_SUM = 512


def thread_for_each_result(
    schedule: Schedule, loops: list[For], gpu: Gpu, knobs: Knobs
) -> Schedule:
    """Prepare for `spread`, which makes the threads."""
    if not loops:
        return schedule
    results, enough = nest.trips(*loops), gpu.multiprocessors * THREADS
    if results < enough and (reduced := lone_reduction(schedule, loops)):
        length = nest.trips(*reduced)
        if length >= _LONG_SUM:
            size = _PART_OF_UNKNOWN_SUM
            if length < inf:
                size = max(ceil(length * results / (2 * enough)), int(length**0.5), _SHORTEST_PART)
            size = knobs.define_knob("part", [size, 32, 64, 128, 256])
            schedule, whole = nest.fuse(schedule, nest.names_of(reduced), "k")
            return schedule.split_sum(whole, size)
    schedule, merged = merge_runs(schedule, loops)
    lanes = lanes_along(schedule, merged[-1], gpu)
    has_spare = results >= enough * lanes
    if lanes > 1 and knobs.define_knob("vectors", [has_spare, not has_spare]):
        schedule, _, lane = nest.split(schedule, merged[-1].var.name, lanes, "vector", "lane")
        schedule = schedule.vectorize(lane)
    return schedule


def lone_reduction(schedule: Schedule, independent: list[For]) -> list[For]:
    """The loops of the kernel's reduction, if it has just one, and always runs it."""
    updates = nest.updates(schedule)
    if len(updates) != 1 or updates[0].place.conditions:
        return []
    return list(updates[0].place.loops[len(independent) :])


def widest_vector(schedule: Schedule, gpu: Gpu) -> int:
    dtypes = {access.buffer.dtype for access in accesses(schedule.kernel.body)}
    return min(_MOST_LANES, gpu.max_vector_bytes // max(map(size_in_bytes, dtypes)))


def lanes_along(schedule: Schedule, loop: For, gpu: Gpu) -> int:
    """The lanes of a vector, if the loop is whole vectors that need no masks and no gathers."""
    lanes, regular = widest_vector(schedule, gpu), (Polynomial(), Polynomial.constant(1))
    namesakes = [s for s in walk(schedule.kernel.body) if isinstance(s, For) and s.var is loop.var]
    for access in accesses(tuple(namesakes)):
        is_masked = any(loop.var in c.variables or c.reads_memory for c in access.place.conditions)
        if is_masked or stride_along(access, loop.var) not in regular:
            return 1
    return lanes if all(as_dim(each.extent % lanes) == 0 for each in namesakes) else 1
