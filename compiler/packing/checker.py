"""Verify a plan. This shares no code with the algorithms, so that it does not share their bugs."""

from bisect import bisect_left
from collections.abc import Iterator

from tensorglass.compiler.packing.overflow import PoolOverflowError
from tensorglass.compiler.packing.problem import Plan, Problem
from tensorglass.runtime.core.errors import BadValueError

Extent = tuple[str, int, int, str]  # pool, first byte, the byte after the last, buffer


def check_plan(problem: Problem, plan: Plan, algorithm: str) -> None:
    for fault in _faults(problem, plan):
        raise BadValueError(
            f"The algorithm {algorithm!r} made a plan that is not valid.",
            fault,
            "Correct the algorithm, or choose another.",
        )
    if any(
        pool.cap is not None and plan.pool_sizes[pool.name] > pool.cap for pool in problem.pools
    ):
        raise PoolOverflowError(problem, plan)


def _faults(problem: Problem, plan: Plan) -> Iterator[str]:
    """Yield what is wrong. Each test relies on those before it, so only the first fault counts."""
    pools = {pool.name: pool for pool in problem.pools}
    sizes = dict.fromkeys(pools, 0)
    extents: dict[str, Extent] = {}
    for buffer in problem.buffers:
        if buffer.name not in plan.placements:
            yield f"Buffer {buffer.name!r} has no place."
        pool, offset = plan.placements[buffer.name]
        if pool not in (buffer.candidates or pools):
            yield f"Buffer {buffer.name!r} is in {pool!r}, which is not one of its candidates."
        if offset < 0:
            yield f"Buffer {buffer.name!r} has the negative offset {offset}."
        for alignment in (buffer.alignment, pools[pool].alignment):
            if offset % alignment:
                yield f"Buffer {buffer.name!r} is at {offset}, not at a multiple of {alignment}."
        sizes[pool] = max(sizes[pool], offset + buffer.size)
        if buffer.size:
            extents[buffer.name] = (pool, offset, offset + buffer.size, buffer.name)
    if sizes != plan.pool_sizes:
        yield f"The pools' sizes are {sizes}, but the plan gives {dict(plan.pool_sizes)}."
    for first, second in _pairs_to_compare(problem, extents):
        pool, start, end, name = first
        other_pool, other_start, other_end, other = second
        if pool == other_pool and start < other_end and other_start < end:
            yield (
                f"Buffers {name!r} and {other!r} conflict, yet both hold "
                f"byte {max(start, other_start)} of pool {pool!r}."
            )


def _pairs_to_compare(
    problem: Problem, extents: dict[str, Extent]
) -> Iterator[tuple[Extent, Extent]]:
    if problem.conflicts is not None:
        for first, second in problem.conflicts:
            if first in extents and second in extents:
                yield extents[first], extents[second]
        return
    # Replay the run. The live buffers are disjoint so far, so a new one that overlaps any of
    # them overlaps the next one below or above it.
    buffers = [buffer for buffer in problem.buffers if buffer.size]
    births = [(buffer.lower, True, buffer.name) for buffer in buffers]
    deaths = [(buffer.upper, False, buffer.name) for buffer in buffers]
    live: list[Extent] = []
    for _, is_birth, name in sorted(births + deaths):
        position = bisect_left(live, extents[name])
        if is_birth:
            for other in live[max(0, position - 1) : position + 1]:
                yield other, extents[name]
            live.insert(position, extents[name])
        else:
            del live[position]
