"""The sizes that a search aims at. Once it has reached them, it can stop."""

from tensorglass.compiler.packing.pressure import peak_load
from tensorglass.compiler.packing.problem import Pool, Problem


def least_total(problem: Problem) -> int:
    """The memory pressure, or more where padding or pinned buffers make that unreachable."""
    if len(problem.pools) != 1:
        pinned = sum(_pressure_on(pool, problem, pinned_only=True) for pool in problem.pools)
        return max(problem.pressure, pinned)
    if problem.conflicts is not None:
        return problem.pressure
    lifetimes = ((buffer.lower, buffer.upper, buffer.size) for buffer in problem.buffers)
    common = min((buffer.alignment for buffer in problem.buffers), default=1)
    return peak_load(lifetimes, max(common, problem.pools[0].alignment))


def pool_targets(problem: Problem) -> list[int]:
    """Each pool takes the buffers that prefer it. What its cap leaves over goes to the others."""
    if len(problem.pools) == 1:
        return [least_total(problem)]
    targets = [
        _capped(_pressure_on(pool, problem, pinned_only=False), pool) for pool in problem.pools
    ]
    for number, pool in enumerate(problem.pools):
        left_over = max(0, problem.pressure - sum(targets))
        targets[number] = _capped(targets[number] + left_over, pool)
    return targets


def _pressure_on(pool: Pool, problem: Problem, pinned_only: bool) -> int:
    """The pressure of the buffers that prefer this pool, or of those that have no other."""
    own = []
    for buffer in problem.buffers:
        preferred, *fallbacks = problem.candidates_of(buffer)
        if preferred is pool and not (pinned_only and fallbacks):
            own.append(buffer)
    names = {buffer.name for buffer in own}
    pairs = problem.conflicts and [pair for pair in problem.conflicts if names.issuperset(pair)]
    return Problem(own, problem.pools, pairs).pressure


def _capped(size: int, pool: Pool) -> int:
    return size if pool.cap is None else min(size, pool.cap)
