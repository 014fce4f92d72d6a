"""The error for buffers that do not fit, with what a reader needs to make them fit."""

from typing import Any

from tensorglass.compiler.packing.problem import Buffer, Plan, Problem
from tensorglass.runtime.core.errors import OutOfMemoryError

MOST_NAMED = 6


class PoolOverflowError(OutOfMemoryError):
    """No plan was found that keeps every pool within its cap."""

    problem: Problem
    plan: Plan  # the nearest miss: valid but for the caps
    buffer: str  # the name of the largest buffer that has no room
    size: int
    caps: dict[str, int | None]  # of that buffer's candidates
    pressure: int
    in_the_way: tuple[str, ...]  # its conflicts in those pools, the largest first
    needed: dict[str, int]  # for each pool that overflows, a cap that would do

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan, self.pressure = problem, plan, problem.pressure
        caps = {
            pool.name: pool.cap
            for pool in problem.pools
            if pool.cap is not None and plan.pool_sizes[pool.name] > pool.cap
        }

        def overflows(buffer: Buffer) -> bool:
            pool, offset = plan.placements[buffer.name]
            return pool in caps and offset + buffer.size > caps[pool]

        buffer = max(problem.buffers, key=lambda each: (overflows(each), each.size))
        self.buffer, self.size = buffer.name, buffer.size
        self.caps = {pool.name: pool.cap for pool in problem.candidates_of(buffer)}
        self.needed = {name: plan.pool_sizes[name] for name in caps}
        blockers = [
            other
            for other in _conflicts_of(buffer, problem)
            if other.size and plan.placements[other.name][0] in self.caps
        ]
        blockers.sort(key=lambda other: -other.size)
        self.in_the_way = tuple(other.name for other in blockers)
        super().__init__(self._cause(), _list_blockers(blockers), self._remedy())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.plan)  # so that it can cross between processes

    def _cause(self) -> str:
        pools = " or ".join(
            f"pool {name!r} ({'no cap' if cap is None else f'cap {cap:,}'})"
            for name, cap in self.caps.items()
        )
        return (
            f"Buffer {self.buffer!r} of {self.size:,} bytes found no room in {pools}. "
            f"The memory pressure is {self.pressure:,} bytes."
        )

    def _remedy(self) -> str:
        raises = " and ".join(f"{name!r} to {size:,}" for name, size in self.needed.items())
        remedy = f"Raise the cap of {raises} bytes, which is enough."
        caps = [pool.cap for pool in self.problem.pools if pool.cap is not None]
        if len(caps) == len(self.problem.pools) and sum(caps) < self.pressure:
            return f"{remedy} No plan needs less than the memory pressure."
        if all(cap is not None and cap < self.size for cap in self.caps.values()):
            return remedy
        return f'{remedy} With algorithm "best" and more seconds, less may do.'


def _conflicts_of(buffer: Buffer, problem: Problem) -> list[Buffer]:
    others = [other for other in problem.buffers if other is not buffer]
    if problem.conflicts is None:
        return [each for each in others if each.lower < buffer.upper and buffer.lower < each.upper]
    names = {name for pair in problem.conflicts if buffer.name in pair for name in pair}
    return [other for other in others if other.name in names]


def _list_blockers(blockers: list[Buffer]) -> str:
    named = ", ".join(f"{other.name!r} ({other.size:,} bytes)" for other in blockers[:MOST_NAMED])
    more = f" and {len(blockers) - MOST_NAMED:,} more" if len(blockers) > MOST_NAMED else ""
    return f"In the way: {named}{more}." if blockers else ""
